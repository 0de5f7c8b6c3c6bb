/* Writes Thrift calls, and reads their replies. */
#include "thrift.h"

#include <assert.h>

const zd_thrift_type zd_thrift_bool = {.kind = ZD_THRIFT_BOOL},
                     zd_thrift_i16 = {.kind = ZD_THRIFT_I16},
                     zd_thrift_i32 = {.kind = ZD_THRIFT_I32},
                     zd_thrift_i64 = {.kind = ZD_THRIFT_I64},
                     zd_thrift_string = {.kind = ZD_THRIFT_STRING},
                     zd_thrift_exception = ZD_THRIFT_STRUCT_OF({1, "message", &zd_thrift_string});

/* A message starts with the version of the protocol, and one of these in the low byte. */
static const uint32_t version_1 = 0x80010000;
enum { message_call = 1, message_reply, message_exception };

/* Thrift's own libraries have the same limit. */
enum { depth_max = 64 };

/* Returns 0 for a kind that has no fixed size. */
static size_t size_of(zd_thrift_kind kind)
{
    static const uint8_t sizes[] = {
        [ZD_THRIFT_BOOL] = 1, [ZD_THRIFT_BYTE] = 1, [ZD_THRIFT_DOUBLE] = 8,
        [ZD_THRIFT_I16] = 2,  [ZD_THRIFT_I32] = 4,  [ZD_THRIFT_I64] = 8};
    return kind < ZD_COUNT(sizes) ? sizes[kind] : 0;
}

static void put_integer(zd_buf *out, zd_thrift_kind kind, int64_t value)
{
    for (size_t i = size_of(kind); i-- > 0;)
        zd_put_byte(out, (uint8_t)((uint64_t)value >> 8 * i));
}

static void put_text(zd_buf *out, const char *text)
{
    zd_put_u32(out, (uint32_t)strlen(text));
    zd_put(out, zd_slice_of(text));
}

static void put_struct(zd_buf *out, const zd_thrift_type *type, const json_t *object)
{
    size_t written = 0;
    for (const zd_thrift_field *field = type->fields; field->name != NULL; field++) {
        const json_t *member = json_object_get(object, field->name);
        if (member == NULL)
            continue;
        zd_put_byte(out, field->type->kind);
        put_integer(out, ZD_THRIFT_I16, field->id);
        zd_thrift_put(out, field->type, member);
        written++;
    }
    zd_put_byte(out, ZD_THRIFT_STOP);
    assert(json_is_object(object) && written == json_object_size(object));
}

static void put_list(zd_buf *out, const zd_thrift_type *type, const json_t *array)
{
    assert(json_is_array(array));
    zd_put_byte(out, type->item->kind);
    zd_put_u32(out, (uint32_t)json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++)
        zd_thrift_put(out, type->item, json_array_get(array, i));
}

static void put_map(zd_buf *out, const zd_thrift_type *type, const json_t *object)
{
    assert(json_is_object(object));
    zd_put_byte(out, ZD_THRIFT_STRING);
    zd_put_byte(out, type->item->kind);
    zd_put_u32(out, (uint32_t)json_object_size(object));
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        put_text(out, key);
        zd_thrift_put(out, type->item, value);
    }
}

void zd_thrift_put(zd_buf *out, const zd_thrift_type *type, const json_t *value)
{
    switch (type->kind) {
    case ZD_THRIFT_STRUCT:
        put_struct(out, type, value);
        break;
    case ZD_THRIFT_LIST:
        put_list(out, type, value);
        break;
    case ZD_THRIFT_MAP:
        put_map(out, type, value);
        break;
    case ZD_THRIFT_STRING:
        assert(json_is_string(value));
        put_text(out, json_string_value(value));
        break;
    case ZD_THRIFT_BOOL:
        assert(json_is_boolean(value));
        zd_put_byte(out, json_is_true(value));
        break;
    default:
        assert(json_is_integer(value));
        put_integer(out, type->kind, json_integer_value(value));
    }
}

void zd_thrift_put_call(zd_buf *out, const zd_thrift_method *method, int32_t sequence,
                        const json_t *arguments)
{
    zd_put_u32(out, version_1 | message_call);
    put_text(out, method->name);
    zd_put_u32(out, (uint32_t)sequence);
    zd_thrift_put(out, &method->arguments, arguments);
}

/* A broken scan without a fault means that the rest of the reply has not arrived. */
typedef struct {
    zd_scan scan;
    const char *fault;
    size_t values;
    int depth;
} reader;

static void reject(reader *in, const char *fault)
{
    if (!in->scan.broken)
        in->fault = fault;
    zd_scan_break(&in->scan);
}

static int64_t take_integer(reader *in, zd_thrift_kind kind)
{
    int64_t value = (int64_t)(zd_take_byte(&in->scan) ^ 0x80) - 0x80; /* extends the sign */
    for (size_t i = 1; i < size_of(kind); i++)
        value = value * 256 + zd_take_byte(&in->scan);
    return value;
}

static size_t take_size(reader *in)
{
    uint32_t size = zd_take_u32(&in->scan);
    if (size > ZD_THRIFT_REPLY_BYTES_MAX)
        reject(in, "a size is out of range");
    return size;
}

