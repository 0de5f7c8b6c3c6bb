/* A stored change: its tag, then its record. Whatever reads as one is written back the same, and
 * its cells sort as their keys do. */
#include "fuzzing.h"

#include "zipperd/schema/cell.h"

static bool read_stored(zd_slice stored, zd_change *out)
{
    size_t tag_len = ZD_MIN(stored.len, (size_t)ZD_CHANGE_TAG_BYTES);
    return zd_change_read((zd_slice){stored.data, tag_len}, zd_slice_from(stored, tag_len), out);
}

static void store(zd_buf *out, const zd_change *change)
{
    zd_change_put_tag(out, change);
    zd_change_put_record(out, change);
}

static void check_order(zd_slice a, zd_slice b, zd_kind kind)
{
    ZD_SCOPED(zd_buf_free) zd_buf key_a = {0};
    ZD_SCOPED(zd_buf_free) zd_buf key_b = {0};
    zd_key_put(&key_a, a, kind);
    zd_key_put(&key_b, b, kind);
    int by_key = zd_slice_compare(zd_buf_slice(&key_a), zd_buf_slice(&key_b));
    int by_value = zd_cell_compare(a, b, kind);
    assert(ZD_COMPARE(by_key, 0) == ZD_COMPARE(by_value, 0));
    assert(by_key == 0 || !zd_slice_starts(zd_buf_slice(&key_a), zd_buf_slice(&key_b)));
}

static void check_cells(zd_slice body, zd_kind kind)
{
    zd_scan scan = zd_scan_of(body);
    zd_take_sized(&scan);
    for (zd_slice last = {"", 1}; !zd_scan_done(&scan);) {
        zd_slice cell = zd_cell_take(&scan, kind);
        if (zd_cell_has_value(last) && zd_cell_has_value(cell))
            check_order(last, cell, kind);
        last = cell;
    }
}

void fuzz(zd_slice input)
{
    zd_change change, again;
    if (!read_stored(input, &change))
        return;
    ZD_SCOPED(zd_buf_free) zd_buf first = {0};
    ZD_SCOPED(zd_buf_free) zd_buf second = {0};
    store(&first, &change);
    assert(read_stored(zd_buf_slice(&first), &again));
    store(&second, &again);
    assert(zd_slice_equal(zd_buf_slice(&first), zd_buf_slice(&second)));
    assert(zd_slice_equal(change.body, again.body));

    for (zd_kind kind = 0; zd_kind_names[kind] != NULL; kind++)
        check_cells(change.body, kind);
}
