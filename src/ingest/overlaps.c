/* Finds the imported versions that overlap, and makes dead letters of them. The fold leaves them
 * out in any case, but a corrected export would overlap them too if they stayed. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/ingest/import.h"
#include "zipperd/json/json.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

enum { examples_max = 20, keys_per_report = 1024 };
static const size_t write_bytes = ZD_MIB;
static const zd_import_bounds letter_bounds = {"zipper_start_time", "zipper_end_time", false};

typedef struct {
    const zd_sink *sink;
    const zd_schema *schema;
    uint64_t source;
    zd_console *console;
    zd_progress progress;
    zd_overlap_report *report;
    zd_fold *fold;
    zd_writes *writes;
    uint64_t keys;
    zd_buf description;
    zd_arena
        messages; /* kept until the write, since that tells messages apart by their addresses */

    zd_slice key;
    bool key_is_reported;
} search;

static void print_member(zd_buf *out, const char *name, zd_slice cell, zd_type type,
                         const zd_zone *zone)
{
    zd_put_byte(out, out->len == 0 ? '{' : ',');
    zd_json_print_string(out, zd_slice_of(name));
    zd_put_byte(out, ':');
    if (!zd_cell_has_value(cell)) {
        zd_put(out, zd_slice_of("null"));
        return;
    }
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_cell_print(&text, cell, type, zone);
    zd_json_print_string(out, zd_buf_slice(&text));
}

static void print_bound(zd_buf *out, const char *name, const int64_t *instant, const zd_zone *zone)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
    if (instant != NULL)
        zd_cell_put_long(&cell, *instant);
    else
        zd_put_byte(&cell, ZD_CELL_NULL);
    print_member(out, name, zd_buf_slice(&cell), (zd_type){.kind = ZD_TIMESTAMP}, zone);
}

/* It has nothing of the file or the line, so that another import of the row adds no dead letter. */
static void print_row(zd_buf *out, const zd_table *table, const zd_version *version)
{
    zd_scan cells = zd_scan_of(version->row);
    ZD_EACH (column, table->columns)
        print_member(out, column->name, zd_cell_take(&cells, column->type.kind), column->type,
                     table->zone);
    print_bound(out, letter_bounds.start, &version->start, table->zone);
    print_bound(out, letter_bounds.end, version->open ? NULL : &version->end, table->zone);
    zd_put_byte(out, '}');
}

static void print_range(zd_buf *out, const zd_version *version, const zd_zone *zone)
{
    zd_buf_printf(out, "[%s, %s)", zd_wall_text(zd_zone_wall(zone, version->start)).text,
                  version->open ? "open" : zd_wall_text(zd_zone_wall(zone, version->end)).text);
}

static void add_dead_letter(search *work, const zd_overlap *overlap, const char *reason)
{
    const zd_table *table = work->schema->table;
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    print_row(&row, table, &overlap->version);
    zd_slice message = {zd_arena_copy(&work->messages, row.data, row.len), row.len};
    ZD_SCOPED(zd_text_free)
    char *advice = zd_format("%s; correct the export, and import it again", reason);
    /* Its values are masked already, so it must not be decoded as an imported row is. */
    zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_ADD,
                          &(zd_dead_letter){.table = table->name,
                                            .message = message,
                                            .size = row.len,
                                            .cause = ZD_CAUSE_OVERLAP,
                                            .reason = advice,
                                            .where = "import",
                                            .origin = overlap->copies.items->origin,
                                            .topic = "",
                                            .reader = table->name,
                                            .unusable = true,
                                            .import = zd_buf_slice(&work->description)});
}

static bool withdraw(void *context, const zd_overlap *overlap, zd_error *err)
{
    (void)err;
    search *work = context;
    const zd_table *table = work->schema->table;
    ZD_SCOPED(zd_buf_free) zd_buf reason = {0};
    zd_buf_printf(&reason, "versions of the key ");
    zd_key_print(&reason, work->key, table);
    zd_buf_printf(&reason, " overlap: ");
    print_range(&reason, &overlap->version, table->zone);
    zd_buf_printf(&reason, " and ");
    print_range(&reason, &overlap->other, table->zone);
    add_dead_letter(work, overlap, zd_buf_text(&reason));

    ZD_EACH (copy, overlap->copies) {
        zd_change withdrawn = *copy;
        withdrawn.version.kind = ZD_WITHDRAWN;
        withdrawn.body = zd_slice_of("");
        zd_writes_add_change(work->writes, work->schema->id, work->key, &withdrawn);
    }
    work->report->rows++;
    if (!work->key_is_reported && ++work->report->keys <= examples_max)
        ZD_PUSH(work->report->examples, zd_format("%s", zd_buf_text(&reason)));
    work->key_is_reported = true;
    return true;
}

