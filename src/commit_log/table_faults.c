/* Tells the failure of one table's files from that of the whole storage. */
#include "zipperd/commit_log/table_faults.h"

#include "zipperd/base/thread.h"

#include <stdlib.h>

void zd_table_faults_reset(zd_table_faults *faults, size_t tables)
{
    ZD_LOCK(&faults->lock);
    ZD_EACH (fault, faults->list)
        free(fault->table);
    free(faults->list.items);
    faults->list = (__typeof__(faults->list)){0};
    faults->is_total = false;
    faults->tables = tables;
}

static bool is_listed(const zd_table_faults *faults, const char *table)
{
    ZD_EACH (fault, faults->list)
        if (strcmp(fault->table, table) == 0)
            return true;
    return false;
}

bool zd_table_faults_add(zd_table_faults *faults, const char *table, const zd_error *failure)
{
    if (faults == NULL || *table == '\0')
        return false;
    ZD_LOCK(&faults->lock);
    if (is_listed(faults, table))
        return true;
    zd_error like_the_failure;
    faults->is_total =
        faults->is_total || failure->kind == ZD_ERROR_FENCED ||
        faults->list.count + 1 >= faults->tables ||
        !zd_storage_check_writable(faults->storage, faults->probe_folder, &like_the_failure);
    if (!faults->is_total)
        ZD_PUSH(faults->list, (zd_table_fault){zd_format("%s", table), *failure});
    return !faults->is_total;
}

void zd_table_faults_skip(zd_table_faults *faults, const char *table)
{
    ZD_LOCK(&faults->lock);
    ZD_PUSH(faults->list, (zd_table_fault){.table = zd_format("%s", table)});
}

bool zd_table_faults_have(zd_table_faults *faults, const char *table)
{
    if (faults == NULL)
        return false;
    ZD_LOCK(&faults->lock);
    return is_listed(faults, table);
}

char *zd_table_of_path(const char *path)
{
    return zd_format("%.*s", *path == '_' ? 0 : (int)strcspn(path, "/"), path);
}
