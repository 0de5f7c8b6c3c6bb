/* Sorts a run's entries by key: eight bytes at a time, each time with a radix sort. */
#include "sort.h"

#include "writes.h"

enum { few = 24 };

static zd_slice key_from(const zd_sortable *item, size_t depth)
{
    zd_slice key = zd_pair_at(item->entry).key;
    return zd_slice_from(key, ZD_MIN(depth, key.len));
}

static void look_ahead(const zd_sortable *items, size_t count, size_t at)
{
    __builtin_prefetch(items[ZD_MIN(at + ZD_LOOKAHEAD, count - 1)].entry + sizeof(zd_entry_header));
}

static void sort_few(zd_sortable *items, size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++) {
        zd_sortable moved = items[i];
        size_t at = i;
        for (; at > 0 &&
               zd_slice_compare(key_from(&items[at - 1], depth), key_from(&moved, depth)) > 0;
             at--)
            items[at] = items[at - 1];
        items[at] = moved;
    }
}

/* How many bytes from `depth` on all the keys have in common. */
static size_t shared_length(const zd_sortable *items, size_t count, size_t depth)
{
    zd_slice shared = key_from(items, depth);
    for (size_t i = 1; i < count && shared.len > 0; i++) {
        look_ahead(items, count, i);
        while (!zd_slice_starts(key_from(&items[i], depth), shared))
            shared.len--;
    }
    return shared.len;
}

static uint64_t digit_of(zd_slice key)
{
    uint64_t digit = 0;
    memcpy(&digit, key.data, ZD_MIN(key.len, sizeof digit));
    return be64toh(digit);
}

/* A radix sort, from the lowest byte up. */
static void sort_digits(zd_sortable *items, zd_sortable *scratch, size_t count)
{
    zd_sortable *from = items, *to = scratch;
    for (int shift = 0; shift < 64; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(from[i].digit >> shift) + 1]++;
        if (starts[(uint8_t)(from->digit >> shift) + 1] == count)
            continue;
        for (int byte = 1; byte < 256; byte++)
            starts[byte] += starts[byte - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(uint8_t)(from[i].digit >> shift)]++] = from[i];
        zd_sortable *emptied = from;
        from = to;
        to = emptied;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}

/* The keys agree up to `depth`. No key is a prefix of another,
 * so those that end there are equal. */
static void sort_from(zd_sortable *items, zd_sortable *scratch, size_t count, size_t depth)
{
    if (count <= few) {
        sort_few(items, count, depth);
        return;
    }
    depth += shared_length(items, count, depth);
    if (key_from(items, depth).len == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        look_ahead(items, count, i);
        items[i].digit = digit_of(key_from(&items[i], depth));
    }
    sort_digits(items, scratch, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && items[end].digit == items[first].digit; end++)
            look_ahead(items, count, end);
        sort_from(items + first, scratch, end - first, depth + sizeof items->digit);
    }
}

void zd_sort_entries(zd_sortable *items, zd_sortable *scratch, size_t count)
{
    sort_from(items, scratch, count, 0);
}
