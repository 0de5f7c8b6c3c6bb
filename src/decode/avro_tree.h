/* An Avro value as the tree that Kafka Connect's JSON converter would have sent for it. */
#pragma once

#include "zipperd/json/json.h"

#include <avro.h>

/* Zero is ready for use. */
typedef struct {
    ZD_LIST(zd_json) nodes;
    zd_arena texts;
    zd_buf scratch;
} zd_avro_tree;

/* The tree borrows from the value and its schema, and holds until the next call. */
const zd_json *zd_avro_tree_build(zd_avro_tree *tree, const avro_value_t *value);
void zd_avro_tree_free(zd_avro_tree *tree);
