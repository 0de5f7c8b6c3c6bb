/* `backfill` replays topics into the existing tables. With --rebuild, it fills new tables that then
 * replace the old ones. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static zd_live *live_ingestion(zd_ingest *ingest)
{
    ZD_LOCK(&ingest->lock);
    return ingest->live;
}

typedef struct {
    zd_ingest *ingest;
    const zd_rebuilder *rebuilder;
    const zd_backfill_options *options;
    zd_console *console;
    zd_job *job;
    zd_mappings tables; /* the new tables */
} rebuild;

static bool start_tables(rebuild *work, zd_error *err)
{
    zd_ingest *ingest = work->ingest;
    const zd_table *only = work->options->load.table;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(ingest->state->catalog);
    if (tables.count == 0)
        return zd_fail(err, "no table is discovered yet, so there is none to rebuild");
    ZD_EACH (table, tables) {
        if (only != NULL && only->index != (*table)->index)
            continue;
        const zd_schema *schema =
            work->rebuilder->start_rebuild(work->rebuilder->context, *table, err);
        zd_mapping *mapping = schema ? zd_new_mapping(ingest->state, schema, err) : NULL;
        if (mapping == NULL)
            return false;
        ZD_PUSH(work->tables, mapping);
    }
    return true;
}

static bool check_nothing_lost(const rebuild *work, zd_error *err)
{
    ZD_EACH (mapping, work->tables) {
        const zd_schema *schema = zd_mapping_schema(*mapping);
        const zd_table *table = schema->table;
        zd_loss loss;
        if (!work->rebuilder->measure_loss(work->rebuilder->context, schema, &loss, err))
            return false;
        if (loss.changes > 0)
            return zd_fail(
                err,
                "the rebuilt \"%s\" would lack %s of the stored changes, logged from %s to %s, so nothing was switched. "
                "Name the files that hold them too, fix what was rejected, or give them up with --force, as recovered and condensed versions must be%s",
                table->name, zd_count(loss.changes).text,
                zd_wall_text(zd_zone_wall(table->zone, loss.earliest)).text,
                zd_wall_text(zd_zone_wall(table->zone, loss.latest)).text,
                loss.has_imported
                    ? ". Some are imported versions, which a rebuild can't read: add --force, and then run `zipperd import` again"
                    : "");
        if (loss.emptied_changes > 0)
            return zd_fail(
                err,
                "the rebuilt \"%s\" would lose stored values in %s, as in the column \"%s\", so nothing was switched. "
                "If its field was renamed, list both names in 'from'; otherwise check its 'path' and 'invalid', or give the values up with --force",
                table->name, zd_count_of(loss.emptied_changes, "change").text,
                table->columns.items[loss.emptied_column].name);
    }
    return true;
}

static bool end_tables(const rebuild *work, bool adopt, zd_error *err)
{
    ZD_LIST(const zd_schema *) schemas = {0};
    ZD_EACH (mapping, work->tables)
        ZD_PUSH(schemas, zd_mapping_schema(*mapping));
    bool ok = work->rebuilder->end_rebuild(work->rebuilder->context, schemas.items, schemas.count,
                                           adopt, err);
    free(schemas.items);
    return ok;
}

/* Leaves the mappings that are no longer needed in work->tables, to be freed. */
static bool switch_over(rebuild *work, zd_error *err)
{
    zd_ingest *ingest = work->ingest;
    ZD_LOCK(&ingest->reviewing);
    bool ok = end_tables(work, true, err);
    ZD_EACH (mapping, work->tables) {
        zd_mapping *rebuilt = *mapping;
        const zd_table *table = zd_mapping_schema(rebuilt)->table;
        if (zd_table_is_discovered(table))
            continue;
        *mapping = ingest->mappings.items[table->index];
        ingest->mappings.items[table->index] = rebuilt;
    }
    ZD_EACH (table, ingest->config->tables)
        if (table->is_database)
            zd_mapping_forget_tables(ingest->mappings.items[table->index]);
    return ok;
}

static bool rebuild_tables(rebuild *work, zd_replay_options replay, zd_error *err)
{
    zd_ingest *ingest = work->ingest;
    const zd_backfill_options *options = work->options;
    bool ok = start_tables(work, err) &&
              zd_load_files(ingest, work->job, work->tables, &options->load, work->console, err);
    bool replays =
        ok && (options->load.files.count == 0 || zd_replay_has_topics(work->tables, &replay));
    ok =
        ok && (!replays || zd_replay(ingest, work->job, work->tables, &replay, work->console, err));

    /* Live ingestion kept filling the old tables. Pause it, and let the new tables catch up. */
    zd_live *live = ok ? live_ingestion(ingest) : NULL;
    if (live != NULL) {
        zd_live_pause(live);
        replay.resumes = true;
        ok = !replays || zd_replay(ingest, work->job, work->tables, &replay, work->console, err);
    }
    ok = ok && (options->force || check_nothing_lost(work, err));
    if (ok)
        ok = switch_over(work, err);
    else
        end_tables(work, false, &(zd_error){0}); /* the next start deletes them too */
    if (live != NULL)
        zd_live_resume(live);

    ZD_EACH (mapping, work->tables)
        zd_mapping_free(*mapping);
    free(work->tables.items);
    return ok;
}

bool zd_backfill(zd_ingest *ingest, const zd_rebuilder *rebuilder,
                 const zd_backfill_options *options, zd_console *console, zd_job_result *out,
                 zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, options->rebuild, err))
        return false;

    zd_job job = {.pipeline = ingest->pipeline};
    /* While live ingestion runs, only it may move the saved offsets of the existing tables. */
    zd_replay_options replay = {options->from, options->to, options->topic,
                                options->rebuild || live_ingestion(ingest) == NULL, false};
    zd_input input = {.kind = options->rebuild ? ZD_INPUT_REBUILD : ZD_INPUT_BACKFILL,
                      .table = options->load.table ? options->load.table->name : NULL,
                      .topic = options->topic,
                      .from = options->from,
                      .to = options->to};
    bool ok = zd_input_log_begin(ingest->state->input_log, &input, err);
    if (ok && options->rebuild) {
        ok =
            rebuild_tables(&(rebuild){ingest, rebuilder, options, console, &job, {0}}, replay, err);
    } else if (ok) {
        zd_mappings tables = zd_ingest_mappings(ingest, options->load.table);
        ok = zd_replay(ingest, &job, tables, &replay, console, err);
        free(tables.items);
    }
    ok = zd_input_log_end(ingest->state->input_log, &input,
                          options->rebuild ? ok : job.tally.messages > 0, ok, err);
    *out = zd_ingest_end_job(ingest, &job);
    return ok;
}
