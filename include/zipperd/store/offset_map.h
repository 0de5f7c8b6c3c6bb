/* A map from table and partition to a cursor. The cursors only move forward, in whatever order the
 * updates arrive. */
#pragma once

#include "zipperd/base/bytes.h"

/* How far one table has read one partition. */
typedef struct {
    uint32_t table_id;
    int32_t partition;
    const char *topic;
    uint64_t source;
    int64_t next; /* offset; -1 if the table has read nothing */
    /* The offset (-1 for none) and digest of the last message read. They reveal a recreated
     * topic. */
    int64_t last;
    uint64_t last_digest;
    int64_t logged; /* the newest log time below `next` that counts for the watermark, or 0 */
} zd_cursor;

typedef ZD_LIST(zd_cursor) zd_cursors;

/* Orders by partition, and then by topic. */
int zd_compare_partitions(const zd_cursor *a, const zd_cursor *b);
/* The stored name is "TOPIC PARTITION". Parsing it returns the topic, which is in the arena. */
char *zd_partition_name(const char *topic, int32_t partition);
const char *zd_partition_name_parse(zd_arena *arena, const char *name, int32_t *partition);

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
/* Takes table_id, topic, partition and source, and fills in the rest. A cursor of another
 * incarnation of the partition does not count. */
void zd_offset_map_resume(const zd_offset_map *offset_map, zd_cursor *cursor);
void zd_offset_map_free(zd_offset_map *offset_map);
