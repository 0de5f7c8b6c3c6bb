/* Keeps cursors in a sorted list. */
#include "zipperd/store/offset_map.h"

#include <stdlib.h>

int zd_compare_partitions(const zd_cursor *a, const zd_cursor *b)
{
    return a->partition != b->partition ? ZD_COMPARE(a->partition, b->partition)
                                        : strcmp(a->topic, b->topic);
}

char *zd_partition_name(const char *topic, int32_t partition)
{
    return zd_format("%s %d", topic, partition);
}

const char *zd_partition_name_parse(zd_arena *arena, const char *name, int32_t *partition)
{
    size_t topic_len = strcspn(name, " ");
    *partition = (int32_t)strtol(name + topic_len, NULL, 10);
    return zd_arena_copy(arena, name, topic_len);
}

static int compare_keys(const zd_cursor *a, const zd_cursor *b)
{
    return a->table_id != b->table_id ? ZD_COMPARE(a->table_id, b->table_id)
                                      : zd_compare_partitions(a, b);
}

/* Binary search. Sets *at to the cursor's index, or to the index at which it would be inserted. */
static bool search(const zd_offset_map *offset_map, const zd_cursor *key, size_t *at)
{
    /* A map is mostly filled in order. */
    *at = offset_map->cursors.count;
    if (*at == 0 || compare_keys(&offset_map->cursors.items[*at - 1], key) < 0)
        return false;
    *at = ZD_LOWER_BOUND(i, *at, compare_keys(&offset_map->cursors.items[i], key) < 0);
    return *at < offset_map->cursors.count &&
           compare_keys(&offset_map->cursors.items[*at], key) == 0;
}

const zd_cursor *zd_offset_map_find(const zd_offset_map *offset_map, const zd_cursor *key)
{
    size_t at;
    return search(offset_map, key, &at) ? &offset_map->cursors.items[at] : NULL;
}

void zd_offset_map_resume(const zd_offset_map *offset_map, zd_cursor *cursor)
{
    const zd_cursor *saved = zd_offset_map_find(offset_map, cursor);
    zd_cursor unread = {cursor->table_id, cursor->partition, .source = cursor->source, .next = -1,
                        .last = -1};
    const char *topic = cursor->topic;
    *cursor = saved != NULL && saved->source == cursor->source ? *saved : unread;
    cursor->topic = topic;
}

const zd_cursor *zd_offset_map_note(zd_offset_map *offset_map, const zd_cursor *update)
{
    size_t at;
    bool known = search(offset_map, update, &at);
    zd_cursor own = *update;
    own.topic = known ? offset_map->cursors.items[at].topic
                      : zd_arena_text(&offset_map->topics, update->topic);
    if (!known)
        return ZD_PUSH_AT(offset_map->cursors, at, own);

    zd_cursor *cursor = &offset_map->cursors.items[at];
    if (update->source > cursor->source)
        *cursor = own;
    if (update->source != cursor->source)
        return cursor;
    cursor->next = ZD_MAX(cursor->next, update->next);
    cursor->logged = ZD_MAX(cursor->logged, update->logged);
    if (update->last > cursor->last) {
        cursor->last = update->last;
        cursor->last_digest = update->last_digest;
    }
    return cursor;
}

void zd_offset_map_free(zd_offset_map *offset_map)
{
    free(offset_map->cursors.items);
    zd_arena_free(&offset_map->topics);
    *offset_map = (zd_offset_map){0};
}
