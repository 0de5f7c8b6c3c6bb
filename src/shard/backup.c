/* Making and restoring backups. A backup folder is marked with the pair that it belongs to, so that
 * one state never pushes out another's backups. */
#include "parts.h"

#include "zipperd/file.h"

#include <inttypes.h>
#include <stdlib.h>

static char *mark_path(const zd_config *config)
{
    return zd_format("%s/pair", config->backup.dir);
}

/* *pair is 0 if the folder has no mark. */
static bool read_mark(const zd_config *config, uint64_t *pair, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = mark_path(config);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    bool ok = !zd_file_exists(path) || zd_file_read(path, &text, err);
    /* A mark cut short was being written, ahead of the first backup. */
    *pair = text.len > 0 && text.data[text.len - 1] == '\n' ? strtoull(zd_buf_text(&text), NULL, 16)
                                                            : 0;
    return ok;
}

bool zd_shard_back_up(zd_shard *shard, zd_error *err)
{
    const zd_config *config = shard->config;
    ZD_LOCK(&shard->backing_up);
    if (config->seat != NULL)
        return zd_seat_back_up(shard, err);
    uint64_t pair;
    if (!zd_folder_make(config->backup.dir, err) || !read_mark(config, &pair, err))
        return false;
    if (pair != 0 && pair != shard->pair)
        return zd_fail(
            err, "%s holds the backups of another state; choose another backup.dir, or empty it",
            config->backup.dir);

    ZD_SCOPED(zd_text_free) char *path = mark_path(config);
    ZD_SCOPED(zd_text_free) char *mark = zd_format("%016" PRIx64 "\n", shard->pair);
    return (pair != 0 ||
            (zd_store_sync(shard->store, err) && zd_file_write(path, zd_slice_of(mark), err) &&
             zd_folder_sync(config->backup.dir, err))) &&
           zd_store_back_up(shard->store, err);
}

bool zd_drop_backups(const zd_config *config, uint64_t pair, zd_error *err)
{
    /* What RocksDB makes there, and then the mark. */
    static const char *const names[] = {"meta", "private", "shared", "shared_checksum", "pair"};
    uint64_t marked;
    bool ok = read_mark(config, &marked, err);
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
    if (!read_mark(config, &pair, err) || !zd_manifest_read_newest(manifests, &manifest, err) ||
        !zd_check_not_a_cluster(config, &manifest, err))
        return false;
    if (pair == 0)
        return zd_fail(err, "%s holds no backup", config->backup.dir);
    return manifest.number == 0 || manifest.pair == pair ||
           zd_fail(err, "the backups in %s do not belong to the output in %s", config->backup.dir,
                   config->output_dir);
}

bool zd_shard_restore(const zd_config *config, int64_t *made, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int lock = -1;
    ZD_SCOPED(zd_text_free) char *flag = zd_restored_flag(config);
    /* The flag goes first, so that no crash leaves a restored state without it. */
    return check_restorable(config, err) && zd_lock_state(config, &lock, err) &&
           zd_file_write(flag, zd_slice_of(""), err) && zd_folder_sync(config->state_dir, err) &&
           zd_store_restore(config, made, err);
}