static zd_slice take_text(reader *in)
{
    return zd_take(&in->scan, take_size(in));
}

static json_t *take_value(reader *in, zd_thrift_kind kind, const zd_thrift_type *type);

static json_t *take_struct(reader *in, const zd_thrift_type *type)
{
    json_t *object = type ? json_object() : NULL;
    for (zd_thrift_kind kind; (kind = zd_take_byte(&in->scan)) != ZD_THRIFT_STOP;) {
        int64_t id = take_integer(in, ZD_THRIFT_I16);
        const zd_thrift_field *field = type ? type->fields : &(const zd_thrift_field){0};
        while (field->name != NULL && field->id != id)
            field++;
        json_t *member = take_value(in, kind, field->type);
        if (member != NULL)
            json_object_set_new(object, field->name, member);
    }
    return object;
}

static json_t *take_list(reader *in, const zd_thrift_type *type)
{
    json_t *array = type ? json_array() : NULL;
    zd_thrift_kind kind = zd_take_byte(&in->scan);
    for (size_t left = take_size(in); left > 0 && !in->scan.broken; left--) {
        json_t *item = take_value(in, kind, type ? type->item : NULL);
        if (item != NULL)
            json_array_append_new(array, item);
    }
    return array;
}

static json_t *take_map(reader *in, const zd_thrift_type *type)
{
    json_t *object = type ? json_object() : NULL;
    zd_thrift_kind key_kind = zd_take_byte(&in->scan), value_kind = zd_take_byte(&in->scan);
    for (size_t left = take_size(in); left > 0 && !in->scan.broken; left--) {
        json_t *key = take_value(in, key_kind, type ? &zd_thrift_string : NULL),
               *value = take_value(in, value_kind, type ? type->item : NULL);
        if (key != NULL && value != NULL)
            json_object_set(object, json_string_value(key), value);
        json_decref(key);
        json_decref(value);
    }
    return object;
}

static json_t *take_string(reader *in, const zd_thrift_type *type)
{
    zd_slice bytes = take_text(in);
    ZD_SCOPED(zd_text_free) char *text = type ? zd_format("%.*s", ZD_SHOW(bytes)) : NULL;
    return zd_document_text(text);
}

static json_t *take_scalar(reader *in, zd_thrift_kind kind, const zd_thrift_type *type)
{
    if (size_of(kind) == 0)
        reject(in, "a value has an unknown type");
    int64_t value = take_integer(in, kind);
    return type == NULL ? NULL : kind == ZD_THRIFT_BOOL ? json_boolean(value) : json_integer(value);
}

/* Without a type, it skips the value and returns NULL. */
static json_t *take_value(reader *in, zd_thrift_kind kind, const zd_thrift_type *type)
{
    if (type != NULL && type->kind != kind)
        reject(in, "a value has another type than the call declares");
    if (type != NULL && ++in->values > ZD_THRIFT_REPLY_VALUES_MAX)
        reject(in, "it has too many values");
    if (in->depth == depth_max)
        reject(in, "it is nested too deeply");
    if (in->scan.broken)
        return NULL;

    in->depth++;
    json_t *value = kind == ZD_THRIFT_STRUCT                          ? take_struct(in, type)
                    : kind == ZD_THRIFT_LIST || kind == ZD_THRIFT_SET ? take_list(in, type)
                    : kind == ZD_THRIFT_MAP                           ? take_map(in, type)
                    : kind == ZD_THRIFT_STRING                        ? take_string(in, type)
                                                                      : take_scalar(in, kind, type);
    in->depth--;
    return value;
}

/* Returns true if the message is an exception that the method does not declare. */
static bool take_header(reader *in, const zd_thrift_method *method, int32_t sequence)
{
    uint32_t start = zd_take_u32(&in->scan);
    if (start != (version_1 | message_reply) && start != (version_1 | message_exception))
        reject(in, "it is not in Thrift's binary protocol");
    if (!zd_slice_is(take_text(in), method->name) || take_integer(in, ZD_THRIFT_I32) != sequence)
        reject(in, "it answers another call");
    return start == (version_1 | message_exception);
}

bool zd_thrift_read_reply(zd_slice bytes, const zd_thrift_method *method, int32_t sequence,
                          json_t **result, zd_error *err)
{
    *result = NULL;
    reader in = {.scan = zd_scan_of(bytes)};
    if (bytes.len > ZD_THRIFT_REPLY_BYTES_MAX)
        reject(&in, "it is too large");
    bool is_exception = take_header(&in, method, sequence);

    /* A message does not state its length. The first pass finds its end, and allocates nothing. */
    zd_scan body = in.scan;
    take_struct(&in, NULL);
    if (!zd_scan_done(&in.scan))
        reject(&in, "more bytes follow it");
    if (!in.scan.broken) {
        in.scan = body;
        ZD_SCOPED(zd_document_free)
        json_t *value = take_struct(&in, is_exception ? &zd_thrift_exception : &method->result);
        if (in.fault == NULL)
            *result = is_exception ? json_pack("{sO}", "TApplicationException", value)
                                   : json_incref(value);
    }
    return in.fault == NULL || zd_fail(err, "its reply is not valid: %s", in.fault);
}
