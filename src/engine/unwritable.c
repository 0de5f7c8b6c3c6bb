/* What users are told about the tables whose files can't be written. Their problems are saved, so
 * that `status` has the cause when no service runs. */
#include "internal.h"

zd_problem zd_flush_problem(const zd_error *failure)
{
    return (zd_problem){
        ZD_PROBLEM_FLUSH_FAILING, NULL, failure->text,
        "Fix the cause. The changes are kept, and the next flush that succeeds publishes them."};
}

void zd_retry_unwritable(zd_engine *engine)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(engine->catalog);
    size_t count = ZD_MAX(tables.count, zd_commit_log_newest(engine->log)->tables.count);
    zd_table_faults_reset(zd_commit_log_faults(engine->log),
                          engine->setup.isolates_tables ? count : 0);
}

void zd_save_unwritable(zd_engine *engine)
{
    const zd_table_faults *faults = zd_commit_log_faults(engine->log);
    ZD_EACH (fault, faults->list) {
        zd_problem problem = zd_flush_problem(&fault->cause);
        problem.table = fault->table;
        zd_error err;
        if (!faults->is_total && !zd_problem_save(engine->documents, problem, "", &err))
            zd_log(ZD_WARNING, "cannot save the result of the flush: %s", err.text);
        engine->has_cleared_unwritable = false;
    }
}

void zd_clear_writable(zd_engine *engine)
{
    if (engine->has_cleared_unwritable)
        return;
    zd_table_faults *faults = zd_commit_log_faults(engine->log);
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    zd_error err;
    bool ok = zd_saved_problems_list(engine->documents, &saved, &err);
    ZD_EACH (each, saved) {
        const zd_problem *problem = &each->problem;
        if (ok && problem->code == ZD_PROBLEM_FLUSH_FAILING && problem->table != NULL &&
            !zd_table_faults_have(faults, problem->table))
            ok = zd_problem_clear(engine->documents, problem->code, problem->table, "", &err);
    }
    if (!ok)
        zd_log(ZD_WARNING, "cannot save the result of the flush: %s", err.text);
    engine->has_cleared_unwritable = ok && faults->list.count == 0;
}

bool zd_check_written(zd_engine *engine, const zd_table *only, zd_error *err)
{
    const zd_table_faults *faults = zd_commit_log_faults(engine->log);
    ZD_EACH (fault, faults->list) {
        if (only != NULL && strcmp(fault->table, only->name) != 0)
            continue;
        size_t others = faults->list.count - 1;
        ZD_SCOPED(zd_buf_free) zd_buf more = {0};
        if (others > 0)
            zd_buf_printf(&more, "`zipperd status` lists %s; ",
                          zd_count_of(others, "more table").text);
        return zd_fail_as(err, ZD_ERROR_IO,
                          "table \"%s\" is not updated (%.700s); %severything else is published. "
                          "Fix the cause, and the next flush publishes the rest",
                          fault->table, fault->cause.text, zd_buf_text(&more));
    }
    return true;
}
