/* Compares the files on disk with the newest manifest. */
#include "commit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

typedef enum { valid, missing, damaged } condition;

void zd_findings_free(zd_findings *findings)
{
    ZD_EACH (finding, *findings) {
        free(finding->path);
        free(finding->lost);
    }
    free(findings->items);
    *findings = (zd_findings){0};
}

static bool examine(const char *path, const zd_data_file *file, condition *out, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    *out = missing;
    if (fd < 0)
        return errno == ENOENT || zd_fail_errno(err, "cannot open %s", path);

    XXH3_state_t *checksum = XXH3_createState();
    XXH3_64bits_reset(checksum);
    char bytes[64 * ZD_KIB];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
        XXH3_64bits_update(checksum, bytes, (size_t)got);
    /* A file that can't be read counts as damaged. */
    *out = got == 0 && XXH3_64bits_digest(checksum) == file->checksum ? valid : damaged;
    XXH3_freeState(checksum);
    return true;
}

static bool verify_file(const char *stored, const char *visible, zd_output output,
                        const zd_data_file *file, zd_findings *out, zd_error *err)
{
    condition kept, linked;
    if (!examine(stored, file, &kept, err))
        return false;
    if (zd_file_is_same(stored, visible))
        linked = kept;
    else if (!examine(visible, file, &linked, err))
        return false;

    condition found = linked != valid ? linked : kept;
    if (found != valid)
        ZD_PUSH(*out, (zd_finding){found == missing ? ZD_MISSING : ZD_DAMAGED, output,
                                   zd_format("%s", linked != valid ? visible : stored),
                                   .lost = kept != valid ? zd_format("%s", file->path) : NULL});
    return true;
}

static bool verify_output(const zd_config *config, const zd_table_listing *table, zd_output output,
                          zd_progress *progress, uint64_t *checked, zd_findings *out, zd_error *err)
{
    const char *output_dir = config->output_dir;
    const zd_output_listing *listing = &table->outputs[output];
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s/%s", output_dir, table->name, zd_output_names[output]);
    ZD_EACH (file, listing->files) {
        ZD_SCOPED(zd_text_free) char *below = zd_stored_path(table->name, output, file->path);
        ZD_SCOPED(zd_text_free) char *stored = zd_format("%s/%s", output_dir, below);
        ZD_SCOPED(zd_text_free) char *visible = zd_format("%s/%s", folder, file->path);
        if (!verify_file(stored, visible, output, file, out, err))
            return false;
        zd_progress_show(progress, ++*checked, -1);
    }

    ZD_SCOPED(zd_names_free) zd_names present = {0};
    if (!zd_folder_list(folder, &present, err))
        return false;
    ZD_EACH (path, present)
        if (zd_shard_context_owns_file(config->shard_context, *path) &&
            !zd_is_listed(listing, *path))
            ZD_PUSH(*out,
                    (zd_finding){ZD_FOREIGN, output, .path = zd_format("%s/%s", folder, *path)});
    return true;
}

bool zd_verify_metadata(const zd_config *config, const zd_manifest *manifest, zd_findings *out,
                        zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!zd_iceberg_verify(config, manifest, table, output, &faulty, err))
                return false;
    ZD_EACH (path, faulty)
        ZD_PUSH(*out, (zd_finding){zd_file_exists(*path) ? ZD_DAMAGED : ZD_MISSING,
                                   .path = zd_format("%s", *path), .is_metadata = true});
    return true;
}

bool zd_publisher_verify(zd_publisher *publisher, zd_console *console, zd_findings *out,
                         zd_error *err)
{
    zd_progress progress = zd_progress_start(console, "verifying", "files");
    uint64_t checked = 0;
    ZD_EACH (table, publisher->manifest.tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!verify_output(publisher->config, table, output, &progress, &checked, out, err))
                return false;
    /* No one shard's manifest says what a cluster's Iceberg tables should hold. */
    return publisher->config->shard_context != NULL ||
           zd_verify_metadata(publisher->config, &publisher->manifest, out, err);
}

static bool find_lost(const zd_table_update *table_update, zd_output output, zd_findings *out,
                      zd_error *err)
{
    ZD_EACH (file, zd_table_update_listing(table_update)->outputs[output].files) {
        ZD_SCOPED(zd_text_free)
        char *path = zd_format("%s%s", table_update->shapes[output].store, file->path);
        condition found;
        if (!examine(path, file, &found, err))
            return false;
        if (found != valid)
            ZD_PUSH(*out, (zd_finding){found == missing ? ZD_MISSING : ZD_DAMAGED, output,
                                       zd_format("%s", path), .lost = zd_format("%s", file->path)});
    }
    return true;
}

bool zd_commit_find_lost(const zd_commit *commit, zd_findings *out, zd_error *err)
{
    /* Snapshots are left out, since a flush does not read them and could not write them again. */
    ZD_EACH (table_update, commit->table_updates)
        for (int output = 0; (*table_update)->found_damage && output < ZD_SNAPSHOT; output++)
            if (!find_lost(*table_update, output, out, err))
                return false;
    return true;
}

bool zd_publisher_relink(zd_publisher *publisher, const zd_findings *findings, zd_error *err)
{
    zd_publisher_note_all_stale(publisher);
    ZD_EACH (finding, *findings)
        if (finding->kind == ZD_DAMAGED && finding->lost == NULL && !finding->is_metadata &&
            !finding->is_backup && !zd_file_remove(finding->path, err))
            return false;
    return true;
}
