/* The header of an Avro container file. */
#pragma once

#include "zipperd/base/bytes.h"

/* The first two are empty if the header lacks them. */
typedef struct {
    zd_slice codec, schema, sync;
} zd_avro_header;

/* The result borrows from the bytes. A header that is not whole breaks the scan. */
zd_avro_header zd_avro_take_header(zd_scan *scan);
/* Takes the number of items in the next block of an array or a map, which is 0 after the last. */
uint64_t zd_avro_take_block_count(zd_scan *scan);
