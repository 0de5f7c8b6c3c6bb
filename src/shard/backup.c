/* Making, verifying and restoring backups. A backup folder is marked with the pair that it belongs
 * to, so that one state never pushes out another's backups. */
#include "parts.h"

#include "zipperd/backup.h"

#include <inttypes.h>
#include <stdlib.h>

static char *pair_file_path(const zd_config *config)
{
    return zd_format("%s/pair", config->backup.dir);
}

/* Sets *pair to 0 if the folder has no "pair" file. */
static bool read_pair_file(const zd_config *config, uint64_t *pair, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = pair_file_path(config);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    bool ok = !zd_file_exists(path) || zd_file_read(path, &text, err);
    /* A file with no newline was cut short while being written, before the first backup. */
    *pair = text.len > 0 && text.data[text.len - 1] == '\n' ? strtoull(zd_buf_text(&text), NULL, 16)
                                                            : 0;
    return ok;
}

static bool mark_folder(zd_shard *shard, zd_error *err)
{
    const zd_config *config = shard->config;
    uint64_t pair;
    if (!zd_folder_make(config->backup.dir, err) || !read_pair_file(config, &pair, err))
        return false;
    if (pair != 0 && pair != shard->pair)
        return zd_fail(
            err, "%s holds the backups of another state; choose another backup.dir, or empty it",
            config->backup.dir);

    ZD_SCOPED(zd_text_free) char *path = pair_file_path(config);
    ZD_SCOPED(zd_text_free) char *mark = zd_format("%016" PRIx64 "\n", shard->pair);
    return pair != 0 ||
           (zd_store_sync(shard->store, err) && zd_file_write(path, zd_slice_of(mark), err) &&
            zd_folder_sync(config->backup.dir, err));
}

bool zd_shard_back_up(zd_shard *shard, zd_error *err)
{
    ZD_LOCK(&shard->backing_up);
    bool check_all = zd_shard_backup_is_failing(shard);
    bool ok = shard->config->shard_context != NULL
                  ? zd_shard_context_back_up(shard, check_all, err)
                  : mark_folder(shard, err) && zd_store_back_up(shard->store, check_all, err);
    zd_backup_status_note(shard, ok ? NULL : err);
    return ok;
}

/* Adds the paths of what `restore` would find missing or damaged in the newest backup. */
static bool find_faults(zd_shard *shard, zd_console *console, zd_names *faulty, zd_error *err)
{
    const zd_config *config = shard->config;
    ZD_SCOPED(zd_backups_free) zd_backups backups = {0};
    uint64_t pair = shard->pair;
    if (!zd_backups_read(config->backup.dir, &backups, err) ||
        (config->shard_context == NULL && !read_pair_file(config, &pair, err)))
        return false;
    if (backups.count == 0) {
        if (shard->backup_status.ever_made)
            ZD_PUSH(*faulty, zd_format("%s/meta/*", config->backup.dir));
        else if (console != NULL)
            zd_console_log(console, ZD_WARNING, "%s holds no backup yet", config->backup.dir);
        return true;
    }
    if (pair != shard->pair)
        ZD_PUSH(*faulty, pair_file_path(config));
    return zd_backup_verify(config->backup.dir, &backups.items[backups.count - 1], console, faulty,
                            err);
}

bool zd_verify_backup(zd_shard *shard, zd_console *console, zd_findings *out, zd_error *err)
{
    if (shard->config->backup.dir == NULL || shard->store == NULL)
        return true;
    ZD_LOCK(&shard->backing_up);
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    if (!find_faults(shard, console, &faulty, err))
        return false;
    ZD_EACH (path, faulty)
        ZD_PUSH(*out, (zd_finding){zd_file_exists(*path) ? ZD_DAMAGED : ZD_MISSING,
                                   .path = zd_format("%s", *path), .is_backup = true});
    if (faulty.count > 0) {
        zd_error failure;
        zd_fail(&failure, "the newest backup can't be restored: %s is missing or damaged",
                faulty.items[0]);
        zd_backup_status_note(shard, &failure);
    }
    return true;
}

bool zd_drop_backups(const zd_config *config, uint64_t pair, zd_error *err)
{
    /* The folders that RocksDB creates go first, and the "pair" file last. */
    static const char *const names[] = {"meta", "private", "shared", "shared_checksum", "pair"};
    uint64_t marked;
    bool ok = read_pair_file(config, &marked, err);
    for (size_t i = 0; ok && marked == pair && i < ZD_COUNT(names); i++) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", config->backup.dir, names[i]);
        ok = zd_folder_remove(path, err);
    }
    return ok;
}

static bool check_restorable(const zd_config *config, zd_error *err)
{
    if (zd_store_exists(config->state_dir))
        return zd_fail(err, "%s holds a state; move it away to restore a backup in its place",
                       config->state_dir);
    uint64_t pair;
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    ZD_SCOPED(zd_text_free) char *manifests = zd_manifest_folder(config->output_dir);
    if (!read_pair_file(config, &pair, err) ||
        !zd_manifest_read_newest(manifests, &manifest, err) ||
        !zd_check_not_a_cluster(config, &manifest, err))
        return false;
    if (pair == 0)
        return zd_fail(err, "%s holds no backup", config->backup.dir);
    return manifest.number == 0 || manifest.pair == pair ||
           zd_fail(err, "the backups in %s do not belong to the output in %s", config->backup.dir,
                   config->output_dir);
}

static bool accept_copy(void *context, const zd_config *copy, zd_error *err)
{
    const zd_config *config = context;
    zd_shard found = {.config = copy, .store = zd_store_open(copy, ZD_TO_READ, err)};
    bool opens = found.store != NULL && zd_pairing_read(&found, err);
    zd_store_close(found.store);
    /* Write the flag before the state moves in, so that no crash leaves the state without it. */
    ZD_SCOPED(zd_text_free) char *path = zd_restored_flag(config);
    return opens && zd_file_write(path, zd_slice_of(""), err) &&
           zd_folder_sync(config->state_dir, err);
}

bool zd_shard_restore(const zd_config *config, uint32_t number, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int lock = -1;
    if (!check_restorable(config, err) || !zd_lock_state(config, &lock, err))
        return false;
    zd_restore_options options = {number, console, accept_copy, (void *)config};
    if (zd_store_restore(config, &options, err))
        return true;
    ZD_SCOPED(zd_text_free) char *flag = zd_restored_flag(config);
    zd_error later_failure;
    if (!zd_store_exists(config->state_dir) && !zd_file_remove(flag, &later_failure))
        zd_console_log(console, ZD_WARNING, "%s", later_failure.text);
    return false;
}
