/* `backfill` replays topics into the existing tables. With --rebuild, it fills new tables that then
 * replace the old ones. */
#include "parts.h"

#include "zipperd/clock.h"

#include <stdlib.h>

static zd_live *live_ingestion(zd_service *service)
{
    ZD_LOCK(&service->lock);
    return service->live;
}

typedef struct {
    zd_service *service;
    const zd_backfill_options *options;
    zd_console *console;
    zd_job *job;
    zd_mappings tables; /* the new tables */
} rebuild;

static bool start_tables(rebuild *work, zd_error *err)
{
    zd_service *service = work->service;
    ZD_EACH (table, service->config->tables) {
        if (work->options->load.table != NULL && work->options->load.table != table)
            continue;
        const zd_schema *schema = zd_shard_start_rebuild(service->shard, table, err);
        zd_mapping *mapping = schema ? zd_service_new_mapping(service, schema, err) : NULL;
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
        if (!zd_shard_measure_loss(work->service->shard, schema, &loss, err))
            return false;
        if (loss.changes > 0)
            return zd_fail(
                err,
                "the rebuilt \"%s\" would lack %s of the stored changes, logged from %s to %s, so nothing was switched. "
                "Name the files that hold them too, fix what was rejected, or give them up with --force",
                table->name, zd_count(loss.changes).text,
                zd_wall_text(zd_zone_wall(table->zone, loss.earliest)).text,
                zd_wall_text(zd_zone_wall(table->zone, loss.latest)).text);
        if (loss.emptied_changes > 0)
            return zd_fail(
                err,
                "the rebuilt \"%s\" would lose stored values in %s, as in the column \"%s\", so nothing was switched. "
                "If its field was renamed, list both names in 'from'; otherwise check its 'path' and 'invalid', or give the values up with --force",
                table->name, zd_count_of(loss.emptied_changes, "change").text,
                loss.emptied_column->name);
    }
    return true;
}

/* Leaves the old mappings in work->tables, to be freed. */
static bool switch_over(rebuild *work, zd_error *err)
{
    zd_service *service = work->service;
    ZD_LOCK(&service->flushing);
    bool ok = true;
    ZD_EACH (mapping, work->tables) {
        zd_mapping *rebuilt = *mapping;
        const zd_schema *schema = zd_mapping_schema(rebuilt);
        zd_mapping **slot = &service->mappings.items[schema->table - service->config->tables.items];
        ok = zd_shard_end_rebuild(service->shard, schema, true, err) && ok;
        *mapping = *slot;
        *slot = rebuilt;
    }
    return ok;
}

static bool rebuild_tables(rebuild *work, zd_replay_options replay, zd_error *err)
{
    zd_service *service = work->service;
    const zd_backfill_options *options = work->options;
    bool ok = start_tables(work, err) &&
              zd_load_files(service, work->job, work->tables, &options->load, work->console, err);
    bool replays =
        ok && (options->load.files.count == 0 || zd_replay_has_topics(work->tables, &replay));
    ok = ok &&
         (!replays || zd_replay(service, work->job, work->tables, &replay, work->console, err));

    /* Live ingestion kept filling the old tables. Pause it, and let the new tables catch up. */
    zd_live *live = ok ? live_ingestion(service) : NULL;
    if (live != NULL) {
        zd_live_pause(live);
        replay.resumes = true;
        ok = !replays || zd_replay(service, work->job, work->tables, &replay, work->console, err);
    }
    ok = ok && (options->force || check_nothing_lost(work, err));
    if (ok) {
        ok = switch_over(work, err);
    } else {
        zd_error ignored; /* the next start deletes them too */
        ZD_EACH (mapping, work->tables)
            zd_shard_end_rebuild(service->shard, zd_mapping_schema(*mapping), false, &ignored);
    }
    if (live != NULL)
        zd_live_resume(live);

    ZD_EACH (mapping, work->tables)
        zd_mapping_free(*mapping);
    free(work->tables.items);
    return ok;
}

bool zd_backfill(zd_service *service, const zd_backfill_options *options, zd_console *console,
                 zd_error *err)
{
    if (!zd_service_begin_job(service, options->rebuild, err))
        return false;
    int64_t started = zd_uptime();
    zd_job job = {.pipeline = service->pipeline};
    /* While live ingestion runs, only it may move the saved offsets of the existing tables. */
    zd_replay_options replay = {options->from, options->to, options->topic,
                                options->rebuild || live_ingestion(service) == NULL, false};
    zd_input input = {.kind = options->rebuild ? ZD_INPUT_REBUILD : ZD_INPUT_BACKFILL,
                      .table = options->load.table,
                      .topic = options->topic,
                      .from = options->from,
                      .to = options->to};
    bool ok = zd_shard_begin_input(service->shard, &input, err);
    if (ok && options->rebuild) {
        ok = rebuild_tables(&(rebuild){service, options, console, &job, {0}}, replay, err);
    } else if (ok) {
        zd_mappings tables = zd_service_mappings(service, options->load.table);
        ok = zd_replay(service, &job, tables, &replay, console, err);
        free(tables.items);
    }
    ok = zd_shard_end_input(service->shard, &input, options->rebuild ? ok : job.tally.messages > 0,
                            ok, err);
    return zd_service_end_job(service, &job, ok, started, console, err);
}
