/* `acknowledge` takes a problem off the list. */
#include "command.h"

#include "zipperd/base/text.h"
#include "zipperd/problems/problem.h"

static bool read_code(const zd_call *call, zd_problem_code *code, zd_error *err)
{
    const char *name = call->operands.items[0];
    int index = zd_name_index(zd_problem_names, name);
    if (index < 0)
        return zd_fail_usage(err, "there is no problem code \"%s\"; %s", name,
                             zd_name_hint(name, zd_problem_names).text);
    *code = (zd_problem_code)index;
    return zd_problem_can_be_acknowledged(*code) ||
           zd_fail_usage(err,
                         "%s can't be acknowledged; it ends when its cause is fixed, and "
                         "`zipperd status` says how",
                         name);
}

static bool check(const zd_call *call, zd_error *err)
{
    zd_problem_code code;
    const zd_table *table;
    return read_code(call, &code, err) && zd_call_table(call, &table, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    zd_problem_code code;
    const zd_table *table;
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    uint64_t ended;
    if (!read_code(call, &code, err) || !zd_call_table(call, &table, err) ||
        !zd_read_published(call->config, &manifest, err) ||
        !zd_service_acknowledge(call->service, &manifest, code, table, &ended, err))
        return false;
    zd_console_log(call->console, ZD_INFO, "acknowledged %s", zd_count_of(ended, "problem").text);
    return true;
}

const zd_command zd_acknowledge_command = {
    .name = "acknowledge",
    .synopsis = "-c FILE CODE [--table T]",
    .summary = "Take a problem that you have dealt with off the list",
    .help = "It changes no data. The problem is listed again if it happens again.\n"
            "CODE is messages_missed, key_not_unique, new_snapshot, new_field, missing_field,\n"
            "truncate_ignored, invalid_values or expired_changes.\n\n"
            "  --table T  Only that of this table\n\n"
            "Example:\n"
            "  zipperd acknowledge -c orders.conf new_field --table orders\n",
    .options = ZD_TAKES(TABLE),
    .operands_min = 1,
    .operands_max = 1,
    .needs = ZD_NEEDS_TO_WRITE,
    .check = check,
    .run = run,
};
