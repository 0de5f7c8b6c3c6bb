/* `flush` writes all applied changes to the files now. */
#include "command.h"

static bool has_retention(zd_service *service)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(service->state.catalog);
    ZD_EACH (table, tables)
        if ((*table)->keep_days > 0)
            return true;
    return false;
}

static bool run(const zd_call *call, zd_error *err)
{
    if (call->options[ZD_OPTION_FORCE] != NULL)
        zd_input_log_stop_waiting(call->service->state.input_log);
    return call->service->ops->flush(call->service, call->console, err) &&
           (!has_retention(call->service) ||
            zd_service_tell_shards(call->service, &zd_expire_history, NULL, call->console, err));
}

const zd_command zd_flush_command = {
    .name = "flush",
    .synopsis = "-c FILE [--force]",
    .summary = "Write all applied changes to the files now",
    .help =
        "It returns once the folders and any catalog are current.\n"
        "It also applies changed settings to the stored history, and removes what has expired under keep_days.\n\n"
        "  --force  Publish a restored state although it lacks history that the files have\n\n"
        "Example:\n"
        "  zipperd flush -c orders.conf\n",
    .options = ZD_TAKES(FORCE),
    .needs = ZD_NEEDS_TO_WRITE,
    .run = run,
};
