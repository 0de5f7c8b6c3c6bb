/* Opens, verifies and closes a shard: a store together with its output directory. */
#include "parts.h"

#include "zipperd/file.h"

#include <stdlib.h>

static bool open_store(zd_shard *shard, zd_store_purpose purpose, zd_error *err)
{
    zd_store_close(shard->store);
    shard->store = zd_store_open(shard->config, purpose, err);
    return shard->store != NULL && zd_pairing_read(shard, err);
}

static bool check_pair(zd_shard *shard, zd_shard_mode mode, zd_error *err)
{
    return zd_pairing_check(shard, zd_publisher_manifest(shard->publisher), mode.repairing, err);
}

static bool open_to_read(zd_shard *shard, zd_shard_mode mode, zd_error *err)
{
    const char *state_dir = shard->config->state_dir;
    shard->publisher = zd_publisher_open(shard->config, false, err);
    bool has_state = zd_store_exists(state_dir) && !zd_store_is_unfinished(state_dir);
    return shard->publisher != NULL && (!has_state || open_store(shard, ZD_TO_READ, err)) &&
           check_pair(shard, mode, err);
}

bool zd_lock_state(const zd_config *config, int *fd, zd_error *err)
{
    const char *state_dir = config->state_dir;
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/lock", state_dir);
    ZD_SCOPED(zd_text_free)
    char *if_busy =
        zd_format("another zipperd is using the state in %s; wait for it, or stop it", state_dir);
    return zd_folder_make(state_dir, err) && zd_file_lock(path, fd, if_busy, err);
}

static bool open_to_write(zd_shard *shard, zd_shard_mode mode, zd_error *err)
{
    /* If the state or the output is missing, check the pair read-only before creating either. */
    const zd_config *config = shard->config;
    if (!zd_store_exists(config->state_dir) || !zd_publisher_exists(config->output_dir)) {
        if (!open_to_read(shard, mode, err))
            return false;
        zd_publisher_close(shard->publisher);
    }
    shard->publisher = zd_publisher_open(config, true, err);
    if (shard->publisher == NULL || !zd_lock_state(config, &shard->lock_fd, err) ||
        !open_store(shard, mode.serving ? ZD_TO_SERVE : ZD_TO_RUN_JOB, err) ||
        !check_pair(shard, mode, err))
        return false;
    if (shard->pair == 0)
        shard->pair = zd_random();
    else if (shard->state_format == ZD_STATE_FORMAT)
        return true;
    /* An earlier release must find the new format number before it can meet a new record. */
    return zd_pairing_save(shard, err) && zd_store_sync(shard->store, err);
}

static bool open_in_cluster(zd_shard *shard, zd_error *err)
{
    shard->catalog = json_deep_copy(shard->config->shard_context->catalog);
    shard->publisher = zd_publisher_open(shard->config, true, err);
    return shard->publisher != NULL && open_store(shard, ZD_TO_SERVE, err) &&
           zd_shard_context_take(shard, err);
}

static zd_shard *shard_new(const zd_config *config)
{
    zd_shard *shard = zd_alloc(1, sizeof *shard);
    *shard = (zd_shard){.config = config,
                        .lock_fd = -1,
                        .publishing = PTHREAD_MUTEX_INITIALIZER,
                        .damage = zd_alloc(config->tables.count, sizeof(zd_damage)),
                        .backing_up = PTHREAD_MUTEX_INITIALIZER,
                        .backup_status_lock = PTHREAD_MUTEX_INITIALIZER,
                        .input_log_lock = PTHREAD_MUTEX_INITIALIZER,
                        .catalog_lock = PTHREAD_MUTEX_INITIALIZER};
    return shard;
}

zd_shard *zd_shard_open_catalog(const zd_config *config, const json_t *catalog, zd_error *err)
{
    zd_shard *shard = shard_new(config);
    shard->catalog = json_deep_copy(catalog);
    if (zd_catalog_open(shard, (zd_shard_mode){0}, err) && zd_input_log_open(shard, false, err))
        return shard;
    zd_shard_close(shard);
    return NULL;
}

zd_shard *zd_shard_open(const zd_config *config, zd_shard_mode mode, zd_error *err)
{
    zd_shard *shard = shard_new(config);
    shard->takes_over_output = mode.takes_over_output;
    zd_backup_status_open(shard);
    if ((config->shard_context ? open_in_cluster(shard, err)
                               : (mode.writer ? open_to_write : open_to_read)(shard, mode, err)) &&
        zd_catalog_open(shard, mode, err) && zd_input_log_open(shard, mode.writer, err) &&
        (!mode.writer ||
         (zd_publisher_sweep(shard->publisher, err) &&
          zd_store_start_counting_dead_letters(shard->store, err) &&
          zd_pairing_settle(shard, err) && zd_input_log_compare_incarnations(shard, err))))
        return shard;
    zd_shard_close(shard);
    return NULL;
}

void zd_shard_close(zd_shard *shard)
{
    if (shard == NULL)
        return;
    zd_store_close(shard->store);
    zd_fd_close(&shard->lock_fd);
    zd_publisher_close(shard->publisher);
    json_decref(shard->catalog);
    json_decref(shard->input_log);
    zd_arena_free(&shard->arena);
    free(shard->damage);
    free(shard);
}

zd_store *zd_shard_store(const zd_shard *shard)
{
    return shard->store;
}

zd_publisher *zd_shard_publisher(const zd_shard *shard)
{
    return shard->publisher;
}

const zd_schema *zd_shard_schema(zd_shard *shard, const zd_table *table)
{
    ZD_LOCK(&shard->catalog_lock);
    return *zd_schema_slot(shard, table);
}

static bool verify_output(zd_shard *shard, zd_console *console, zd_findings *out, zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    return zd_publisher_verify(shard->publisher, console, out, err);
}

bool zd_shard_verify(zd_shard *shard, zd_console *console, zd_findings *out, zd_error *err)
{
    return verify_output(shard, console, out, err) && zd_verify_backup(shard, console, out, err);
}
