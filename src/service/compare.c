/* Cuts the sorted dump into ranges of keys, and sends each shard its own rows of a few ranges at a
 * time. compare_ranges.c has the shards' side, and describes the messages. */
#include "zipperd/service/compare.h"

#include <stdlib.h>

/* A shard's threads share the ranges of one request. */
enum { ranges_per_request = 16 };
static const size_t range_bytes_max = 512 * ZD_KIB;

typedef struct {
    zd_service *service;
    const zd_compare_options *options;
    zd_console *console;
    zd_compare_result *result;
    size_t shards, range_bytes;

    zd_dump *dump;
    zd_dump_row row; /* the first that is in no range yet */
    zd_buf from;     /* of the next range */
    zd_buf *rows;    /* of the range that is being filled, by shard */
    json_t *by_shard;
    zd_progress progress;
} comparing;

void zd_compare_result_free(zd_compare_result *result)
{
    free(result->dump.files.items);
    for (int kind = 0; kind < ZD_DIFFERENCES; kind++)
        json_decref(result->examples[kind]);
    json_decref(result->compared_columns);
    zd_stream_free(&result->corrections.stream);
    zd_spool_free(&result->corrections.spool);
}

static bool add_range(comparing *work, zd_error *err)
{
    for (size_t bytes = 0; work->row.key.data != NULL && bytes < work->range_bytes;) {
        const zd_schema *schema = work->result->corrections.schema;
        int shard =
            zd_shard_of_key(work->row.key, schema->id, schema->table->shards, (int)work->shards);
        zd_dump_row_put(&work->rows[shard], &work->row);
        bytes += work->row.key.len + work->row.body.len;
        work->result->dump_keys++;
        if (!zd_dump_next(work->dump, &work->row, err))
            return false;
    }
    zd_slice until = work->row.key.data != NULL ? work->row.key : zd_slice_of("");
    for (size_t shard = 0; shard < work->shards; shard++) {
        json_t *range = json_pack("{so so}", "from", zd_bytes_to_json(zd_buf_slice(&work->from)),
                                  "until", zd_bytes_to_json(until));
        /* Base64 would take a seventh of the time, and only a request between machines needs it. */
        zd_slice rows = zd_buf_slice(&work->rows[shard]);
        if (work->service->engine != NULL)
            json_object_set_new(range, "raw_rows", json_stringn_nocheck(rows.data, rows.len));
        else
            json_object_set_new(range, "rows", zd_bytes_to_json(rows));
        json_array_append_new(json_array_get(work->by_shard, shard), range);
        work->rows[shard].len = 0;
    }
    zd_buf_set(&work->from, until);
    return true;
}

static void keep_if_lowest(json_t *examples, json_t *example)
{
    const char *order = zd_member_text(example, "order");
    size_t at = json_array_size(examples);
    while (at > 0 && strcmp(zd_member_text(json_array_get(examples, at - 1), "order"), order) > 0)
        at--;
    json_array_insert(examples, at, example);
    if (json_array_size(examples) > ZD_EXAMPLES_MAX)
        json_array_remove(examples, ZD_EXAMPLES_MAX);
}

static bool take_corrections(zd_corrections *corrections, const json_t *answer, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf records = {0};
    if (!zd_bytes_from_json(answer, "corrections", &records, err))
        return false;
    for (zd_scan scan = zd_scan_of(zd_buf_slice(&records)); !zd_scan_done(&scan);
         corrections->count++)
        if (!zd_stream_append(&corrections->stream, &corrections->spool, zd_take_sized(&scan), err))
            return false;
    return true;
}

static bool take_range(zd_compare_result *result, const json_t *answer, zd_error *err)
{
    for (int verdict = 0; verdict < ZD_VERDICTS; verdict++)
        result->keys[verdict] += zd_member_unsigned(answer, zd_verdict_names[verdict]);
    size_t index;
    json_t *example;
    for (size_t kind = 0; kind < ZD_DIFFERENCES; kind++)
        json_array_foreach (json_array_get(json_object_get(answer, "examples"), kind), index,
                            example)
            keep_if_lowest(result->examples[kind], example);
    json_object_update(result->compared_columns, json_object_get(answer, "columns"));
    return take_corrections(&result->corrections, answer, err);
}

