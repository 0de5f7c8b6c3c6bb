/* Builds and parses the names of manifests and data files. */
#include "zipperd/commit_log/layout.h"

#include "zipperd/base/document.h"
#include "zipperd/base/thread.h"

#include <ctype.h>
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

uint64_t zd_manifest_number(const char *name)
{
    char *end;
    uint64_t number = strtoull(name, &end, 10);
    return strcmp(end, ".json") == 0 ? number : 0;
}

char *zd_stored_path(const char *table, zd_output output, const char *path)
{
    return zd_format("%s/_store/%s/%s", table, zd_output_names[output], path);
}

char *zd_visible_folder(const char *output_dir, const char *table, zd_output output)
{
    return zd_format("%s/%s/%s", output_dir, table, zd_output_names[output]);
}

char *zd_output_uri(const char *output_dir, const char *path)
{
    /* Readers don't decode the URI, so nothing is escaped. */
    ZD_SCOPED(zd_document_free) json_t *folder = zd_document_text(output_dir);
    return zd_format("%s%s/%s", *output_dir == '/' ? "file://" : "", json_string_value(folder),
                     path);
}

enum { delete_file = ZD_FORMAT_PARQUET + 1 };
static const char *const endings[] = {[ZD_FORMAT_AVRO] = ".avro",
                                      [ZD_FORMAT_PARQUET] = ".parquet",
                                      [delete_file] = "-deletes.parquet",
                                      NULL};

static char *new_path(zd_shard shard, const char *folder, uint64_t commit, const char *ending)
{
    return zd_format("%ss%d-%" PRIu64 "-%016" PRIx64 "%s", folder, shard.index, commit, zd_random(),
                     ending);
}

char *zd_new_file_path(zd_shard shard, const char *folder, uint64_t commit, zd_file_format format)
{
    return new_path(shard, folder, commit, endings[format]);
}

char *zd_new_delete_file_path(zd_shard shard, const char *folder, uint64_t commit)
{
    return new_path(shard, folder, commit, endings[delete_file]);
}

uint64_t zd_commit_of_file(const char *path)
{
    const char *name = basename(path);
    size_t digits = *name == 's' ? strspn(name + 1, "0123456789") : 0;
    if (digits == 0 || name[1 + digits] != '-')
        return 0;
    char *end;
    uint64_t commit = strtoull(name + digits + 2, &end, 10);
    bool ours = *end == '-' && strspn(end + 1, "0123456789abcdef") == 16 &&
                zd_name_index(endings, end + 17) >= 0;
    return ours ? commit : 0;
}

bool zd_shard_owns_file(zd_shard shard, const char *path)
{
    long writer = zd_commit_of_file(path) > shard.base ? strtol(basename(path) + 1, NULL, 10) : 0;
    return shard.index == (writer < shard.count ? writer : 0);
}

bool zd_is_our_path(const char *path)
{
    for (const char *c = path; *c; c++)
        if (!isalnum((unsigned char)*c) && strchr("_-=./", *c) == NULL)
            return false;
    return *path != '\0' && strstr(path, "..") == NULL;
}
