/* Sends dead letters through the pipeline again, each with the origin that it first had. */
#include "internal.h"

#include <stdlib.h>

typedef struct {
    zd_ingest *ingest;
    zd_job job;
    zd_mappings tables;
    bool all_tables;
    zd_notation notation;
    zd_console *console;
    zd_progress progress;
    uint64_t letters, left_alone, overlaps;
    zd_error first_overlap;
} retrying;

/* Returns the mapping that the dead letter was meant for, which is the given one or, for a
 * database, one of its tables'. Returns NULL if there is none. */
static zd_mapping *addressee(zd_ingest *ingest, const zd_dead_letter *letter, zd_mapping *mapping)
{
    const zd_table *table = zd_mapping_schema(mapping)->table;
    const char *named = *letter->table ? letter->table : letter->reader;
    if (*named == '\0')
        return *letter->topic == '\0' || zd_table_reads_topic(table, letter->topic) ? mapping
                                                                                    : NULL;
    if (strcmp(named, table->name) == 0)
        return mapping;
    const zd_table *discovered =
        table->is_database ? zd_catalog_table(ingest->state->catalog, named, &(zd_error){0}) : NULL;
    return discovered && discovered->reader == table ? zd_ingest_mapping(ingest, discovered) : NULL;
}

static const zd_dead_letter *copy_dead_letter(zd_arena *arena, const zd_dead_letter *letter)
{
    zd_dead_letter *copy = zd_arena_alloc(arena, 1, sizeof *copy);
    *copy = (zd_dead_letter){
        .table = zd_arena_text(arena, letter->table),
        .row = letter->row,
        .message = {zd_arena_copy(arena, letter->message.data, letter->message.len),
                    letter->message.len},
        .size = letter->size,
        .reason = "",
        .where = zd_arena_text(arena, letter->where),
        .topic = zd_arena_text(arena, letter->topic),
        .reader = zd_arena_text(arena, letter->reader),
        .csv_row = letter->csv_row,
        .notation = letter->notation,
    };
    return copy;
}

static bool retry_dead_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    retrying *work = context;
    if (work->console->interrupted(work->console))
        return zd_fail(err, "interrupted; the rest of the dead letters are still there");
    zd_progress_show(&work->progress, ++work->letters, -1);

    zd_arena *arena = zd_job_arena(&work->job);
    zd_feed *feed = zd_arena_alloc(arena, 1, sizeof *feed);
    feed->tables = zd_arena_alloc(arena, work->tables.count, sizeof(zd_mapping *));
    ZD_EACH (table, work->tables)
        if ((feed->tables[feed->table_count] = addressee(work->ingest, letter, *table)) != NULL)
            feed->table_count++;
    /* A dead letter that names no table may belong to other tables too, and a successful retry
     * would remove it for all of them. */
    if (feed->table_count == 0 ||
        (!work->all_tables && *letter->table == '\0' && *letter->reader == '\0')) {
        work->left_alone++;
        return true;
    }

    /* It would come back beside the rows that have corrected it. */
    if (letter->cause == ZD_CAUSE_OVERLAP) {
        if (work->overlaps++ == 0)
            zd_fail(&work->first_overlap, "%s: %s", letter->where, letter->reason);
        return true;
    }

    feed->retry = copy_dead_letter(arena, letter);
    feed->source = letter->origin.source;
    feed->reader = feed->retry->reader;
    if (letter->import.len > 0)
        feed->import = (zd_slice){zd_arena_copy(arena, letter->import.data, letter->import.len),
                                  letter->import.len};
    /* Only the start of an oversized message was kept, and a higher limit can't bring the rest
     * back. */
    bool unusable = letter->unusable || letter->size > letter->message.len;
    zd_entry entry = {
        .feed = feed,
        .kind = unusable          ? ZD_ENTRY_UNUSABLE
                : letter->csv_row ? ZD_ENTRY_CSV_ROW
                                  : ZD_ENTRY_MESSAGE,
        .offset = (int64_t)letter->origin.place,
        .value = letter->message,
        .key = letter->key,
        .header_ids = letter->header_ids,
        .size = letter->size,
        .fault = unusable ? letter->reason : NULL,
        .notation = zd_notation_with(letter->notation, work->notation),
    };
    return zd_job_add(&work->job, &entry, err);
}

bool zd_retry_dead_letters(zd_ingest *ingest, zd_store *store, const zd_load_options *options,
                           zd_console *console, zd_job_result *out, zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, false, err))
        return false;
    const zd_table *table = options->table;
    zd_input_log *input_log = ingest->state->input_log;
    retrying work = {
        .ingest = ingest,
        .job.pipeline = ingest->pipeline,
        .tables = zd_ingest_mappings(ingest, table),
        .all_tables =
            table == NULL || (ingest->config->tables.count == 1 && !zd_table_is_discovered(table)),
        .notation = options->notation,
        .console = console,
        .progress = zd_progress_start(console, "retrying", "dead letters"),
    };
    zd_view *view = zd_store_view(store);
    zd_input input = {.kind = ZD_INPUT_RETRY, .table = table ? table->name : NULL};
    bool ok = zd_input_log_begin(input_log, &input, err) &&
              zd_view_dead_letters(view, ZD_ALL_BUNDLES, retry_dead_letter, &work, err);
    ok = zd_job_finish(&work.job, err) && ok;

    ok = zd_input_log_end(input_log, &input, work.job.tally.changes > 0, ok, err);
    zd_view_free(view);
    free(work.tables.items);
    *out = zd_ingest_end_job(ingest, &work.job);
    if (out->rejected == 0)
        out->first_rejection = work.first_overlap;
    out->rejected += work.overlaps;
    out->letters = work.letters;
    out->left_alone = work.left_alone;
    return ok;
}
