/* Gathers a service's problems when a report is made. */
#include "input_problems.h"

/* A list that is incomplete must not look as if all were well. */
static void add_read_failure(zd_error *failure, zd_problems *problems)
{
    zd_fail_within(failure, "the list of problems is incomplete");
    zd_problems_add(problems, zd_flush_problem(failure));
}

bool zd_saved_problem_applies(const zd_config *config, const zd_saved_problem *saved)
{
    if (saved->problem.table == NULL)
        return true;
    const zd_table *table = zd_config_table(config, saved->problem.table, &(zd_error){0});
    return table != NULL && !zd_field_problem_is_fixed(table, saved) &&
           !(saved->problem.code == ZD_PROBLEM_TRUNCATE_IGNORED && table->truncates_close);
}

static void add_saved(zd_service *service, zd_saved_problem_list *list, zd_problems *problems)
{
    zd_error err;
    if (!zd_saved_problems_list(&service->saved_problems, list, &err))
        add_read_failure(&err, problems);
    ZD_EACH (saved, *list)
        if (zd_saved_problem_applies(service->config, saved))
            zd_problems_add(problems, saved->problem);
}

zd_problem zd_flush_problem(const zd_error *failure)
{
    return (zd_problem){
        ZD_PROBLEM_FLUSH_FAILING, NULL, failure->text,
        "Fix the cause. The changes are kept, and the next flush that succeeds publishes them."};
}

/* A flush failure is also saved in the state. This adds it from memory, because the state itself
 * may have failed. */
static void add_flush_failure(zd_service *service, zd_problems *problems)
{
    ZD_LOCK(&service->lock);
    if (service->flushes.failing)
        zd_problems_add(problems, zd_flush_problem(&service->flushes.failure));
}

static void add_dead_letters(const zd_config *config, zd_store *store, zd_problems *problems)
{
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts counts = {0};
    zd_view *view = zd_store_view(store);
    zd_error err;
    if (!zd_view_count_dead_letters(view, &counts, &err))
        add_read_failure(&err, problems);
    zd_view_free(view);
    zd_find_dead_letters(config, &counts, problems);
}

typedef struct {
    const zd_config *config;
    const zd_saved_problem_list *saved;
    zd_problems *problems;
} manifest_search;

static void add_published(void *context, const zd_manifest *manifest)
{
    const manifest_search *search = context;
    zd_add_damage_problems(search->config, manifest, search->problems);
    zd_find_key_problems(search->config, manifest, search->saved, search->problems);
    zd_add_stuck_watermarks(search->problems, search->config, manifest);
}

static void add_stored(zd_service *service, zd_problems *problems)
{
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    add_saved(service, &saved, problems);
    /* A shard has only a part of each table. The cluster's report adds the parts up. */
    if (service->config->shard_context != NULL)
        return;
    add_dead_letters(service->config, service->outlet.store, problems);
    zd_publisher_view(zd_shard_publisher(service->shard), add_published,
                      &(manifest_search){service->config, &saved, problems});
}

void zd_report_cluster_problems(json_t *report, zd_service *service, const zd_manifest *manifest,
                                const zd_dead_letter_counts *letters)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    add_saved(service, &saved, &problems);
    zd_add_damage_problems(service->config, manifest, &problems);
    zd_find_dead_letters(service->config, letters, &problems);
    zd_find_key_problems(service->config, manifest, &saved, &problems);
    zd_add_stuck_watermarks(&problems, service->config, manifest);
    zd_report_add_problems(report, &problems);
}

void zd_service_report_problems(zd_service *service, json_t *report)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    if (service->outlet.store != NULL)
        add_stored(service, &problems);
    add_flush_failure(service, &problems);
    zd_shard_add_backup_problems(service->shard, &problems);
    zd_report_add_problems(report, &problems);
}
