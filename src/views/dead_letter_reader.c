/* Reads the files of dead letters back. They lack each letter's cause and how its file was read. */
#include "zipperd/views/views.h"

#include "zipperd/base/text.h"

#include <fnmatch.h>
#include <stdlib.h>

typedef struct {
    bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err);
    void *context;
    zd_buf key, message;
} letter_reader;

static zd_slice bytes_of(const json_t *object, const char *name, zd_buf *decoded)
{
    const json_t *text = json_object_get(object, name);
    if (json_is_string(text))
        return (zd_slice){json_string_value(text), json_string_length(text)};
    ZD_SCOPED(zd_text_free) char *other_name = zd_format("%s_base64", name);
    decoded->len = 0;
    zd_put_from_base64(decoded, zd_slice_of(zd_member_text(object, other_name)));
    return zd_buf_slice(decoded);
}

/* A file does not say which registry a number is of. Confluent's is by far the most common. */
static zd_schema_id schema_id_of(const char *text)
{
    ZD_SCOPED(zd_buf_free) zd_buf digits = {0}, bytes = {0};
    if (*text == '\0')
        return (zd_schema_id){0};
    if (strchr(text, '-') == NULL) {
        zd_put_u64(&bytes, strtoull(text, NULL, 10));
        return zd_schema_id_of(ZD_CONFLUENT_ID, zd_buf_slice(&bytes));
    }
    for (; *text != '\0'; text++)
        if (*text != '-')
            zd_put_byte(&digits, *text);
    return zd_put_from_hex(&bytes, zd_buf_slice(&digits)) &&
                   bytes.len == sizeof((zd_schema_id){0}.bytes)
               ? zd_schema_id_of(ZD_CONFLUENT_GUID, zd_buf_slice(&bytes))
               : (zd_schema_id){.kind = ZD_MALFORMED_SCHEMA_ID};
}

static bool take_line(letter_reader *reader, zd_slice line, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *object = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(object))
        return zd_fail(err, "%s is damaged; move it away to go on without its dead letters", path);
    /* The origin is FILE:LINE or TOPIC[PARTITION]@OFFSET. */
    const char *where = zd_member_text(object, "origin");
    bool is_of_topic = fnmatch("*\\[[0-9]*]@[0-9]*", where, 0) == 0;
    const char *place = strrchr(where, is_of_topic ? '@' : ':');
    ZD_SCOPED(zd_text_free)
    char *topic = zd_format("%.*s", is_of_topic ? (int)strcspn(where, "[") : 0, where);
    const json_t *row = json_object_get(object, "row");
    zd_dead_letter letter = {
        .table = zd_member_text(object, "table"),
        .row = row ? (int)json_integer_value(row) : -1,
        .message = bytes_of(object, "message", &reader->message),
        .cause = ZD_CAUSE_UNKNOWN,
        .reason = zd_member_text(object, "reason"),
        .where = where,
        .key = bytes_of(object, "key", &reader->key),
        .header_ids = {schema_id_of(zd_member_text(object, "schema_id")),
                       schema_id_of(zd_member_text(object, "key_schema_id"))},
        .origin.place = place ? strtoull(place + 1, NULL, 10) : 0,
        .topic = topic,
        .reader = "",
    };
    letter.size = letter.message.len;
    return reader->take(reader->context, &letter, err);
}

static bool read_file(letter_reader *reader, zd_storage *storage, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (uint64_t offset = 0;;) {
        size_t carried = text.len;
        if (!zd_storage_read(storage, path, offset, zd_storage_read_bytes(storage), &text, err))
            return false;
        if (text.len == carried)
            return carried == 0 || take_line(reader, zd_buf_slice(&text), path, err);
        offset += text.len - carried;
        zd_slice rest = zd_buf_slice(&text);
        for (const char *end; (end = memchr(rest.data, '\n', rest.len)) != NULL;) {
            size_t len = (size_t)(end - rest.data);
            if (!take_line(reader, (zd_slice){rest.data, len}, path, err))
                return false;
            rest = zd_slice_from(rest, len + 1);
        }
        memmove(text.data, rest.data, rest.len);
        text.len = rest.len;
    }
}

bool zd_read_dead_letter_files(zd_storage *storage, const zd_config *config,
                               bool (*take)(void *context, const zd_dead_letter *letter,
                                            zd_error *err),
                               void *context, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/_rejected", config->output_dir);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    letter_reader reader = {take, .context = context};
    bool ok = zd_storage_list(storage, folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        ok = ok &&
             (fnmatch("[0-9]*.jsonl", *name, 0) != 0 || read_file(&reader, storage, path, err));
    }
    zd_buf_free(&reader.key);
    zd_buf_free(&reader.message);
    return ok;
}
