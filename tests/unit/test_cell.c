/* Values in Avro's encoding, and the row keys made of them. */
#include "../support/checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/schema/cell.h"

#include <math.h>

static void assert_bytes(zd_buf *got, zd_slice want)
{
    assert_int_equal(got->len, want.len);
    assert_memory_equal(got->data, want.data, want.len);
    got->len = 0;
}

TEST(cells_are_encoded_as_avro_specifies)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
    zd_cell_put_long(&cell, -64);
    assert_bytes(&cell, BYTES("\x02\x7f"));
    zd_cell_put_long(&cell, 64);
    assert_bytes(&cell, BYTES("\x02\x80\x01"));
    zd_cell_put_long(&cell, INT64_MIN);
    assert_bytes(&cell, BYTES("\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
    zd_cell_put_bytes(&cell, zd_slice_of("zip"));
    assert_bytes(&cell, BYTES("\x02\x06zip"));
    zd_cell_put_boolean(&cell, true);
    assert_bytes(&cell, BYTES("\x02\x01"));
    zd_cell_put_double(&cell, -2.0);
    assert_bytes(&cell, BYTES("\x02\0\0\0\0\0\0\0\xc0"));
    zd_cell_put_decimal(&cell, 128);
    assert_bytes(&cell, BYTES("\x02\x04\0\x80"));
}

TEST(a_row_splits_into_the_cells_that_made_it)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    zd_cell_put_long(&row, INT64_MAX);
    zd_put_byte(&row, ZD_CELL_NULL);
    zd_cell_put_bytes(&row, BYTES("a\0b"));
    zd_put_byte(&row, ZD_CELL_ABSENT);
    zd_cell_put_double(&row, 0.1);
    zd_cell_put_boolean(&row, false);
    zd_cell_put_decimal(&row, -1990);

    zd_scan scan = zd_scan_of(zd_buf_slice(&row));
    assert_int_equal(zd_cell_long(zd_cell_take(&scan, ZD_LONG)), INT64_MAX);
    zd_slice null = zd_cell_take(&scan, ZD_STRING);
    assert_false(zd_cell_has_value(null) || zd_cell_is_absent(null));
    assert_true(zd_slice_equal(zd_cell_bytes(zd_cell_take(&scan, ZD_BYTES)), BYTES("a\0b")));
    assert_true(zd_cell_is_absent(zd_cell_take(&scan, ZD_DOUBLE)));
    assert_true(zd_cell_double(zd_cell_take(&scan, ZD_DOUBLE)) == 0.1);
    assert_false(zd_cell_boolean(zd_cell_take(&scan, ZD_BOOLEAN)));
    assert_true(zd_cell_unscaled(zd_cell_take(&scan, ZD_DECIMAL)) == -1990);
    assert_true(zd_scan_done(&scan) && !scan.broken);
}

TEST(a_cell_that_runs_past_its_row_breaks_the_scan)
{
    const zd_slice rows[] = {BYTES("\x02\x08zip"), BYTES("\x02\x01zip"), BYTES("\x02\x80")};
    for (size_t i = 0; i < ZD_COUNT(rows); i++) {
        zd_scan scan = zd_scan_of(rows[i]);
        assert_false(zd_cell_has_value(zd_cell_take(&scan, ZD_STRING)));
        assert_true(scan.broken);
    }
}

/* The row's cells ascend. So must their keys, and none may be a prefix of another. */
static void assert_ascending(zd_buf *row, zd_kind kind)
{
    for (zd_scan lows = zd_scan_of(zd_buf_slice(row)); !zd_scan_done(&lows);) {
        zd_slice low = zd_cell_take(&lows, kind);
        assert_int_equal(zd_cell_compare(low, low, kind), 0);
        for (zd_scan highs = lows; !zd_scan_done(&highs);) {
            zd_slice high = zd_cell_take(&highs, kind);
            assert_true(zd_cell_compare(low, high, kind) < 0 &&
                        zd_cell_compare(high, low, kind) > 0);
            ZD_SCOPED(zd_buf_free) zd_buf low_key = {0}, high_key = {0};
            zd_key_put(&low_key, low, kind);
            zd_key_put(&high_key, high, kind);
            assert_true(zd_slice_compare(zd_buf_slice(&low_key), zd_buf_slice(&high_key)) < 0);
            assert_false(zd_slice_starts(zd_buf_slice(&high_key), zd_buf_slice(&low_key)));
        }
    }
    row->len = 0;
}

