/* Opens and closes ingestion, and begins and ends its jobs. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/config/masks.h"

#include <stdlib.h>

zd_ingest *zd_ingest_open(const zd_ingest_state *state, zd_sink sink, zd_error *err)
{
    const zd_config *config = state->config;
    zd_ingest *ingest = zd_alloc(1, sizeof *ingest);
    *ingest = (zd_ingest){
        .state = state,
        .config = config,
        .sink = sink,
        .started = zd_uptime(),
        .jobs = PTHREAD_RWLOCK_INITIALIZER,
        .live_control = PTHREAD_MUTEX_INITIALIZER,
        .reviewing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    ZD_EACH (table, config->tables) {
        const zd_schema *schema = zd_catalog_schema(state->catalog, table);
        zd_mapping *mapping = schema ? zd_new_mapping(state, schema, err) : NULL;
        if (schema != NULL && mapping == NULL) {
            zd_ingest_close(ingest);
            return NULL;
        }
        ZD_PUSH(ingest->mappings, mapping);
    }
    ZD_SCOPED(zd_names_free) zd_names warnings = {0};
    zd_config_mask_warnings(config, &warnings);
    ZD_EACH (warning, warnings)
        zd_log(ZD_WARNING, "%s", *warning);
    ingest->pipeline = zd_pipeline_new(config, &ingest->sink);
    return ingest;
}

void zd_ingest_close(zd_ingest *ingest)
{
    if (ingest == NULL)
        return;
    zd_pipeline_free(ingest->pipeline);
    ZD_EACH (mapping, ingest->mappings)
        zd_mapping_free(*mapping);
    free(ingest->mappings.items);
    free(ingest->saved_counts.items);
    free(ingest);
}

zd_ingest_stats zd_ingest_read_stats(zd_ingest *ingest)
{
    return zd_pipeline_read_stats(ingest->pipeline);
}

bool zd_ingest_review(zd_ingest *ingest, zd_console *console, zd_error *err)
{
    ZD_LOCK(&ingest->reviewing);
    return zd_review_fields(ingest, console, err) && zd_save_counted_problems(ingest, err);
}

/* A problem of the input names the database that reads it. */
static const zd_table *table_or_database(const zd_ingest_state *state, const char *name)
{
    ZD_EACH (table, state->config->tables)
        if (table->is_database && strcmp(table->name, name) == 0)
            return table;
    return zd_catalog_table(state->catalog, name, &(zd_error){0});
}

bool zd_saved_problem_applies(const zd_ingest_state *state, const zd_saved_problem *saved)
{
    const zd_config *config = state->config;
    if (config->catalog.uri == NULL && (saved->problem.code == ZD_PROBLEM_CATALOG_FAILING ||
                                        saved->problem.code == ZD_PROBLEM_CATALOG_CONFLICT))
        return false;
    if (saved->problem.table == NULL)
        return true;
    const zd_table *table = table_or_database(state, saved->problem.table);
    return table != NULL && !zd_field_problem_is_fixed(table, saved) &&
           !(saved->problem.code == ZD_PROBLEM_TRUNCATE_IGNORED && table->truncates_close);
}

zd_mapping *zd_ingest_mapping(zd_ingest *ingest, const zd_table *table)
{
    zd_mapping *mapping = ingest->mappings.items[table->reader->index];
    return zd_table_is_discovered(table)
               ? zd_mapping_of_discovered(mapping, zd_catalog_schema(ingest->state->catalog, table))
               : mapping;
}

zd_mappings zd_ingest_mappings(zd_ingest *ingest, const zd_table *table)
{
    zd_mappings chosen = {0};
    if (table != NULL)
        ZD_PUSH(chosen, zd_ingest_mapping(ingest, table));
    else
        ZD_EACH (mapping, ingest->mappings)
            ZD_PUSH(chosen, *mapping);
    return chosen;
}

bool zd_ingest_begin_job(zd_ingest *ingest, bool alone, zd_error *err)
{
    return (alone ? pthread_rwlock_trywrlock : pthread_rwlock_tryrdlock)(&ingest->jobs) == 0 ||
           zd_fail(err, "the service is busy with %s; run this again when that is done",
                   alone ? "a load, a backfill or a rebuild" : "a rebuild");
}

bool zd_wait_for_sink(const zd_sink *sink, bool (*step)(void *context, zd_error *err),
                      zd_console *console, const char *rest_of_work, zd_error *err)
{
    while (!console->interrupted(console)) {
        if (step(sink->context, err))
            return true;
        if (err->kind != ZD_ERROR_RETRY)
            return false;
    }
    return zd_fail(err, "interrupted; run this again to %s", rest_of_work);
}

zd_job_result zd_ingest_end_job(zd_ingest *ingest, const zd_job *job)
{
    pthread_rwlock_unlock(&ingest->jobs);
    const zd_tally *tally = &job->tally;
    return (zd_job_result){tally->messages,
                           tally->changes,
                           zd_sum(tally->skipped, ZD_SKIPS),
                           zd_sum(tally->rejected, ZD_CAUSES),
                           tally->values.replaced,
                           tally->skipped[ZD_SKIP_OTHER_TABLE],
                           .resolved = tally->resolved,
                           .imported = tally->imported,
                           .first_rejection = job->first_rejection};
}
