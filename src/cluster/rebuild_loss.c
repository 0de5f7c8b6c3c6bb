/* The steps of loss.h, as commands for the shards. */
#include "internal.h"

#include <stdlib.h>

static json_t *table_to_json(const zd_compared_table *table)
{
    json_t *layouts = json_array();
    ZD_EACH (layout, table->layouts) {
        json_t *slots = json_array();
        ZD_EACH (slot, *layout)
            json_array_append_new(
                slots, json_pack("[i i i i]", slot->kind, slot->column, slot->scale, slot->rank));
        json_array_append_new(
            layouts, json_pack("{so sb}", "slots", slots, "extensible", layout->is_extensible));
    }
    return json_pack("{sI sb so}", "id", (json_int_t)table->id, "masks", table->has_masks,
                     "layouts", layouts);
}

static int number_at(const json_t *list, size_t index)
{
    return (int)json_integer_value(json_array_get(list, index));
}

static zd_compared_table table_from_json(zd_arena *arena, const json_t *json)
{
    const json_t *layouts = json_object_get(json, "layouts"), *layout, *slot;
    zd_compared_table table = {(uint32_t)zd_member_long(json, "id"),
                               zd_member_is_true(json, "masks"),
                               {zd_arena_alloc(arena, json_array_size(layouts), sizeof(zd_layout)),
                                json_array_size(layouts)}};
    size_t i, j;
    json_array_foreach (layouts, i, layout) {
        const json_t *slots = json_object_get(layout, "slots");
        table.layouts.items[i] =
            (zd_layout){zd_arena_alloc(arena, json_array_size(slots), sizeof(zd_slot)),
                        json_array_size(slots), zd_member_is_true(layout, "extensible")};
        json_array_foreach (slots, j, slot)
            table.layouts.items[i].items[j] =
                (zd_slot){number_at(slot, 0), number_at(slot, 1), number_at(slot, 2),
                          number_at(slot, 3), false};
    }
    return table;
}

static json_t *query_to_json(const zd_loss_query *query)
{
    json_t *unread = json_array();
    ZD_EACH (cursor, query->unread)
        json_array_append_new(unread,
                              json_pack("{so sI}", "source", zd_document_hex(cursor->source),
                                        "next", (json_int_t)cursor->next));
    return json_pack("{ss so so sI so si sI sI}", "name", query->name, "old",
                     table_to_json(&query->old), "rebuilt", table_to_json(&query->rebuilt),
                     "columns", (json_int_t)query->columns, "unread", unread, "precisions",
                     (int)query->precisions, "pass", (json_int_t)query->pass, "passes",
                     (json_int_t)query->passes);
}

static zd_loss_query query_from_json(zd_arena *arena, const json_t *json)
{
    const json_t *unread = json_object_get(json, "unread"), *cursor;
    zd_loss_query query = {zd_member_text(json, "name"),
                           table_from_json(arena, json_object_get(json, "old")),
                           table_from_json(arena, json_object_get(json, "rebuilt")),
                           (size_t)zd_member_long(json, "columns"),
                           {zd_arena_alloc(arena, json_array_size(unread), sizeof(zd_cursor)),
                            json_array_size(unread), 0},
                           (unsigned)zd_member_long(json, "precisions"),
                           zd_member_unsigned(json, "pass"),
                           zd_member_unsigned(json, "passes")};
    size_t index;
    json_array_foreach (unread, index, cursor)
        query.unread.items[index] = (zd_cursor){.source = zd_member_hex(cursor, "source"),
                                                .next = zd_member_long(cursor, "next")};
    return query;
}

static json_t *survey_shard(const zd_shard_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_loss_query query = query_from_json(&arena, call->arguments);
    zd_loss_survey found = {0};
    return zd_engine_loss_steps(call->engine).survey(call->engine, &query, &found, err)
               ? json_pack("{si sI}", "precisions", (int)found.precisions, "changes",
                           (json_int_t)found.changes)
               : NULL;
}

static json_t *summarize_shard(const zd_shard_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_loss_query query = query_from_json(&arena, call->arguments);
    ZD_SCOPED(zd_buf_free) zd_buf summaries = {0};
    return zd_engine_loss_steps(call->engine).summarize(call->engine, &query, &summaries, err)
               ? json_pack("{so}", "summaries", zd_bytes_to_json(zd_buf_slice(&summaries)))
               : NULL;
}

/* If it is given no summaries, it takes the shard's own. */
static json_t *compare_shard(const zd_shard_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_loss_query query = query_from_json(&arena, call->arguments);
    zd_loss_steps steps = zd_engine_loss_steps(call->engine);
    ZD_SCOPED(zd_buf_free) zd_buf summaries = {0};
    zd_loss loss = ZD_NO_LOSS;
    bool has_summaries = json_object_get(call->arguments, "summaries") != NULL
                             ? zd_bytes_from_json(call->arguments, "summaries", &summaries, err)
                             : steps.summarize(call->engine, &query, &summaries, err);
    if (!has_summaries || !steps.compare(call->engine, &query, &summaries, &loss, err))
        return NULL;
    return json_pack("{sI sb sI sI sI si}", "changes", (json_int_t)loss.changes, "imported",
                     loss.has_imported, "earliest", (json_int_t)loss.earliest, "latest",
                     (json_int_t)loss.latest, "emptied_changes", (json_int_t)loss.emptied_changes,
                     "emptied_column", loss.emptied_column);
}

