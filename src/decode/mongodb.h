/* Debezium's MongoDB connector sends documents and keys as text in MongoDB's extended JSON. This
 * rewrites them as the plain objects that its other connectors send. */
#pragma once

#include "envelope.h"

/* Working memory for one tree. Use from one thread at a time. */
typedef struct zd_mongodb_reader zd_mongodb_reader;

zd_mongodb_reader *zd_mongodb_reader_new(size_t nodes_max);
/* Accepts NULL. */
void zd_mongodb_reader_free(zd_mongodb_reader *reader);

/* Both functions leave the contents unchanged if they are not from MongoDB or are not JSON. The new
 * tree is valid until the next call. */
void zd_mongodb_expand_event(zd_mongodb_reader *reader, zd_contents *event);
void zd_mongodb_expand_key(zd_mongodb_reader *reader, zd_contents *key);
