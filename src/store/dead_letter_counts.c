/* Counts the dead letters that are waiting. The counts are a document that is written in the same
 * batch as the dead letters, so a report need not read the dead letters themselves. */
#include "rocks.h"

#include <stdlib.h>

static const char document_name[] = "dead_letters";

zd_dead_letter_group zd_dead_letter_group_of(const zd_dead_letter *letter)
{
    const char *table = *letter->table ? letter->table : letter->reader;
    return (zd_dead_letter_group){table, *table ? "" : letter->topic, letter->cause};
}

static int compare_groups(zd_dead_letter_group a, zd_dead_letter_group b)
{
    int order = strcmp(a.table, b.table);
    if (order == 0)
        order = strcmp(a.topic, b.topic);
    return order != 0 ? order : ZD_COMPARE(a.cause, b.cause);
}

void zd_dead_letter_counts_add(zd_dead_letter_counts *counts, zd_dead_letter_group group,
                               int64_t more)
{
    size_t at = 0;
    while (at < counts->count && compare_groups(counts->items[at].group, group) < 0)
        at++;
    if (at == counts->count || compare_groups(counts->items[at].group, group) != 0) {
        zd_dead_letter_count added = {{zd_arena_text(&counts->arena, group.table),
                                       zd_arena_text(&counts->arena, group.topic), group.cause},
                                      0};
        ZD_PUSH_AT(*counts, at, added);
    }
    counts->items[at].letters += more;
}

void zd_dead_letter_counts_free(zd_dead_letter_counts *counts)
{
    free(counts->items);
    zd_arena_free(&counts->arena);
}

json_t *zd_dead_letter_counts_to_json(const zd_dead_letter_counts *counts)
{
    json_t *list = json_array();
    ZD_EACH (count, *counts)
        if (count->letters > 0)
            json_array_append_new(list,
                                  json_pack("{ss ss si sI}", "table", count->group.table, "topic",
                                            count->group.topic, "cause", count->group.cause,
                                            "letters", (json_int_t)count->letters));
    return list;
}

void zd_dead_letter_counts_add_json(zd_dead_letter_counts *counts, const json_t *list)
{
    size_t index;
    const json_t *count;
    json_array_foreach (list, index, count)
        zd_dead_letter_counts_add(counts,
                                  (zd_dead_letter_group){zd_member_text(count, "table"),
                                                         zd_member_text(count, "topic"),
                                                         (int)zd_member_long(count, "cause")},
                                  zd_member_long(count, "letters"));
}

void zd_dead_letter_counts_encode(const zd_dead_letter_counts *counts, zd_buf *key, zd_buf *value)
{
    zd_put(zd_key_in(key, ZD_DOCUMENTS), zd_slice_of(document_name));
    ZD_SCOPED(zd_document_free) json_t *list = zd_dead_letter_counts_to_json(counts);
    zd_document_print(value, list, JSON_COMPACT);
}

void zd_dead_letter_counts_put(zd_store *store, rocksdb_writebatch_t *batch,
                               const zd_dead_letter_counts *counts)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, text = {0};
    zd_dead_letter_counts_encode(counts, &key, &text);
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_buf_slice(&text));
}

static bool count_letter(void *counts, const zd_dead_letter *letter, zd_error *err)
{
    (void)err;
    zd_dead_letter_counts_add(counts, zd_dead_letter_group_of(letter), 1);
    return true;
}

bool zd_view_count_dead_letters(zd_view *view, zd_dead_letter_counts *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *stored = NULL;
    if (!zd_view_get(view, document_name, &stored, err))
        return false;
    zd_dead_letter_counts_add_json(out, stored);
    return stored != NULL || zd_view_dead_letters(view, ZD_ALL_BUNDLES, count_letter, out, err);
}

bool zd_store_start_counting_dead_letters(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->lock);
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts counts = {0};
    if (!zd_view_count_dead_letters(&(zd_view){.store = store}, &counts, err))
        return false;
    ZD_SCOPED(zd_document_free) json_t *list = zd_dead_letter_counts_to_json(&counts);
    return counts.count == 0 || zd_store_put(store, document_name, list, err);
}
