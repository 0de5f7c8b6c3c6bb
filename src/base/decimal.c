/* Parses, rescales, rounds and prints exact decimal numbers. */
#include "zipperd/base/decimal.h"

#include "zipperd/base/text.h"

__extension__ typedef unsigned __int128 zd_uint128;

/* This is far larger than any usable exponent, and far too small to overflow an int. */
enum { exponent_max = 100000 };

typedef struct {
    bool negative;
    zd_slice whole, fraction;
    int exponent;
} numeral;

static bool take_one_of(zd_scan *scan, char a, char b)
{
    bool found = !zd_scan_done(scan) && (*scan->at == a || *scan->at == b);
    if (found)
        scan->at++;
    return found;
}

static bool take_minus(zd_scan *scan)
{
    return take_one_of(scan, '+', '-') && scan->at[-1] == '-';
}

static zd_slice take_digits(zd_scan *scan)
{
    const char *start = scan->at;
    while (!zd_scan_done(scan) && zd_is_digit(*scan->at))
        scan->at++;
    return (zd_slice){start, (size_t)(scan->at - start)};
}

static bool split_numeral(zd_slice text, numeral *out)
{
    zd_scan scan = zd_scan_of(text);
    *out = (numeral){.negative = take_minus(&scan)};
    out->whole = take_digits(&scan);
    if (take_one_of(&scan, '.', '.'))
        out->fraction = take_digits(&scan);
    if (take_one_of(&scan, 'e', 'E')) {
        bool negative = take_minus(&scan);
        zd_slice digits = take_digits(&scan);
        if (digits.len == 0)
            return false;
        for (size_t i = 0; i < digits.len && out->exponent < exponent_max; i++)
            out->exponent = out->exponent * 10 + (digits.data[i] - '0');
        if (negative)
            out->exponent = -out->exponent;
    }
    return zd_scan_done(&scan) && out->whole.len + out->fraction.len > 0;
}

bool zd_is_numeral(zd_slice text)
{
    numeral parts;
    return split_numeral(text, &parts);
}

/* Nearly all numbers are plain digits, and eighteen of those can't overflow. */
static bool parse_plain(zd_slice text, int64_t *out)
{
    if (text.len == 0 || text.len > 18)
        return false;
    int64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!zd_is_digit(text.data[i]))
            return false;
        value = value * 10 + (text.data[i] - '0');
    }
    *out = value;
    return true;
}

static bool append_digits(zd_int128 *value, zd_slice digits)
{
    for (size_t i = 0; i < digits.len; i++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digits.data[i] - '0', value))
            return false;
    return true;
}

bool zd_decimal_parse(zd_slice text, zd_decimal *out)
{
    int64_t plain;
    if (parse_plain(text, &plain)) {
        *out = (zd_decimal){plain, 0};
        return true;
    }
    numeral parts;
    if (!split_numeral(text, &parts))
        return false;
    while (parts.fraction.len > 0 && parts.fraction.data[parts.fraction.len - 1] == '0')
        parts.fraction.len--;

    zd_int128 value = 0;
    if (!append_digits(&value, parts.whole) || !append_digits(&value, parts.fraction))
        return false;
    *out = (zd_decimal){parts.negative ? -value : value, (int)parts.fraction.len - parts.exponent};
    return true;
}

static bool rescale(zd_decimal number, int scale, zd_int128 *out)
{
    zd_int128 value = number.unscaled;
    for (int at = number.scale; at > scale && value != 0; at--) {
        if (value % 10 != 0)
            return false;
        value /= 10;
    }
    for (int at = number.scale; at < scale && value != 0; at++)
        if (__builtin_mul_overflow(value, 10, &value))
            return false;
    *out = value;
    return true;
}

bool zd_decimal_rescale(zd_decimal number, int scale, int digits, zd_int128 *out)
{
    zd_int128 bound = 1;
    while (digits-- > 0)
        bound *= 10;
    return rescale(number, scale, out) && -bound < *out && *out < bound;
}

bool zd_decimal_to_long(zd_decimal number, int scale, int64_t *out)
{
    zd_int128 value;
    if (!rescale(number, scale, &value) || value < INT64_MIN || value > INT64_MAX)
        return false;
    *out = (int64_t)value;
    return true;
}

