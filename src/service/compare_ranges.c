/* One shard's part of `compare`. Each range is {from, until, rows or raw_rows}, where an empty key
 * is no bound. Its answer has a count for each verdict, "examples", "columns" and "corrections". So
 * that an answer is small and comes soon, the shard may stop early, and then names the "next" key.
 */
#include "zipperd/service/compare.h"

#include "zipperd/base/clock.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

enum { keys_per_answer = 1 << 18, value_bytes_shown = 200 };

typedef struct {
    const zd_schema *schema;
    zd_view *view; /* NULL if there is no state */
    zd_changes events;
    int64_t at;
    size_t correction_bytes; /* the most in one answer, or 0 if none are wanted */
    const json_t *ranges;
    json_t **answers;
} request;

typedef struct {
    const request *whole;
    const zd_table *table;
    zd_fold *fold;
    zd_comparison comparison;
    zd_scan rows;
    zd_dump_row row; /* the next one; its key's data is NULL after the last */

    uint64_t keys, counts[ZD_VERDICTS];
    json_t *answer, *examples;
    zd_buf corrections, text;
    bool has_stopped;
} range;

static json_t *value_to_json(range *work, size_t column, const zd_slice *cells, size_t bytes_max)
{
    zd_type type = work->table->columns.items[column].type;
    if (!zd_cell_has_value(cells[column]))
        return json_null();
    if (type.kind == ZD_INT || type.kind == ZD_LONG)
        return json_integer(zd_cell_long(cells[column]));
    if (type.kind == ZD_BOOLEAN)
        return json_boolean(zd_cell_boolean(cells[column]));
    work->text.len = 0;
    zd_cell_print(&work->text, cells[column], type, work->table->zone);
    if (work->text.len > bytes_max) {
        work->text.len = zd_clip(zd_buf_slice(&work->text), bytes_max).len;
        zd_put(&work->text, zd_slice_of("..."));
    }
    json_t *text = json_stringn(zd_buf_slice(&work->text).data, work->text.len);
    return text ? text : zd_document_text(zd_buf_text(&work->text));
}

static json_t *describe_difference(range *work, zd_slice key)
{
    const zd_comparison *found = &work->comparison;
    const zd_column *columns = work->table->columns.items;
    json_t *values = json_object(), *differing = json_object();
    ZD_EACH (column, work->table->key)
        json_object_set_new(values, columns[*column].name,
                            value_to_json(work, (size_t)*column,
                                          found->in_dump ? found->in_dump : found->in_table,
                                          SIZE_MAX));
    for (size_t i = 0; i < work->table->columns.count; i++)
        if (found->differs[i])
            json_object_set_new(
                differing, columns[i].name,
                json_pack("{so so}", "table",
                          value_to_json(work, i, found->in_table, value_bytes_shown), "dump",
                          value_to_json(work, i, found->in_dump, value_bytes_shown)));
    work->text.len = 0;
    zd_put_hex(&work->text, key);
    json_t *example = json_pack("{ss so}", "order", zd_buf_text(&work->text), "key", values);
    if (json_object_size(differing) > 0)
        json_object_set(example, "columns", differing);
    json_decref(differing);
    return example;
}

static bool is_full(const range *work)
{
    size_t bytes_max = work->whole->correction_bytes;
    return work->keys == keys_per_answer || (bytes_max > 0 && work->corrections.len >= bytes_max);
}

/* It also returns false if it has stopped, which is no failure. */
static bool compare_key(range *work, zd_slice key, const zd_history *history,
                        const zd_dump_row *row, zd_error *err)
{
    if (is_full(work)) {
        json_object_set_new(work->answer, "next", zd_bytes_to_json(key));
        work->has_stopped = true;
        return false;
    }
    if (!zd_fold_compare(work->fold, history, row, &work->comparison, err))
        return false;
    zd_verdict verdict = work->comparison.verdict;
    work->keys++;
    work->counts[verdict]++;
    if ((int)verdict >= ZD_DIFFERENCES)
        return true;
    if (work->counts[verdict] <= ZD_EXAMPLES_MAX)
        json_array_append_new(json_array_get(work->examples, verdict),
                              describe_difference(work, key));
    if (work->whole->correction_bytes > 0 && verdict != ZD_KEY_DUPLICATE) {
        work->text.len = 0;
        zd_correction_put(&work->text, key, &work->comparison.correction);
        zd_put_sized(&work->corrections, zd_buf_slice(&work->text));
    }
    return true;
}

static void next_row(range *work)
{
    work->row = zd_scan_done(&work->rows) ? (zd_dump_row){0} : zd_dump_row_take(&work->rows);
}

/* An empty key is above all. */
static bool has_row_below(const range *work, zd_slice key)
{
    return work->row.key.data != NULL && (key.len == 0 || zd_slice_compare(work->row.key, key) < 0);
}

static bool compare_rows_below(range *work, zd_slice key, zd_error *err)
{
    for (; has_row_below(work, key); next_row(work))
        if (!compare_key(work, work->row.key, &(zd_history){0}, &work->row, err))
            return false;
    return true;
}

static bool compare_stored_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    range *work = context;
    if (!compare_rows_below(work, stored->key, err))
        return false;
    bool is_in_dump = work->row.key.data != NULL && zd_slice_equal(work->row.key, stored->key);
    if (!compare_key(work, stored->key, stored->history, is_in_dump ? &work->row : NULL, err))
        return false;
    if (is_in_dump)
        next_row(work);
    return true;
}

