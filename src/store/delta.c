/* Two rows of a key have the same values in the same order, so what they share is found by
 * comparing them side by side. A value that changes its length shifts the rest, and only then is
 * there a search. */
#include "delta.h"

enum { word_bytes = sizeof(uint64_t), stride = 4, bytes_per_search = 32, shift_max = 256 };

static uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

static bool matches(zd_slice old, ptrdiff_t place, const char *wanted)
{
    return place >= 0 && (size_t)place + word_bytes <= old.len &&
           word_at(old.data + place) == word_at(wanted);
}

/* Whether the old record has the word at `place`. It is then `*shift` bytes further on there. */
static bool find_word(zd_slice old, zd_slice record, size_t place, bool may_search,
                      ptrdiff_t *shift)
{
    const char *wanted = record.data + place;
    if (matches(old, (ptrdiff_t)place + *shift, wanted))
        return true;
    ptrdiff_t shift_of_end = (ptrdiff_t)old.len - (ptrdiff_t)record.len;
    if (matches(old, (ptrdiff_t)place + shift_of_end, wanted)) {
        *shift = shift_of_end;
        return true;
    }
    size_t start = place - ZD_MIN(place, shift_max), end = ZD_MIN(old.len, place + shift_max);
    const char *found = may_search && start < end
                            ? memmem(old.data + start, end - start, wanted, word_bytes)
                            : NULL;
    if (found != NULL)
        *shift = found - old.data - (ptrdiff_t)place;
    return found != NULL;
}

static size_t shared_length(zd_slice a, zd_slice b)
{
    size_t len = 0, most = ZD_MIN(a.len, b.len);
    for (; len + word_bytes <= most; len += word_bytes) {
        uint64_t difference = word_at(a.data + len) ^ word_at(b.data + len);
        if (difference != 0)
            return len + (size_t)__builtin_ctzll(difference) / 8;
    }
    while (len < most && a.data[len] == b.data[len])
        len++;
    return len;
}

void zd_delta_put(zd_buf *out, zd_slice old, zd_slice record)
{
    size_t written = 0;
    ptrdiff_t shift = 0;
    for (size_t place = 0; place + word_bytes <= record.len;) {
        bool may_search = place > written && (place - written) % bytes_per_search == 0;
        if (!find_word(old, record, place, may_search, &shift)) {
            place += stride;
            continue;
        }
        size_t old_place = (size_t)((ptrdiff_t)place + shift);
        for (;
             place > written && old_place > 0 && old.data[old_place - 1] == record.data[place - 1];
             old_place--)
            place--;
        size_t len = shared_length(zd_slice_from(old, old_place), zd_slice_from(record, place));
        zd_put_sized(out, (zd_slice){record.data + written, place - written});
        zd_put_long(out, (int64_t)len);
        zd_put_long(out, shift);
        written = place += len;
    }
    zd_put_sized(out, zd_slice_from(record, written));
}

bool zd_delta_apply(zd_slice delta, zd_slice old, zd_buf *record)
{
    zd_scan scan = zd_scan_of(delta);
    zd_buf_set(record, zd_take_sized(&scan));
    while (!zd_scan_done(&scan)) {
        size_t len = (size_t)zd_take_long(&scan);
        size_t old_place = record->len + (size_t)zd_take_long(&scan);
        if (old_place > old.len || len > old.len - old_place)
            return false;
        zd_put(record, (zd_slice){old.data + old_place, len});
        zd_put(record, zd_take_sized(&scan));
    }
    return !scan.broken;
}