TEST(cells_and_keys_sort_as_their_values_do)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    const int64_t longs[] = {INT64_MIN, -256, -1, 0, 1, 255, 256, INT64_MAX};
    for (size_t i = 0; i < ZD_COUNT(longs); i++)
        zd_cell_put_long(&row, longs[i]);
    assert_ascending(&row, ZD_LONG);

    for (size_t i = 0; i < ZD_COUNT(longs); i++)
        zd_cell_put_decimal(&row, (zd_int128)longs[i] * INT64_MAX);
    assert_ascending(&row, ZD_DECIMAL);

    const double doubles[] = {-INFINITY, -1e300, -1, -5e-324, 0, 5e-324, 1.5, INFINITY, NAN};
    for (size_t i = 0; i < ZD_COUNT(doubles); i++)
        zd_cell_put_double(&row, doubles[i]);
    assert_ascending(&row, ZD_DOUBLE);

    const zd_slice texts[] = {BYTES(""),       BYTES("\0"),  BYTES("\0\0"), BYTES("\0\1"),
                              BYTES("\0\xff"), BYTES("\1"),  BYTES("a"),    BYTES("a\0"),
                              BYTES("ab"),     BYTES("浙江")};
    for (size_t i = 0; i < ZD_COUNT(texts); i++)
        zd_cell_put_bytes(&row, texts[i]);
    assert_ascending(&row, ZD_STRING);

    zd_cell_put_boolean(&row, false);
    zd_cell_put_boolean(&row, true);
    assert_ascending(&row, ZD_BOOLEAN);
}

TEST(a_key_survives_the_widening_of_an_int)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0}, narrow = {0}, wide = {0};
    zd_cell_put_long(&cell, -7);
    zd_key_put(&narrow, zd_buf_slice(&cell), ZD_INT);
    zd_key_put(&wide, zd_buf_slice(&cell), ZD_LONG);
    assert_bytes(&narrow, zd_buf_slice(&wide));
}

static void assert_prints(zd_buf *cell, zd_type type, const char *zone, const char *want)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_cell_print(&text, zd_buf_slice(cell), type, zd_zone_find(zone));
    assert_string_equal(zd_buf_text(&text), want);
    cell->len = 0;
}

TEST(cells_print_as_people_write_them)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
    zd_cell_put_double(&cell, 0.1);
    assert_prints(&cell, (zd_type){.kind = ZD_DOUBLE}, "UTC", "0.1");
    zd_cell_put_double(&cell, 0.1 + 0.2);
    assert_prints(&cell, (zd_type){.kind = ZD_DOUBLE}, "UTC", "0.30000000000000004");
    zd_cell_put_double(&cell, -INFINITY);
    assert_prints(&cell, (zd_type){.kind = ZD_DOUBLE}, "UTC", "-Infinity");
    zd_cell_put_decimal(&cell, -5);
    assert_prints(&cell, (zd_type){ZD_DECIMAL, 10, 2}, "UTC", "-0.05");
    zd_cell_put_bytes(&cell, BYTES("\xff\0"));
    assert_prints(&cell, (zd_type){.kind = ZD_BYTES}, "UTC", "/wA=");
    zd_cell_put_long(&cell, 0);
    assert_prints(&cell, (zd_type){.kind = ZD_TIMESTAMP}, "-03:30", "1969-12-31 20:30:00-03:30");
}

TEST(an_instant_goes_into_each_kind_of_time_on_the_zones_clock)
{
    const int64_t midnight = 1727971200 * ZD_SECOND, instant = midnight + ZD_HOUR / 2;
    const struct {
        zd_kind kind;
        const char *text;
        int64_t read_back;
    } cases[] = {{ZD_TIMESTAMP, "2024-10-04 00:30:00+08:00", instant},
                 {ZD_DATETIME, "2024-10-04 00:30:00", instant},
                 {ZD_DATE, "2024-10-04", midnight}};
    const zd_zone *zone = zd_zone_find("Asia/Shanghai");
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
        zd_cell_put_time(&cell, cases[i].kind, zone, instant);
        assert_int_equal(zd_cell_instant(zd_buf_slice(&cell), cases[i].kind, zone, 0),
                         cases[i].read_back);
        assert_prints(&cell, (zd_type){.kind = cases[i].kind}, "Asia/Shanghai", cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_encoded_as_avro_specifies),
        cmocka_unit_test(a_row_splits_into_the_cells_that_made_it),
        cmocka_unit_test(a_cell_that_runs_past_its_row_breaks_the_scan),
        cmocka_unit_test(cells_and_keys_sort_as_their_values_do),
        cmocka_unit_test(a_key_survives_the_widening_of_an_int),
        cmocka_unit_test(cells_print_as_people_write_them),
        cmocka_unit_test(an_instant_goes_into_each_kind_of_time_on_the_zones_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
