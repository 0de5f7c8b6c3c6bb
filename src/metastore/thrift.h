/* Thrift's binary protocol, without framing. Values are JSON in memory: a struct is an object whose
 * members have the names of its fields. */
#pragma once

#include "zipperd/base/document.h"

/* The protocol fixes these values. */
typedef enum {
    ZD_THRIFT_STOP = 0,
    ZD_THRIFT_BOOL = 2,
    ZD_THRIFT_BYTE = 3,
    ZD_THRIFT_DOUBLE = 4,
    ZD_THRIFT_I16 = 6,
    ZD_THRIFT_I32 = 8,
    ZD_THRIFT_I64 = 10,
    ZD_THRIFT_STRING = 11,
    ZD_THRIFT_STRUCT = 12,
    ZD_THRIFT_MAP = 13,
    ZD_THRIFT_SET = 14,
    ZD_THRIFT_LIST = 15,
} zd_thrift_kind;

typedef struct zd_thrift_type zd_thrift_type;

typedef struct {
    int16_t id;
    const char *name;
    const zd_thrift_type *type;
} zd_thrift_field;

struct zd_thrift_type {
    zd_thrift_kind kind;
    const zd_thrift_type *item;    /* of a list, or the values of a map, whose keys are strings */
    const zd_thrift_field *fields; /* of a struct; the last has no name */
};

#define ZD_THRIFT_STRUCT_OF(...)                              \
    {                                                         \
        ZD_THRIFT_STRUCT, .fields = (const zd_thrift_field[]) \
        {                                                     \
            __VA_ARGS__,                                      \
            {                                                 \
                0                                             \
            }                                                 \
        }                                                     \
    }

extern const zd_thrift_type zd_thrift_bool, zd_thrift_i16, zd_thrift_i32, zd_thrift_i64,
    zd_thrift_string;
/* A struct whose first field is "message". */
extern const zd_thrift_type zd_thrift_exception;

typedef struct {
    const char *name;
    zd_thrift_type arguments;
    zd_thrift_type result; /* "success", and a field for each exception */
    bool writes;
} zd_thrift_method;

/* These bound the memory that a reply can take, on the wire and as JSON. */
enum { ZD_THRIFT_REPLY_BYTES_MAX = 32 << 20, ZD_THRIFT_REPLY_VALUES_MAX = 500000 };

/* The value must be of the type. */
void zd_thrift_put(zd_buf *out, const zd_thrift_type *type, const json_t *value);
void zd_thrift_put_call(zd_buf *out, const zd_thrift_method *method, int32_t sequence,
                        const json_t *arguments);

/* Reads the reply to a call from the bytes that have arrived. If more are needed, it succeeds and
 * sets *result to NULL. Fields that the method does not declare are skipped. An exception that it
 * does not declare becomes the member "TApplicationException". */
bool zd_thrift_read_reply(zd_slice bytes, const zd_thrift_method *method, int32_t sequence,
                          json_t **result, zd_error *err);
