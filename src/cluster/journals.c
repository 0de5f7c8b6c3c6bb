#include "journals.h"

#include "migration.h"

#include <inttypes.h>
#include <stdlib.h>

static const char extension[] = ".journal";

static char *name_start(uint64_t commit, uint64_t token)
{
    return zd_format("%010" PRIu64 "-%016" PRIx64 "-", commit, token);
}

char *zd_next_journal_path(const zd_shard_claim *claim, uint64_t token)
{
    const zd_manifest *newest = zd_commit_log_newest(claim->log);
    ZD_SCOPED(zd_text_free) char *start = name_start(newest->number + 1, token);
    return zd_format("%s/%s%016" PRIx64 "%s", claim->folder, start, newest->token, extension);
}

/* Returns NULL if no name starts that way. */
static const char *find_name(const zd_names *names, const char *start)
{
    size_t at = ZD_LOWER_BOUND(i, names->count, strcmp(names->items[i], start) < 0);
    return at < names->count && zd_slice_starts(zd_slice_of(names->items[at]), zd_slice_of(start))
               ? names->items[at]
               : NULL;
}

bool zd_list_journals(const zd_shard_claim *claim, uint64_t after, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_entries(claim->output, claim->folder, &names, err))
        return false;
    const zd_manifest *newest = zd_commit_log_newest(claim->log);
    uint64_t commit = newest->number, token = newest->token;
    for (; commit > after; commit--) {
        ZD_SCOPED(zd_text_free)
        char *start = name_start(commit, token), *released = zd_released_journal_name(commit);
        const char *name = find_name(&names, start);
        if (name != NULL)
            token = strtoull(name + strlen(start), NULL, 16);
        else if ((name = find_name(&names, released)) == NULL)
            break;
        ZD_PUSH(*out, zd_format("%s/%s", claim->folder, name));
    }
    zd_names_sort(out);
    return commit == after ||
           zd_fail_as(err, ZD_ERROR_NOT_FOUND, "%s lacks the journals after commit %" PRIu64,
                      claim->folder, after);
}

bool zd_remove_journals(const zd_shard_claim *claim, uint64_t last, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(claim->output, claim->folder, &names, err);
    ZD_EACH (name, names) {
        const char *ending = strrchr(*name, '.');
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", claim->folder, *name);
        if (ok && ending != NULL && strcmp(ending, extension) == 0 &&
            strtoull(*name, NULL, 10) <= last)
            ok = zd_storage_remove(claim->output, path, err);
    }
    return ok;
}
