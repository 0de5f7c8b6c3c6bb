/* Helpers for reading and writing JSON documents with jansson. */
#include "zipperd/base/document.h"

#include "zipperd/base/text.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>

void zd_document_free(json_t **document)
{
    json_decref(*document);
    *document = NULL;
}

static pthread_mutex_t holders_lock = PTHREAD_MUTEX_INITIALIZER;

json_t *zd_document_hold(json_t *document)
{
    ZD_LOCK(&holders_lock);
    return json_incref(document);
}

void zd_document_release(json_t **document)
{
    ZD_LOCK(&holders_lock);
    zd_document_free(document);
}

bool zd_document_has_one_holder(const json_t *document)
{
    ZD_LOCK(&holders_lock);
    return document->refcount == 1;
}

json_t *zd_document_parse(zd_slice text, const char *what, zd_error *err)
{
    json_error_t fault;
    json_t *document = json_loadb(text.data, text.len, JSON_ALLOW_NUL, &fault);
    if (document == NULL)
        zd_fail(err, "%s is damaged: %s", what, fault.text);
    return document;
}

static int append(const char *text, size_t len, void *out)
{
    zd_put(out, (zd_slice){text, len});
    return 0;
}

void zd_document_print(zd_buf *out, const json_t *document, size_t flags)
{
    json_dump_callback(document, append, out, flags | JSON_ENCODE_ANY);
}

json_t *zd_document_text(const char *text)
{
    json_t *string = json_string(text);
    if (string != NULL || text == NULL)
        return string;
    ZD_SCOPED(zd_text_free) char *ascii = zd_format("%s", text);
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    return json_string(ascii);
}

json_t *zd_document_hex(uint64_t number)
{
    return json_sprintf("%016" PRIx64, number);
}

uint64_t zd_document_unhex(const json_t *text)
{
    return json_is_string(text) ? strtoull(json_string_value(text), NULL, 16) : 0;
}

const char *zd_member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

int64_t zd_member_long(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

uint64_t zd_member_unsigned(const json_t *object, const char *name)
{
    return (uint64_t)zd_member_long(object, name);
}

const char *zd_member_copy(zd_arena *arena, const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? zd_arena_text(arena, text) : NULL;
}

uint64_t zd_member_hex(const json_t *object, const char *name)
{
    return zd_document_unhex(json_object_get(object, name));
}

bool zd_member_is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

json_t *zd_bytes_to_json(zd_slice bytes)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_base64(&text, bytes);
    return json_stringn_nocheck(zd_buf_slice(&text).data, text.len);
}

bool zd_bytes_from_json(const json_t *object, const char *name, zd_buf *out, zd_error *err)
{
    return zd_put_from_base64(out, zd_slice_of(zd_member_text(object, name))) ||
           zd_fail(err, "the \"%s\" of a command between nodes is damaged", name);
}