static bool merge(range *work, const json_t *asked, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf from = {0}, until = {0}, rows = {0};
    if (!zd_bytes_from_json(asked, "from", &from, err) ||
        !zd_bytes_from_json(asked, "until", &until, err) ||
        !zd_bytes_from_json(asked, "rows", &rows, err))
        return false;
    const json_t *raw = json_object_get(asked, "raw_rows");
    work->rows = zd_scan_of(raw ? (zd_slice){json_string_value(raw), json_string_length(raw)}
                                : zd_buf_slice(&rows));
    do
        next_row(work);
    while (from.len > 0 && has_row_below(work, zd_buf_slice(&from)));

    zd_walk walk = {work->whole->schema->id, ZD_ALL_KEYS,
                    zd_buf_slice(&from),     work,
                    compare_stored_key,      .end = zd_buf_slice(&until)};
    bool is_done = (work->whole->view == NULL || zd_view_walk(work->whole->view, &walk, err)) &&
                   compare_rows_below(work, zd_slice_of(""), err);
    return is_done || work->has_stopped;
}

static void complete_answer(const range *work)
{
    json_t *columns = json_object();
    for (size_t i = 0; work->keys > 0 && i < work->table->columns.count; i++)
        if (work->comparison.is_compared[i])
            json_object_set_new(columns, work->table->columns.items[i].name, json_true());
    for (int verdict = 0; verdict < ZD_VERDICTS; verdict++)
        json_object_set_new(work->answer, zd_verdict_names[verdict],
                            json_integer((json_int_t)work->counts[verdict]));
    json_object_set_new(work->answer, "examples", work->examples);
    json_object_set_new(work->answer, "columns", columns);
    json_object_set_new(work->answer, "corrections",
                        zd_bytes_to_json(zd_buf_slice(&work->corrections)));
}

static bool compare_range(void *context, size_t index, zd_error *err)
{
    const request *whole = context;
    range work = {whole,
                  whole->schema->table,
                  zd_fold_new(whole->schema, &whole->events),
                  {whole->at, .now = zd_now()},
                  .answer = whole->answers[index],
                  .examples = json_array()};
    for (int kind = 0; kind < ZD_DIFFERENCES; kind++)
        json_array_append_new(work.examples, json_array());
    bool ok = merge(&work, json_array_get(whole->ranges, index), err);
    complete_answer(&work);
    zd_buf_free(&work.text);
    zd_buf_free(&work.corrections);
    zd_comparison_free(&work.comparison);
    zd_fold_free(work.fold);
    return ok;
}

static bool check_table(const request *work, const zd_shard_call *call, zd_error *err)
{
    const char *name = call->table->name;
    int64_t horizon = zd_horizon_of(&work->events);
    if (work->schema->id != zd_member_long(call->arguments, "table_id"))
        return zd_fail(err, "\"%s\" has just been rebuilt; run this again", name);
    if (!zd_check_converted(work->schema, err))
        return false;
    return work->at >= horizon ||
           zd_fail(err, "the history of \"%s\" before %.19s UTC has expired; take a newer dump",
                   name, zd_wall_text(horizon).text);
}

typedef struct {
    const char *table;
    json_t *answer;
} watermark_query;

static void read_watermark(void *context, const zd_manifest *manifest)
{
    const watermark_query *query = context;
    const zd_table_listing *listing = zd_manifest_table(manifest, query->table);
    if (listing != NULL && listing->watermark != ZD_NO_WATERMARK)
        json_object_set_new(query->answer, "watermark", json_integer(listing->watermark));
}

static json_t *compare_ranges(const zd_shard_call *call, zd_error *err)
{
    const zd_engine_setup *setup = zd_engine_setup_of(call->engine);
    request work = {
        .schema = zd_catalog_schema(zd_engine_catalog(call->engine), call->table),
        .at = zd_member_long(call->arguments, "at"),
        .correction_bytes = (size_t)zd_member_long(call->arguments, "correction_bytes"),
        .ranges = json_array_get(json_object_get(call->arguments, "by_shard"),
                                 (size_t)setup->publisher.shard.index),
    };
    size_t count = json_array_size(work.ranges);
    ZD_SCOPED(zd_document_free) json_t *answer = json_pack("{s[]}", "ranges");
    work.answers = zd_alloc(count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        json_array_append_new(json_object_get(answer, "ranges"), work.answers[i] = json_object());
    zd_commit_log_view(setup->publisher.log, read_watermark,
                       &(watermark_query){call->table->name, answer});

    if (setup->store != NULL)
        work.view = zd_engine_view_table(call->engine, call->table, &work.schema);
    bool ok = (work.view == NULL ||
               zd_view_table_events(work.view, work.schema->id, &work.events, err)) &&
              check_table(&work, call, err) &&
              (count == 0 || zd_run_parallel(count, zd_flush_threads(setup->publisher.config),
                                             compare_range, &work, err));
    zd_view_free(work.view);
    free(work.events.items);
    free(work.answers);
    return ok ? json_incref(answer) : NULL;
}

const zd_shard_command zd_compare_ranges = {"compare_ranges", compare_ranges,
                                            .memory.sixteenths = 2};
