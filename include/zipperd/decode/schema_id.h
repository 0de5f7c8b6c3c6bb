/* The id of an Avro message's schema, as a Kafka header or the start of the message gives it. */
#pragma once

#include "zipperd/base/bytes.h"

/* Dead letters store it: append only. */
typedef enum {
    ZD_NO_SCHEMA_ID,
    ZD_MALFORMED_SCHEMA_ID,
    ZD_CONFLUENT_ID,
    ZD_CONFLUENT_GUID,
    ZD_APICURIO_GLOBAL_ID,
    ZD_APICURIO_CONTENT_ID,
} zd_schema_id_kind;

/* It has no padding, so it is compared and stored as bytes. */
typedef struct {
    uint8_t kind;      /* zd_schema_id_kind */
    uint8_t bytes[16]; /* a GUID, or a big-endian number in the last eight */
} zd_schema_id;

/* The ids in a Kafka message's headers. Zero means that there are none. */
typedef struct {
    zd_schema_id value, key;
} zd_header_ids;

/* `bytes` is a GUID, or a big-endian number of at most eight bytes. */
zd_schema_id zd_schema_id_of(zd_schema_id_kind kind, zd_slice bytes);
uint64_t zd_schema_id_number(zd_schema_id id);

typedef struct {
    char text[48];
} zd_schema_id_text;

/* The number, or the GUID in its usual form. */
zd_schema_id_text zd_schema_id_show(zd_schema_id id);

/* Whether a value or a key needs its headers to be read. JSON does not, although a serializer may
 * name its JSON Schema in the same headers. */
bool zd_may_have_header_id(zd_slice bytes);
/* Takes the id from a header, if the header has one. Call it for each header in order. */
void zd_header_ids_take(zd_header_ids *ids, const char *name, zd_slice contents);
