/* Cursors that only move forward, in whatever order their news comes. */
#pragma once

#include "zipperd/store.h"

/* Zero is an empty book. */
typedef struct {
    zd_cursors cursors; /* by table, partition and topic */
    zd_arena topics;
} zd_offset_map;

/* A later life of a partition takes the place of an earlier one. Returns the cursor as it now is,
 * which holds until the next call. */
const zd_cursor *zd_offset_map_note(zd_offset_map *offset_map, const zd_cursor *news);
/* The one of the same table and partition, or NULL. */
const zd_cursor *zd_offset_map_find(const zd_offset_map *offset_map, const zd_cursor *like);
void zd_offset_map_free(zd_offset_map *offset_map);