const zd_shard_command zd_survey_rebuild = {"survey_rebuild", .run = survey_shard},
                       zd_summarize_rebuild = {"summarize_rebuild", summarize_shard,
                                               .memory.sixteenths = 2},
                       zd_compare_rebuild = {"compare_rebuild", compare_shard,
                                             .memory.sixteenths = 2};

typedef struct {
    zd_cluster *cluster;
    bool exchanges; /* each shard gets the summaries of all */
} measuring;

static json_t *ask_shards(const measuring *work, const zd_shard_command *command,
                          const zd_loss_query *query, const zd_buf *summaries, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *arguments = query_to_json(query);
    if (summaries != NULL)
        json_object_set_new(arguments, "summaries", zd_bytes_to_json(zd_buf_slice(summaries)));
    return zd_cluster_on_shards(&work->cluster->service, command, NULL, arguments, NULL, err);
}

static bool survey(void *work, const zd_loss_query *query, zd_loss_survey *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *answers = ask_shards(work, &zd_survey_rebuild, query, NULL, err);
    size_t index;
    const json_t *answer;
    json_array_foreach (answers, index, answer) {
        out->precisions |= (unsigned)zd_member_long(answer, "precisions");
        out->changes += zd_member_unsigned(answer, "changes");
    }
    return answers != NULL;
}

static bool summarize(void *context, const zd_loss_query *query, zd_buf *out, zd_error *err)
{
    const measuring *work = context;
    if (!work->exchanges)
        return true;
    ZD_SCOPED(zd_document_free)
    json_t *answers = ask_shards(work, &zd_summarize_rebuild, query, NULL, err);
    size_t index;
    const json_t *answer;
    json_array_foreach (answers, index, answer) {
        ZD_SCOPED(zd_buf_free) zd_buf summaries = {0};
        if (!zd_bytes_from_json(answer, "summaries", &summaries, err))
            return false;
        zd_put(out, zd_buf_slice(&summaries));
    }
    return answers != NULL;
}

static bool compare(void *context, const zd_loss_query *query, zd_buf *summaries, zd_loss *out,
                    zd_error *err)
{
    const measuring *work = context;
    ZD_SCOPED(zd_document_free)
    json_t *answers =
        ask_shards(work, &zd_compare_rebuild, query, work->exchanges ? summaries : NULL, err);
    size_t index;
    const json_t *answer;
    json_array_foreach (answers, index, answer) {
        out->changes += zd_member_unsigned(answer, "changes");
        out->has_imported |= zd_member_is_true(answer, "imported");
        out->earliest = ZD_MIN(out->earliest, zd_member_long(answer, "earliest"));
        out->latest = ZD_MAX(out->latest, zd_member_long(answer, "latest"));
        out->emptied_changes += zd_member_unsigned(answer, "emptied_changes");
        if (zd_member_long(answer, "emptied_changes") > 0)
            out->emptied_column = (int)zd_member_long(answer, "emptied_column");
    }
    return answers != NULL;
}

static bool measure(measuring work, const zd_schema *rebuilt, zd_loss *out, zd_error *err)
{
    const zd_config *config = work.cluster->config;
    size_t bytes_max = work.exchanges ? ZD_MIN(config->memory_bytes / 64,
                                               zd_internal_topic_message_bytes_max(config) / 4)
                                      : config->memory_bytes / 8;
    zd_cursors unread = zd_source_offsets_list_safe(&work.cluster->ingestion, rebuilt->id);
    bool ok = zd_measure_loss((zd_loss_steps){&work, bytes_max, unread, survey, summarize, compare},
                              config, rebuilt, out, err);
    free(unread.items);
    return ok;
}

bool zd_cluster_measure_loss(void *context, const zd_schema *rebuilt, zd_loss *out, zd_error *err)
{
    zd_cluster *cluster = context;
    /* With the same key, a table that has all the shards keeps each change in its shard. */
    bool keys_stay =
        rebuilt->table->shards == 0 && zd_cluster_schema(cluster, rebuilt->table) != NULL;
    /* A shard can't compare the changes of a column list that is newer than the query. */
    zd_error failure = {0};
    for (uint64_t tried = UINT64_MAX;
         zd_cluster_drain(cluster, err) && zd_definitions_refresh(&cluster->definitions, err);) {
        if (tried == cluster->log.revision)
            return zd_fail(err, "%s", failure.text);
        tried = cluster->log.revision;
        if (measure((measuring){cluster, !keys_stay}, rebuilt, out, &failure))
            return true;
    }
    return false;
}
