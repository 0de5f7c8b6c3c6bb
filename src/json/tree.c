/* Reading and printing a JSON tree, whoever built it. */
#include "zipperd/base/text.h"
#include "zipperd/json/json.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const zd_json zd_json_null = {.text = {"null", 4}, .span = 1, .type = ZD_JSON_NULL};

const zd_json *zd_json_element(const zd_json *array, size_t index)
{
    if (zd_json_is(array, ZD_JSON_ARRAY))
        ZD_JSON_EACH (element, array)
            if (index-- == 0)
                return element;
    return NULL;
}

size_t zd_json_count(const zd_json *parent)
{
    size_t count = 0;
    if (parent != NULL)
        ZD_JSON_EACH (child, parent)
            count++;
    return count;
}

static double read_real(zd_slice bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes.data, ZD_MIN(bytes.len, sizeof bits));
    union {
        uint64_t bits;
        double value;
    } wide = {le64toh(bits)};
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    return bytes.len == sizeof(float) ? narrow.value : wide.value;
}

zd_json zd_json_of_real(zd_slice bytes, char text[ZD_JSON_REAL_BYTES])
{
    bool is_float = bytes.len == sizeof(float);
    double number = read_real(bytes);
    if (!isfinite(number)) {
        const char *word = isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
        return (zd_json){.text = zd_slice_of(word), .span = 1, .type = ZD_JSON_STRING};
    }
    int digits = is_float ? FLT_DIG : DBL_DIG;
    do
        (void)snprintf(text, ZD_JSON_REAL_BYTES, "%.*g", digits++, number);
    while ((is_float ? strtof(text, NULL) : strtod(text, NULL)) != number);
    return (zd_json){.text = zd_slice_of(text), .span = 1, .type = ZD_JSON_NUMBER};
}

static void print_escape(zd_buf *out, char c)
{
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = memchr(escaped, c, sizeof escaped - 1);
    if (found != NULL)
        zd_put(out, (zd_slice){(char[]){'\\', letters[found - escaped]}, 2});
    else
        zd_buf_printf(out, "\\u%04x", c);
}

void zd_json_print_string(zd_buf *out, zd_slice text)
{
    zd_put_byte(out, '"');
    size_t printed = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if (c == '"' || c == '\\' || (uint8_t)c < ' ') {
            zd_put(out, (zd_slice){text.data + printed, i - printed});
            print_escape(out, c);
            printed = i + 1;
        }
    }
    zd_put(out, zd_slice_from(text, printed));
    zd_put_byte(out, '"');
}

static void print_nested(zd_buf *out, const zd_json *parent)
{
    bool is_object = parent->type == ZD_JSON_OBJECT;
    zd_put_byte(out, is_object ? '{' : '[');
    ZD_JSON_EACH (child, parent) {
        if (child > parent + 1)
            zd_put_byte(out, ',');
        if (is_object) {
            zd_json_print_string(out, child->key);
            zd_put_byte(out, ':');
        }
        zd_json_print(out, child);
    }
    zd_put_byte(out, is_object ? '}' : ']');
}

void zd_json_print(zd_buf *out, const zd_json *node)
{
    if (zd_json_is_nested(node))
        print_nested(out, node);
    else if (node->type == ZD_JSON_STRING)
        zd_json_print_string(out, node->text);
    else
        zd_put(out, node->text);
}

bool zd_json_equal_but_for_spacing(zd_slice a, zd_slice b)
{
    bool in_string = false, escaped = false;
    for (size_t i = 0, j = 0;; i++, j++) {
        while (!in_string && i < a.len && zd_is_blank(a.data[i]))
            i++;
        while (!in_string && j < b.len && zd_is_blank(b.data[j]))
            j++;
        if (i == a.len || j == b.len || a.data[i] != b.data[j])
            return i == a.len && j == b.len;
        in_string ^= a.data[i] == '"' && !escaped;
        escaped = a.data[i] == '\\' && !escaped;
    }
}
