/* Thrift's compact protocol, in which Parquet stores its page headers and its footer. */
#pragma once

#include "zipperd/base/bytes.h"

typedef enum {
    ZD_COMPACT_TRUE = 1,
    ZD_COMPACT_FALSE,
    ZD_COMPACT_I8,
    ZD_COMPACT_I16,
    ZD_COMPACT_I32,
    ZD_COMPACT_I64,
    ZD_COMPACT_DOUBLE,
    ZD_COMPACT_BINARY,
    ZD_COMPACT_LIST,
    ZD_COMPACT_SET,
    ZD_COMPACT_MAP,
    ZD_COMPACT_STRUCT,
} zd_compact_type;

/* An unsigned number, seven bits a byte. Thrift writes signed numbers as Avro does, so zd_put_long
 * and zd_take_long serve for those. */
void zd_put_varint(zd_buf *out, uint64_t value);
uint64_t zd_take_varint(zd_scan *scan);

/* A struct that is being written. Start with {.out = buffer}, write the fields in the order of
 * their ids, and call zd_compact_end. */
typedef struct {
    zd_buf *out;
    int last_id;
} zd_compact_writer;

void zd_compact_put_bool(zd_compact_writer *writer, int id, bool value);
void zd_compact_put_i32(zd_compact_writer *writer, int id, int32_t value);
void zd_compact_put_i64(zd_compact_writer *writer, int id, uint64_t value);
void zd_compact_put_binary(zd_compact_writer *writer, int id, zd_slice value);
/* Returns the writer of the inner struct, which must end before the outer one goes on. */
zd_compact_writer zd_compact_put_struct(zd_compact_writer *writer, int id);
void zd_compact_put_empty_struct(zd_compact_writer *writer, int id);
/* The caller then appends the items. */
void zd_compact_put_list(zd_compact_writer *writer, int id, zd_compact_type item_type,
                         size_t count);
void zd_compact_put_binary_item(zd_buf *out, zd_slice value);
void zd_compact_end(zd_compact_writer *writer);

/* A struct that is being read. Start with {.scan = scan}. Anything malformed breaks the scan. */
typedef struct {
    zd_scan *scan;
    int id; /* of the current field */
    zd_compact_type type;
    bool is_unread;
} zd_compact_reader;

/* Moves to the next field, and skips the current one if it was not read. False at the end. */
bool zd_compact_next(zd_compact_reader *reader);
/* Takes an i32 or an i64 that is not negative. */
uint64_t zd_compact_take_number(zd_compact_reader *reader);
/* Takes an i32 of either sign. */
int32_t zd_compact_take_i32(zd_compact_reader *reader);
zd_slice zd_compact_take_binary(zd_compact_reader *reader);
/* The inner struct must be read to its end before the outer one goes on. */
zd_compact_reader zd_compact_take_struct(zd_compact_reader *reader);
/* Returns the length of a list of structs, all of which the caller then reads. */
size_t zd_compact_take_struct_list(zd_compact_reader *reader);