zd_decimal zd_decimal_round(zd_decimal number, int scale)
{
    int first_dropped = 0;
    for (; number.scale > scale; number.scale--) {
        first_dropped = (int)(number.unscaled % 10);
        number.unscaled /= 10;
    }
    number.unscaled += (first_dropped >= 5) - (first_dropped <= -5);
    return number;
}

zd_decimal zd_decimal_floor(zd_decimal number, int scale)
{
    for (; number.scale > scale; number.scale--)
        number.unscaled = number.unscaled / 10 - (number.unscaled % 10 < 0);
    return number;
}

bool zd_parse_long(zd_slice text, int64_t *out)
{
    zd_decimal number;
    return parse_plain(text, out) ||
           (zd_decimal_parse(text, &number) && zd_decimal_to_long(number, 0, out));
}

bool zd_parse_unsigned(zd_slice text, uint64_t *out)
{
    int64_t plain;
    zd_int128 value;
    zd_decimal number;
    if (parse_plain(text, &plain))
        value = plain;
    else if (!zd_decimal_parse(text, &number) || !rescale(number, 0, &value))
        return false;
    *out = (uint64_t)value;
    return value == *out;
}

/* The digits start with the lowest. */
static void put_digits(zd_buf *out, const char *digits, int count, int scale)
{
    for (int place = ZD_MAX(count - 1, scale); place >= ZD_MIN(0, scale); place--) {
        if (place == scale - 1)
            zd_put_byte(out, '.');
        zd_put_byte(out, place >= 0 && place < count ? digits[place] : '0');
    }
}

void zd_decimal_print(zd_buf *out, zd_decimal number)
{
    zd_uint128 magnitude = (zd_uint128)number.unscaled;
    if (number.unscaled < 0) {
        zd_put_byte(out, '-');
        magnitude = -magnitude;
    }
    char digits[40]; /* the lowest first */
    int count = 0;
    do
        digits[count++] = (char)('0' + (int)(magnitude % 10));
    while ((magnitude /= 10) > 0);

    put_digits(out, digits, count, number.scale);
}

static zd_slice without_sign_extension(zd_slice bytes)
{
    while (bytes.len > 1 && (int8_t)bytes.data[0] == (int8_t)bytes.data[1] >> 7)
        bytes = zd_slice_from(bytes, 1);
    return bytes;
}

bool zd_unscaled_print(zd_buf *out, zd_slice bytes, int scale)
{
    bytes = without_sign_extension(bytes);
    if (bytes.len == 0 || bytes.len > ZD_UNSCALED_BYTES_MAX)
        return false;
    bool negative = bytes.data[0] & 0x80;
    char digits[3 * ZD_UNSCALED_BYTES_MAX];
    int count = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        /* The magnitude of a negative number is its complement plus one. */
        unsigned byte = (uint8_t)bytes.data[i];
        unsigned carry = negative ? (byte ^ 0xff) + (i == bytes.len - 1) : byte;
        for (int place = 0; place < count; place++, carry /= 10) {
            carry += 256 * (unsigned)(digits[place] - '0');
            digits[place] = (char)('0' + carry % 10);
        }
        for (; carry > 0; carry /= 10)
            digits[count++] = (char)('0' + carry % 10);
    }
    if (negative)
        zd_put_byte(out, '-');
    put_digits(out, digits, count, scale);
    return true;
}

bool zd_unscaled_read(zd_slice bytes, zd_int128 *out)
{
    bytes = without_sign_extension(bytes);
    if (bytes.len == 0 || bytes.len > sizeof *out)
        return false;
    zd_uint128 bits = bytes.data[0] & 0x80 ? ~(zd_uint128)0 : 0;
    for (size_t i = 0; i < bytes.len; i++)
        bits = bits << 8 | (uint8_t)bytes.data[i];
    *out = (zd_int128)bits;
    return true;
}

zd_slice zd_unscaled_write(zd_int128 unscaled, char bytes[16])
{
    for (int i = 15; i >= 0; i--, unscaled >>= 8)
        bytes[i] = (char)(unscaled & 0xff);
    return without_sign_extension((zd_slice){bytes, 16});
}
