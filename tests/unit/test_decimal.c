/* Decimals convert exactly, or not at all. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/base/decimal.h"

#define NINES_38 "99999999999999999999999999999999999999"

/* `want` is the text as a decimal(digits,scale) prints it, or "refused". */
static void assert_converts(const char *text, int digits, int scale, const char *want)
{
    ZD_SCOPED(zd_buf_free) zd_buf got = {0};
    zd_decimal number;
    zd_int128 unscaled;
    if (zd_decimal_parse(zd_slice_of(text), &number) &&
        zd_decimal_rescale(number, scale, digits, &unscaled))
        zd_decimal_print(&got, (zd_decimal){unscaled, scale});
    else
        zd_buf_printf(&got, "refused");
    assert_string_equal(zd_buf_text(&got), want);
}

TEST(a_number_that_fits_takes_the_scale)
{
    assert_converts("19.9", 10, 2, "19.90");
    assert_converts("-.5", 10, 2, "-0.50");
    assert_converts("+007.", 1, 0, "7");
    assert_converts("-0.000", 3, 2, "0.00");
    assert_converts("1.5E3", 4, 0, "1500");
    assert_converts("1500e-5", 3, 3, "0.015");
    assert_converts("0e999999999999", 1, 0, "0");
    assert_converts("1.50000000000000000000000000000000000000000000000", 2, 1, "1.5");
    assert_converts("-" NINES_38, 38, 0, "-" NINES_38);
    assert_converts("0." NINES_38, 38, 38, "0." NINES_38);
}

TEST(nothing_is_rounded_or_wrapped)
{
    assert_converts("1.005", 10, 2, "refused");
    assert_converts("100", 4, 2, "refused");
    assert_converts("-100", 2, 0, "refused");
    assert_converts("1e38", 38, 0, "refused");
    assert_converts(NINES_38, 38, 1, "refused");
    assert_converts("340282366920938463463374607431768211457", 38, 0, "refused"); /* 2^128 + 1 */
    assert_converts("1e4294967296", 38, 0, "refused");
    assert_converts("1e-4294967296", 38, 38, "refused");
}

TEST(only_numerals_are_numbers)
{
    static const char *const others[] = {"",    "-",  ".",   "e5",  "1e",   "1e+",  "1.2.3",
                                         "--1", " 1", "1,5", "NaN", "0x10", "12abc"};
    for (size_t i = 0; i < ZD_COUNT(others); i++) {
        assert_false(zd_is_numeral(zd_slice_of(others[i])));
        assert_converts(others[i], 38, 2, "refused");
    }
    assert_true(zd_is_numeral(zd_slice_of(NINES_38 NINES_38)));
}

TEST(a_long_is_any_numeral_that_is_exactly_one)
{
    static const struct {
        const char *text;
        int64_t value;
    } longs[] = {{"12", 12},
                 {"12.0", 12},
                 {"1.2e1", 12},
                 {"9007199254740993", 9007199254740993},
                 {"9223372036854775807", INT64_MAX},
                 {"-9223372036854775808", INT64_MIN}};
    static const char *const others[] = {"", "12.5", "9223372036854775808", "-9223372036854775809",
                                         "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < ZD_COUNT(longs); i++) {
        assert_true(zd_parse_long(zd_slice_of(longs[i].text), &value));
        assert_int_equal(value, longs[i].value);
    }
    for (size_t i = 0; i < ZD_COUNT(others); i++)
        assert_false(zd_parse_long(zd_slice_of(others[i]), &value));
}

TEST(unscaled_values_are_the_shortest_twos_complement)
{
    const struct {
        int value;
        zd_slice bytes;
    } cases[] = {{0, BYTES("\0")},         {-1, BYTES("\xff")},   {127, BYTES("\x7f")},
                 {128, BYTES("\0\x80")},   {-128, BYTES("\x80")}, {-129, BYTES("\xff\x7f")},
                 {1032, BYTES("\x04\x08")}};
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        char room[16];
        zd_int128 read;
        assert_true(zd_slice_equal(zd_unscaled_write(cases[i].value, room), cases[i].bytes));
        assert_true(zd_unscaled_read(cases[i].bytes, &read) && read == cases[i].value);
    }
}

TEST(unscaled_bytes_may_be_padded_but_not_too_large)
{
    char bytes[20];
    zd_int128 read;
    memset(bytes, 0xff, sizeof bytes);
    assert_true(zd_unscaled_read((zd_slice){bytes, sizeof bytes}, &read) && read == -1);
    bytes[0] = 0;
    assert_false(zd_unscaled_read((zd_slice){bytes, 17}, &read));
    assert_false(zd_unscaled_read((zd_slice){bytes, 0}, &read));
}

TEST(random_digits_survive_text_and_bytes)
{
    dice luck = dice_for(0);
    for (int i = 0; i < 50000; i++) {
        int digits = 1 + roll(&luck, ZD_DECIMAL_DIGITS_MAX), scale = roll(&luck, (size_t)digits);
        int sign = one_in(&luck, 2) ? -1 : 1;
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        zd_put(&text, zd_slice_of(sign < 0 ? "-" : ""));
        zd_int128 unscaled = 0, read;
        for (int left = digits; left > 0; left--) {
            int digit = left == digits ? 1 + roll(&luck, 9) : roll(&luck, 10);
            zd_buf_printf(&text, "%s%d", left == scale ? "." : "", digit);
            unscaled = unscaled * 10 + (zd_int128)sign * digit;
        }
        const char *written = zd_buf_text(&text);
        assert_converts(written, digits, scale, written);
        assert_converts(written, digits - 1, scale, "refused");
        char room[16];
        assert_true(zd_unscaled_read(zd_unscaled_write(unscaled, room), &read) && read == unscaled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_that_fits_takes_the_scale),
        cmocka_unit_test(nothing_is_rounded_or_wrapped),
        cmocka_unit_test(only_numerals_are_numbers),
        cmocka_unit_test(a_long_is_any_numeral_that_is_exactly_one),
        cmocka_unit_test(unscaled_values_are_the_shortest_twos_complement),
        cmocka_unit_test(unscaled_bytes_may_be_padded_but_not_too_large),
        cmocka_unit_test(random_digits_survive_text_and_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
