/* A map from table and partition to a cursor. The cursors only move forward, in whatever order the
 * updates arrive. */
#pragma once

#include "zipperd/store.h"

/* A zeroed struct is an empty map. */
typedef struct {
    zd_cursors cursors; /* sorted by table, partition and topic */
    zd_arena topics;
} zd_offset_map;

/* A later incarnation of a partition replaces an earlier one. Returns the updated cursor, which is
 * valid until the next call. */
const zd_cursor *zd_offset_map_note(zd_offset_map *offset_map, const zd_cursor *update);
/* Returns the cursor for the same table, topic and partition, or NULL. */
const zd_cursor *zd_offset_map_find(const zd_offset_map *offset_map, const zd_cursor *key);
void zd_offset_map_free(zd_offset_map *offset_map);