/* A day is an hour longer or shorter when the clocks change. */
static bool is_gap_of_inclusive_end(int64_t gap)
{
    return llabs(gap - ZD_DAY) <= ZD_HOUR || gap == ZD_SECOND || gap == ZD_MILLISECOND || gap == 1;
}

/* A walk gives the changes in the order of their log times. */
static void count_gaps(search *work, const zd_changes *changes)
{
    const zd_change *previous = NULL;
    bool is_long = false, has_gap = false, touches = false;
    ZD_EACH (change, *changes) {
        if (change->op != ZD_STORED_VERSION || change->origin.source != work->source)
            continue;
        if (previous != NULL && !previous->version.open && previous->log_time != change->log_time) {
            is_long = true;
            has_gap |= is_gap_of_inclusive_end(change->log_time - previous->version.end);
            touches |= change->log_time == previous->version.end;
        }
        previous = change;
    }
    work->report->long_chains += is_long;
    work->report->gapped_chains += has_gap && !touches;
}

static bool wait_for(search *work, bool (*step)(void *context, zd_error *err), zd_error *err)
{
    return zd_wait_for_sink(work->sink, step, work->console, "find the versions that overlap", err);
}

static bool write_out(search *work, zd_error *err)
{
    bool ok = wait_for(work, work->sink->wait_for_room, err) &&
              (zd_writes_size(work->writes) == 0 ||
               work->sink->write(work->sink->context, work->writes, false, err));
    zd_writes_clear(work->writes);
    zd_arena_reset(&work->messages);
    return ok;
}

/* The versions of one key go in one write, so that a crash does not leave one of a pair. */
static bool search_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    search *work = context;
    work->key = stored->key;
    work->key_is_reported = false;
    count_gaps(work, &stored->history->changes);
    if (!zd_fold_overlaps(work->fold, stored->history, withdraw, work, err))
        return false;
    if (++work->keys % keys_per_report != 0 && zd_writes_size(work->writes) < write_bytes)
        return true;
    zd_progress_show(&work->progress, work->keys, -1);
    return write_out(work, err);
}

/* The flush reports a damaged key. */
static bool skip_damaged_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    (void)context, (void)stored, (void)err;
    return true;
}

bool zd_withdraw_overlaps(zd_ingest *ingest, zd_engine *engine, const zd_table *table,
                          uint64_t source, zd_console *console, zd_overlap_report *report,
                          zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, false, err))
        return false;
    /* The view comes first, so that the schema knows the columns of all that is in it. */
    zd_view *view = zd_store_view(zd_engine_setup_of(engine)->store);
    const zd_schema *schema = zd_catalog_schema(zd_engine_catalog(engine), table);
    search work = {&ingest->sink,
                   schema,
                   source,
                   console,
                   zd_progress_start(console, "checking", "chains"),
                   report,
                   zd_view_new_fold(view, schema, err),
                   .writes = zd_writes_new()};
    zd_import_describe(&work.description, letter_bounds, NULL, 0);
    uint64_t rows_before = report->rows;
    zd_walk walk = {schema->id, ZD_ALL_KEYS, .context = &work, .take = search_key,
                    .take_damaged = skip_damaged_key};
    bool ok = work.fold != NULL && zd_view_walk(view, &walk, err) && write_out(&work, err) &&
              (report->rows == rows_before || wait_for(&work, ingest->sink.drain, err));
    zd_pipeline_count_rejected(ingest->pipeline, ZD_CAUSE_OVERLAP, report->rows - rows_before);
    zd_buf_free(&work.description);
    zd_arena_free(&work.messages);
    zd_writes_free(work.writes);
    zd_fold_free(work.fold);
    zd_view_free(view);
    zd_ingest_end_job(ingest, &(zd_job){0});
    return ok;
}
