/* Names and lists the files in a table's metadata folder. */
#include "internal.h"

#include <inttypes.h>
#include <stdlib.h>

static const char hint_name[] = "version-hint.text";

static char *name_below(const char *folder, zd_ice_file file)
{
    if (file.kind == ZD_ICE_VERSION)
        return zd_format("%s/metadata/v%" PRIu64 ".metadata.json", folder, file.version);
    return zd_format("%s/metadata/%s-%" PRIu64 "-%" PRIu64 "-%016" PRIx64 ".avro", folder,
                     file.kind == ZD_ICE_LIST ? "list" : "manifest", file.version, file.commit,
                     file.checksum);
}

char *zd_ice_path(const zd_ice_table *table, zd_ice_file file)
{
    return name_below(table->root, file);
}

char *zd_ice_uri(const zd_ice_table *table, zd_ice_file file)
{
    return name_below(table->location, file);
}

char *zd_ice_hint_path(const zd_ice_table *table)
{
    return zd_format("%s/%s", table->folder, hint_name);
}

bool zd_ice_file_named(const char *path, zd_ice_file *out)
{
    const char *name = basename(path);
    *out = (zd_ice_file){.kind = *name == 'v'   ? ZD_ICE_VERSION
                                 : *name == 'l' ? ZD_ICE_LIST
                                                : ZD_ICE_MANIFEST};
    char *rest;
    out->version = strtoull(name + strcspn(name, "0123456789"), &rest, 10);
    if (*rest == '-')
        out->commit = strtoull(rest + 1, &rest, 10);
    if (*rest == '-')
        out->checksum = strtoull(rest + 1, &rest, 16);
    ZD_SCOPED(zd_text_free) char *ours = name_below("", *out);
    return strcmp(basename(ours), name) == 0;
}

static int compare_versions(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_ice_file *)a)->version, ((const zd_ice_file *)b)->version);
}

bool zd_ice_list_folder(zd_ice_table *table, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_list(table->storage, table->folder, &names, err))
        return false;
    table->files.count = 0;
    table->has_other_files = false;
    ZD_EACH (name, names) {
        zd_ice_file file;
        if (strchr(*name, '/') == NULL && zd_ice_file_named(*name, &file))
            ZD_PUSH(table->files, file);
        else
            table->has_other_files |= strcmp(*name, hint_name) != 0;
    }
    ZD_SORT(table->files, compare_versions);
    return true;
}

uint64_t zd_ice_last_listed_version(const zd_ice_table *table)
{
    for (size_t i = table->files.count; i-- > 0;)
        if (table->files.items[i].kind == ZD_ICE_VERSION)
            return table->files.items[i].version;
    return 0;
}
