/* Opens and closes an engine, applies writes, and verifies and repairs what it has stored. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static bool recover(zd_engine *engine, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    zd_retry_unwritable(engine);
    return zd_store_start_counting_dead_letters(engine->store, err) &&
           zd_engine_open_masks(engine, err) && zd_engine_read_horizons(engine, err) &&
           (engine->setup.resumes || zd_finalize_commit(engine, err)) &&
           zd_engine_open_erasures(engine, err) &&
           zd_watermarks_forget_future(engine->watermarks, err);
}

/* A backup may be older than a mask, so its catalog can't tell that the config has lost one. */
static bool check_restored_masks(const zd_engine *engine, zd_error *err)
{
    return !engine->pairing.restored || engine->setup.rebuilding != NULL ||
           zd_check_published_masks(engine->config, zd_commit_log_newest(engine->log), err);
}

zd_engine *zd_engine_open(const zd_engine_setup *setup, zd_error *err)
{
    const zd_config *config = setup->publisher.config;
    zd_engine *engine = zd_alloc(1, sizeof *engine);
    *engine = (zd_engine){
        .setup = *setup,
        .config = config,
        .store = setup->store,
        .log = setup->publisher.log,
        .documents = setup->store ? zd_store_documents(setup->store) : zd_documents_in_memory(),
        .has_new_marks = true,
        .flushing = PTHREAD_MUTEX_INITIALIZER,
        .backing_up = PTHREAD_MUTEX_INITIALIZER,
        .publishing = PTHREAD_MUTEX_INITIALIZER,
        .pairing = setup->pairing,
        .takes_over_output = setup->takes_over_output,
        .changing_tables = PTHREAD_MUTEX_INITIALIZER,
        .admitting = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wakes_maintenance = PTHREAD_COND_INITIALIZER,
        .backup_status = zd_backup_status_read(setup->backup_status),
    };
    engine->views = zd_views_new(&engine->setup.publisher, setup->follower);
    if (check_restored_masks(engine, err) && zd_engine_open_tables(engine, err)) {
        engine->watermarks = zd_watermarks_new(config, engine->catalog, engine->store, engine->log);
        if (!setup->writer || recover(engine, err))
            return engine;
    }
    zd_engine_close(engine);
    return NULL;
}

void zd_engine_close(zd_engine *engine)
{
    if (engine == NULL)
        return;
    zd_engine_stop(engine);
    zd_watermarks_free(engine->watermarks);
    if (engine->setup.catalog == NULL)
        zd_catalog_free(engine->catalog);
    zd_documents_free(engine->documents);
    zd_views_free(engine->views);
    free(engine->damage.items);
    free(engine->horizons.items);
    zd_suppression_free(&engine->suppression);
    zd_problems_free(&engine->erasure_problems);
    free(engine);
}

const zd_engine_setup *zd_engine_setup_of(const zd_engine *engine)
{
    return &engine->setup;
}

zd_catalog *zd_engine_catalog(const zd_engine *engine)
{
    return engine->catalog;
}

zd_documents *zd_engine_documents(const zd_engine *engine)
{
    return engine->documents;
}

zd_watermarks *zd_engine_watermarks(const zd_engine *engine)
{
    return engine->watermarks;
}

bool zd_engine_check_current(zd_engine *engine, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    return zd_commit_log_check_current(engine->log, err) &&
           zd_commit_log_check_settled(engine->log, err);
}

void zd_engine_note_former_writer(zd_engine *engine)
{
    engine->has_met_former_writer = true;
}

zd_views *zd_engine_views(const zd_engine *engine)
{
    return engine->views;
}

bool zd_engine_apply(zd_engine *engine, zd_writes *writes, bool more_follows, zd_error *err)
{
    bool has_changes = zd_writes_have_changes(writes),
         has_events = zd_writes_have_table_events(writes);
    if (!zd_engine_save_discoveries(engine, err) ||
        !zd_engine_admit(engine, writes, more_follows, err))
        return false;
    if (has_events)
        engine->has_new_marks = true;
    ZD_LOCK(&engine->lock);
    if (has_changes && engine->untaken_since == 0)
        engine->untaken_since = zd_uptime();
    if (engine->unflushed_since == 0)
        engine->unflushed_since = engine->untaken_since;
    if (more_follows)
        engine->behind_until = zd_uptime() + ZD_SECOND;
    return true;
}

bool zd_engine_sync(zd_engine *engine, uint64_t *commit, int64_t *log_offset, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    const zd_recovery *recovery = &engine->setup.recovery;
    *commit = engine->pairing.adopted_commit;
    *log_offset = zd_commit_log_newest(engine->log)->ingested.log_offset;
    return recovery->check_caught_up(recovery->context, err) && zd_finalize_commit(engine, err) &&
           zd_store_sync(engine->store, err);
}

static bool verify_output(zd_engine *engine, zd_console *console, zd_findings *out, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    return zd_views_verify(engine->views, console, out, err);
}

bool zd_engine_verify(zd_engine *engine, zd_console *console, zd_findings *out, zd_error *err)
{
    return verify_output(engine, console, out, err) &&
           zd_engine_verify_backup(engine, console, out, err);
}

static bool repair_output(zd_engine *engine, const zd_findings *findings, zd_console *console,
                          zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    return zd_views_repair(engine->views, findings, err) &&
           zd_engine_publish(engine, findings, console, err) &&
           zd_check_published(engine, NULL, err);
}

bool zd_engine_repair(zd_engine *engine, const zd_findings *findings, zd_console *console,
                      zd_error *err)
{
    return repair_output(engine, findings, console, err) &&
           (!zd_backup_is_failing(engine) || zd_engine_back_up(engine, err));
}
