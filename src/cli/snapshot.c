/* `snapshot` writes every row that was live at the end of a day. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

static bool read_operands(const zd_call *call, const zd_table **table, int32_t *day, zd_error *err)
{
    return zd_parse_day(call->operands.items[1], day, err) &&
           zd_call_find_keyed_table(call, call->operands.items[0], table, err);
}

static bool check(const zd_call *call, zd_error *err)
{
    const zd_table *table;
    int32_t day;
    return read_operands(call, &table, &day, err);
}

/* Call it before the snapshot, so that the checked watermark covers only changes that the snapshot
 * includes. */
static bool warn_unless_complete(const zd_call *call, const zd_table *table, int32_t day,
                                 zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    /* The damage may be in another table. If it is in this one, the snapshot itself fails. */
    if ((!call->service->ops->flush(call->service, call->console, err) &&
         err->kind != ZD_ERROR_CORRUPT) ||
        !zd_read_published(call->config, &manifest, err))
        return false;
    zd_error why;
    if (!zd_check_day_complete(&manifest, table, day, &why))
        zd_console_log(call->console, ZD_WARNING,
                       "%s. The snapshot may lack changes; run this again after `zipperd wait`",
                       why.text);
    return true;
}

static bool run(const zd_call *call, zd_error *err)
{
    const zd_table *table;
    int32_t day;
    uint64_t rows;
    if (!read_operands(call, &table, &day, err) || !warn_unless_complete(call, table, day, err) ||
        !call->service->ops->snapshot(call->service, table, day, call->console, &rows, err))
        return false;
    zd_console_log(call->console, ZD_INFO, "%s in %s/%s/%ssnapshot/pt=%s",
                   zd_count_of(rows, "row").text, call->config->output_dir, table->name,
                   table->flush.folders ? "" : "_store/", zd_day_text(day).text);
    return true;
}

const zd_command zd_snapshot_command = {
    .name = "snapshot",
    .synopsis = "-c FILE TABLE DAY",
    .summary = "Write every row that was live at the end of a day",
    .help = "The rows go to TABLE/snapshot/pt=DAY. Running it again replaces them.\n"
            "It warns if the day is not complete.\n\n"
            "Example:\n"
            "  zipperd snapshot -c orders.conf orders 2024-10-04\n",
    .operands_min = 2,
    .operands_max = 2,
    .needs = ZD_NEEDS_TO_WRITE,
    .memory.sixteenths = 1,
    .check = check,
    .run = run,
};
