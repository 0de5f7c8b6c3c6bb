/* Gathers a service's problems when a report is made. */
#include "parts.h"

static void add_saved(zd_service *service, zd_problems *problems)
{
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list list = {0};
    zd_error err;
    if (!zd_saved_problems_list(&service->saved_problems, &list, &err)) {
        zd_fail_within(&err, "the saved problems can't be read");
        zd_problems_add(problems, zd_flush_problem(&err));
    }
    ZD_EACH (saved, list) {
        const char *table = saved->problem.table;
        if (table == NULL || zd_config_table(service->config, table, &(zd_error){0}) != NULL)
            zd_problems_add(problems, saved->problem);
    }
}

zd_problem zd_flush_problem(const zd_error *failure)
{
    return (zd_problem){
        ZD_PROBLEM_FLUSH_FAILING, NULL, failure->text,
        "Fix the cause. The changes are kept, and the next flush that succeeds publishes them."};
}

/* The failure is also saved, but the state may be what failed. */
static void add_flush_failure(zd_service *service, zd_problems *problems)
{
    ZD_LOCK(&service->lock);
    if (service->flushes.failing)
        zd_problems_add(problems, zd_flush_problem(&service->flushes.failure));
}

void zd_service_report_problems(zd_service *service, json_t *report)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    add_saved(service, &problems);
    add_flush_failure(service, &problems);
    zd_report_add_problems(report, &problems);
}
