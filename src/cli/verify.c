/* `verify` finds files that are missing, damaged or foreign, and can repair them. */
#include "command.h"

static bool print_findings(const zd_call *call, const zd_findings *findings, size_t *fixable,
                           zd_error *err)
{
    static const char *const words[] = {
        [ZD_MISSING] = "missing", [ZD_DAMAGED] = "damaged", [ZD_FOREIGN] = "foreign"};
    *fixable = 0;
    ZD_EACH (finding, *findings) {
        *fixable += finding->kind != ZD_FOREIGN;
        if (!zd_print(call->console, err, "%s %s\n", words[finding->kind], finding->path))
            return false;
    }
    return true;
}

static bool verify(const zd_call *call, zd_findings *out, zd_error *err)
{
    return call->service->ops->verify(call->service, call->console, out, err);
}

static bool repair(const zd_call *call, zd_findings *findings, zd_error *err)
{
    bool lost_snapshots = false;
    ZD_EACH (finding, *findings) {
        if (finding->kind != ZD_FOREIGN)
            zd_console_log(call->console, ZD_INFO, "repairing %s", finding->path);
        lost_snapshots |= finding->lost != NULL && finding->output == ZD_SNAPSHOT;
    }
    if (!call->service->ops->repair(call->service, findings, call->console, err))
        return false;
    if (lost_snapshots)
        zd_console_log(call->console, ZD_WARNING,
                       "run `zipperd snapshot` again for the days whose files were lost");
    zd_findings_free(findings);
    return verify(call, findings, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    size_t fixable;
    if (!verify(call, &findings, err) ||
        (call->options[ZD_OPTION_REPAIR] && !repair(call, &findings, err)) ||
        !print_findings(call, &findings, &fixable, err))
        return false;
    if (findings.count == 0)
        zd_console_log(call->console, ZD_INFO, "every file is intact");
    ZD_EACH (finding, findings)
        if (finding->is_backup)
            return zd_fail(err, "the newest backup can't be restored; `zipperd verify --repair` "
                                "makes a new one, and writes any other damaged file again");
    if (fixable > 0)
        return zd_fail(err,
                       "files are missing or damaged; `zipperd verify --repair` writes them again");
    return findings.count == 0 ||
           zd_fail(err, "queries would read the foreign files too; move them away");
}

const zd_command zd_verify_command = {
    .name = "verify",
    .synopsis = "-c FILE [--repair]",
    .summary = "Find files that are missing, damaged or foreign",
    .help =
        "It reads every current file, and names each that is not as it was committed. It also checks\n"
        "that the newest backup can be restored.\n\n"
        "  --repair  Write the missing and damaged ones again from the state, and make a new backup if\n"
        "            the last one failed or is damaged. Foreign files are left alone\n\n"
        "Example:\n"
        "  zipperd verify -c orders.conf --repair\n",
    .options = ZD_TAKES(REPAIR),
    .needs = ZD_NEEDS_TO_READ,
    .memory.sixteenths = 1,
    .run = run,
};
