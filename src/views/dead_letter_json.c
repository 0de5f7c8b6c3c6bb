/* Prints a dead letter as JSON. Building a document for each would cost more than storing it. */
#include "zipperd/views/views.h"

#include "zipperd/base/text.h"
#include "zipperd/json/json.h"

static bool has_control_character(zd_slice text)
{
    bool found = false;
    for (size_t i = 0; i < text.len; i++)
        found |= (uint8_t)text.data[i] < ' ';
    return found;
}

/* The files escape a control character as jansson does, with hex digits in upper case. */
static void print_utf8(zd_buf *out, zd_slice text)
{
    if (!has_control_character(text)) {
        zd_json_print_string(out, text);
        return;
    }
    ZD_SCOPED(zd_document_free) json_t *string = json_stringn_nocheck(text.data, text.len);
    zd_document_print(out, string, JSON_ENCODE_ANY);
}

/* `start` has the name of the member, with the punctuation around it. */
static void print_text(zd_buf *out, const char *start, const char *text)
{
    zd_put(out, zd_slice_of(start));
    if (zd_json_is_utf8(zd_slice_of(text))) {
        print_utf8(out, zd_slice_of(text));
        return;
    }
    ZD_SCOPED(zd_document_free) json_t *ascii = zd_document_text(text);
    zd_document_print(out, ascii, JSON_ENCODE_ANY);
}

static void print_bytes(zd_buf *out, const char *name, zd_slice bytes)
{
    zd_put(out, zd_slice_of(",\""));
    zd_put(out, zd_slice_of(name));
    if (zd_json_is_utf8(bytes)) {
        zd_put(out, zd_slice_of("\":"));
        print_utf8(out, bytes);
        return;
    }
    zd_put(out, zd_slice_of("_base64\":\""));
    zd_put_base64(out, bytes);
    zd_put_byte(out, '"');
}

static void print_schema_id(zd_buf *out, const char *start, zd_schema_id id)
{
    if (id.kind != ZD_NO_SCHEMA_ID && id.kind != ZD_MALFORMED_SCHEMA_ID)
        print_text(out, start, zd_schema_id_show(id).text);
}

void zd_dead_letter_print(zd_buf *out, const zd_dead_letter *letter)
{
    print_text(out, "{\"reason\":", letter->reason);
    print_text(out, ",\"origin\":", letter->where);
    if (*letter->table != '\0')
        print_text(out, ",\"table\":", letter->table);
    if (letter->row >= 0)
        zd_buf_printf(out, ",\"row\":%d", letter->row);
    if (letter->key.len > 0)
        print_bytes(out, "key", letter->key);
    print_schema_id(out, ",\"key_schema_id\":", letter->header_ids.key);
    print_schema_id(out, ",\"schema_id\":", letter->header_ids.value);
    print_bytes(out, "message", letter->message);
    zd_put_byte(out, '}');
}

json_t *zd_dead_letter_to_json(const zd_dead_letter *letter)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_dead_letter_print(&text, letter);
    return json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);
}