/* Leaves in `ranges` what the shard has not finished. */
static bool take_answer(zd_compare_result *result, const json_t *answer, json_t *ranges,
                        zd_error *err)
{
    const json_t *watermark = json_object_get(answer, "watermark"),
                 *answers = json_object_get(answer, "ranges");
    result->watermark =
        ZD_MIN(result->watermark, watermark ? json_integer_value(watermark) : ZD_NO_WATERMARK);
    if (json_array_size(answers) != json_array_size(ranges))
        return zd_fail(err, "a shard's answer is damaged; run this again");
    for (size_t i = json_array_size(ranges); i-- > 0;) {
        json_t *next = json_object_get(json_array_get(answers, i), "next");
        if (!take_range(result, json_array_get(answers, i), err))
            return false;
        if (next != NULL)
            json_object_set(json_array_get(ranges, i), "from", next);
        else
            json_array_remove(ranges, i);
    }
    return true;
}

static bool ask_shards(comparing *work, zd_error *err)
{
    const zd_compare_options *options = work->options;
    zd_compare_result *result = work->result;
    ZD_SCOPED(zd_document_free)
    json_t *arguments = json_pack(
               "{sI sI sI sO}", "table_id", (json_int_t)result->corrections.schema->id, "at",
               (json_int_t)options->at, "correction_bytes",
               (json_int_t)(options->keeps_corrections ? work->range_bytes / work->shards + 1 : 0),
               "by_shard", work->by_shard),
           *answers =
               work->service->ops->on_shards(work->service, &zd_compare_ranges, options->load.table,
                                             arguments, work->console, err);
    if (answers == NULL)
        return false;
    if (json_array_size(answers) != work->shards)
        return zd_fail(err, "the cluster has not been started yet, so it has no table to compare");
    for (size_t shard = 0; shard < work->shards; shard++)
        if (!take_answer(result, json_array_get(answers, shard),
                         json_array_get(work->by_shard, shard), err))
            return false;

    uint64_t keys = 0;
    for (int verdict = 0; verdict < ZD_VERDICTS; verdict++)
        keys += result->keys[verdict];
    zd_progress_show(&work->progress, keys,
                     (double)result->dump_keys / (double)(result->dump.rows + 1));
    return !work->console->interrupted(work->console) || zd_fail(err, "interrupted");
}

static size_t count_open_ranges(const comparing *work)
{
    size_t most = 0;
    for (size_t shard = 0; shard < work->shards; shard++)
        most = ZD_MAX(most, json_array_size(json_array_get(work->by_shard, shard)));
    return most;
}

static bool compare_all(comparing *work, zd_error *err)
{
    if (!zd_dump_next(work->dump, &work->row, err) || !add_range(work, err))
        return false;
    for (;;) {
        while (work->row.key.data != NULL && count_open_ranges(work) < ranges_per_request)
            if (!add_range(work, err))
                return false;
        if (count_open_ranges(work) == 0)
            return true;
        if (!ask_shards(work, err))
            return false;
    }
}

bool zd_service_compare(zd_service *service, const zd_compare_options *options, zd_console *console,
                        zd_compare_result *out, zd_error *err)
{
    const zd_config *config = service->state.config;
    *out = (zd_compare_result){
        .compared_columns = json_object(),
        .watermark = INT64_MAX,
        .corrections = {zd_catalog_schema(service->state.catalog, options->load.table), options->at,
                        .spool = zd_spool_new(config->state_dir, config->memory_bytes / 64)}};
    for (int kind = 0; kind < ZD_DIFFERENCES; kind++)
        out->examples[kind] = json_array();
    comparing work = {
        service,
        options,
        console,
        out,
        .shards = (size_t)ZD_MAX(config->cluster.shards, 1),
        .range_bytes = ZD_MIN(config->memory_bytes / 64 / ranges_per_request, range_bytes_max),
        .dump = zd_dump_read(&service->state, &options->load, options->at, options->has_no_escapes,
                             console, &out->dump, err),
        .by_shard = json_array(),
    };
    work.progress = zd_progress_start(console, "comparing", "keys");
    work.rows = zd_alloc(work.shards, sizeof *work.rows);
    for (size_t shard = 0; shard < work.shards; shard++)
        json_array_append_new(work.by_shard, json_array());
    bool ok = work.dump != NULL && compare_all(&work, err);

    for (int kind = 0; kind < ZD_DIFFERENCES; kind++)
        for (size_t i = 0; i < json_array_size(out->examples[kind]); i++)
            json_object_del(json_array_get(out->examples[kind], i), "order");
    for (size_t shard = 0; shard < work.shards; shard++)
        zd_buf_free(&work.rows[shard]);
    free(work.rows);
    json_decref(work.by_shard);
    zd_buf_free(&work.from);
    zd_dump_free(work.dump);
    return ok;
}
