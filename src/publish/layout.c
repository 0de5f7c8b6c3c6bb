/* Builds and parses the names of manifests and data files. */
#include "layout.h"

#include "zipperd/thread.h"

#include <inttypes.h>
#include <stdlib.h>

char *zd_manifest_folder(const char *output_dir)
{
    return zd_format("%s/_manifests/0", output_dir);
}

char *zd_manifest_path(const char *folder, uint64_t number)
{
    return zd_format("%s/%010" PRIu64 ".json", folder, number);
}

char *zd_stored_path(const char *table, zd_output output, const char *path)
{
    return zd_format("%s/_store/%s/%s", table, zd_output_names[output], path);
}

char *zd_new_file_path(const zd_shard_context *shard_context, const char *folder, uint64_t commit)
{
    return zd_format("%ss%d-%" PRIu64 "-%016" PRIx64 ".avro", folder,
                     shard_context ? shard_context->shard : 0, commit, zd_random());
}

uint64_t zd_commit_of_file(const char *path)
{
    const char *name = basename(path);
    size_t digits = *name == 's' ? strspn(name + 1, "0123456789") : 0;
    if (digits == 0 || name[1 + digits] != '-')
        return 0;
    char *end;
    uint64_t commit = strtoull(name + digits + 2, &end, 10);
    bool ours =
        *end == '-' && strspn(end + 1, "0123456789abcdef") == 16 && strcmp(end + 17, ".avro") == 0;
    return ours ? commit : 0;
}

bool zd_shard_context_owns_file(const zd_shard_context *shard_context, const char *path)
{
    if (shard_context == NULL)
        return true;
    long shard =
        zd_commit_of_file(path) > shard_context->base ? strtol(basename(path) + 1, NULL, 10) : 0;
    return shard_context->shard == (shard < shard_context->shards ? shard : 0);
}

/* Returns 0 if the name is not that of a manifest. */
static uint64_t number_of(const char *name)
{
    char *end;
    uint64_t number = strtoull(name, &end, 10);
    return strcmp(end, ".json") == 0 ? number : 0;
}

bool zd_manifest_range(const char *folder, uint64_t *oldest, uint64_t *newest, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    *oldest = *newest = 0;
    if (!zd_folder_entries(folder, &names, err))
        return false;
    ZD_EACH (name, names) {
        uint64_t number = number_of(*name);
        if (number == 0)
            continue;
        *oldest = *oldest ? ZD_MIN(*oldest, number) : number;
        *newest = ZD_MAX(*newest, number);
    }
    return true;
}

bool zd_manifest_prune(const char *folder, uint64_t number, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        ok = ok &&
             (number_of(*name) == 0 || number_of(*name) >= number || zd_file_remove(path, err));
    }
    return ok;
}
