/* Restores and deletes a standalone engine's state and backups. The file "pair" in backup.dir names
 * the pair that the backups belong to, so that one state never pushes out another's. */
#include "restore.h"

#include "internal.h"

#include "zipperd/store/backup.h"

#include <inttypes.h>
#include <stdlib.h>

static char *pair_file_path(const zd_config *config)
{
    return zd_format("%s/pair", config->backup.dir);
}

/* Sets *pair to 0 if there is no such file. */
static bool read_pair_file(zd_storage *backups, const zd_config *config, uint64_t *pair,
                           zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = pair_file_path(config);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    bool ok = zd_storage_get(backups, path, &text, err) || err->kind == ZD_ERROR_NOT_FOUND;
    /* A file with no newline was cut short while being written, before the first backup. */
    *pair = text.len > 0 && text.data[text.len - 1] == '\n' ? strtoull(zd_buf_text(&text), NULL, 16)
                                                            : 0;
    return ok;
}

bool zd_pair_file_claim(const zd_engine_setup *setup, zd_error *err)
{
    const zd_config *config = setup->publisher.config;
    uint64_t pair;
    if (!zd_storage_make_folder(setup->backups, config->backup.dir, err) ||
        !read_pair_file(setup->backups, config, &pair, err))
        return false;
    if (pair != 0)
        return pair == setup->pairing.pair ||
               zd_fail(
                   err,
                   "%s holds the backups of another state; choose another backup.dir, or empty it",
                   config->backup.dir);
    ZD_SCOPED(zd_text_free)
    char *path = pair_file_path(config), *mark = zd_format("%016" PRIx64 "\n", setup->pairing.pair);
    return zd_store_sync(setup->store, err) &&
           zd_storage_put(setup->backups, path, zd_slice_of(mark), ZD_PUT_DURABLE, err);
}

bool zd_pair_file_verify(const zd_engine_setup *setup, zd_names *faulty, zd_error *err)
{
    uint64_t pair;
    bool ok = read_pair_file(setup->backups, setup->publisher.config, &pair, err);
    if (ok && pair != setup->pairing.pair)
        ZD_PUSH(*faulty, pair_file_path(setup->publisher.config));
    return ok;
}

bool zd_check_not_a_cluster(const zd_config *config, const zd_manifest *manifest, zd_error *err)
{
    return manifest->metadata == NULL ||
           zd_fail(err,
                   "%s belongs to a cluster of %" PRId64
                   " shards, but %s has no `cluster` section; add "
                   "it, or bring the tables back to one machine with `zipperd reshard`",
                   config->output_dir, zd_member_long(manifest->metadata, "shards"), config->path);
}

bool zd_lock_state(const zd_config *config, int *fd, zd_error *err)
{
    const char *state_dir = config->state_dir;
    ZD_SCOPED(zd_text_free)
    char *path = zd_format("%s/lock", state_dir),
         *if_locked = zd_format("another zipperd is using the state in %s; wait for it, or stop it",
                                state_dir);
    return zd_folder_make(state_dir, err) && zd_file_lock(path, fd, if_locked, err);
}

static bool check_no_state(const zd_config *config, zd_error *err)
{
    return !zd_store_exists(config->state_dir) ||
           zd_fail(err, "%s holds a state; move it away to restore a backup in its place",
                   config->state_dir);
}

static bool check_restorable(zd_storage *backups, const zd_config *config, zd_error *err)
{
    uint64_t pair;
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    ZD_SCOPED(zd_text_free) char *manifests = zd_manifest_folder(config->output_dir);
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    if (output == NULL || !read_pair_file(backups, config, &pair, err) ||
        !zd_manifest_read_newest(output, manifests, &manifest, err) ||
        !zd_check_not_a_cluster(config, &manifest, err))
        return false;
    if (pair == 0)
        return zd_fail(
            err,
            "%s holds no backup, or has lost its file \"pair\", which must hold the member \"pair\" of a manifest and a newline",
            config->backup.dir);
    if (manifest.number > 0 && manifest.pair != pair)
        return zd_fail(err, "the backups in %s do not belong to the output in %s",
                       config->backup.dir, config->output_dir);
    return zd_check_published_masks(config, &manifest, err);
}

/* The mark is made before the state moves in, so that no crash leaves the state without it. */
static bool accept_copy(void *config, const zd_config *copy, zd_error *err)
{
    return zd_pairing_peek(copy, &(zd_pairing){0}, err) &&
           zd_pairing_set_restored(config, true, err);
}

bool zd_standalone_restore(const zd_config *config, uint32_t number, zd_console *console,
                           zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int lock = -1;
    ZD_SCOPED(zd_storage_close)
    zd_storage *backups = zd_storage_open(config, config->backup.dir, err);
    /* The first check also explains a lock that a running service holds. */
    if (backups == NULL || !check_no_state(config, err) ||
        !check_restorable(backups, config, err) || !zd_lock_state(config, &lock, err) ||
        !check_no_state(config, err))
        return false;
    zd_restore_options options = {number, console, accept_copy, (void *)config, NULL};
    if (zd_store_restore(config, backups, &options, err))
        return true;
    zd_error later_failure;
    if (!zd_store_exists(config->state_dir) &&
        !zd_pairing_set_restored(config, false, &later_failure))
        zd_console_log(console, ZD_WARNING, "%s", later_failure.text);
    return false;
}

bool zd_standalone_drop_backups(const zd_config *config, uint64_t pair, zd_error *err)
{
    /* The lists of files go first, and the "pair" file last. */
    static const char *const names[] = {"meta", "private", "shared", "shared_checksum", "pair"};
    uint64_t marked;
    ZD_SCOPED(zd_storage_close)
    zd_storage *backups = zd_storage_open(config, config->backup.dir, err);
    bool ok = backups != NULL && read_pair_file(backups, config, &marked, err);
    for (size_t i = 0; ok && marked == pair && i < ZD_COUNT(names); i++) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", config->backup.dir, names[i]);
        ok = zd_storage_remove_all(backups, path, err);
    }
    return ok;
}

bool zd_standalone_drop_state(const zd_config *config, uint64_t pair, zd_error *err)
{
    const char *state_dir = config->state_dir;
    zd_pairing found = {.pair = pair};
    if (zd_store_exists(state_dir) && !zd_pairing_peek(config, &found, err))
        return false;
    if (found.pair != pair)
        return zd_fail(err, "the state in %s does not belong to the output in %s; move it away",
                       state_dir, config->output_dir);
    return zd_store_remove(state_dir, err) && zd_pairing_set_restored(config, false, err) &&
           zd_backup_status_remove((zd_folder){zd_local_storage(), state_dir}, err);
}
