/* An Avro datum as the tree that Kafka Connect's JSON converter would have sent for it. */
#pragma once

#include "avro_schema.h"

/* Zero is ready for use. */
typedef struct {
    ZD_LIST(zd_json) nodes;
    zd_arena texts;
    zd_buf scratch;
} zd_avro_tree;

/* The result borrows from the datum and the schema, and holds until the next call. */
bool zd_avro_tree_read(zd_avro_tree *tree, const zd_avro_schema *schema, zd_slice datum,
                       size_t values_max, zd_contents *out, zd_fault *fault);
void zd_avro_tree_free(zd_avro_tree *tree);
