/* The recovery of one machine, top to bottom:
 *
 *   1. Mark state_dir.
 *   2. Build the state in a folder beside its place, from the newest commit.
 *   3. Move it into place.
 *   4. Flush, which writes the same rows into new files, and fills the chain index.
 *   5. Remove the mark.
 *
 * A second run starts again before step 3, and goes on with step 4 after it. */
#include "zipperd/engine/recover.h"

#include "restore.h"

#include "zipperd/engine/masks.h"

#include <inttypes.h>
#include <stdlib.h>

static char *mark_path(const zd_config *config)
{
    return zd_format("%s/recovering", config->state_dir);
}

bool zd_recovery_mark_read(const zd_config *config, uint64_t *token, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = mark_path(config);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    bool ok = zd_file_read(path, &text, err) || err->kind == ZD_ERROR_NOT_FOUND;
    *token = strtoull(zd_buf_text(&text), NULL, 16);
    return ok;
}

bool zd_recovery_mark_write(const zd_config *config, uint64_t token, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *path = mark_path(config), *text = zd_format("%" PRIx64 "\n", token);
    return zd_folder_make(config->state_dir, err) && zd_file_write(path, zd_slice_of(text), err) &&
           zd_folder_sync(config->state_dir, err);
}

bool zd_recovery_mark_remove(const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = mark_path(config);
    return zd_file_remove(path, err);
}

static bool store_writes(void *store, zd_writes *writes, zd_error *err)
{
    return zd_store_write(store, writes, true, err);
}

/* The partitions keep their source numbers, so that an older backup can still be restored. */
static bool store_offsets(const zd_recovery_source *source, zd_store *store, zd_error *err)
{
    ZD_SCOPED(zd_offset_map_free) zd_offset_map offsets = {0};
    zd_recover_offsets(source, source->manifest, &offsets);
    zd_source_numbers sources = {0};
    zd_writes *writes = zd_writes_new();
    ZD_EACH (cursor, offsets.cursors) {
        zd_writes_set_cursor(writes, cursor);
        zd_offset_map_note(&sources.partitions, &(zd_cursor){.partition = cursor->partition,
                                                             .topic = cursor->topic,
                                                             .source = cursor->source});
        sources.last_serial = ZD_MAX(sources.last_serial, (uint32_t)cursor->source);
    }
    bool ok =
        zd_store_import_sources(store, &sources, err) && zd_store_write(store, writes, false, err);
    zd_writes_free(writes);
    zd_offset_map_free(&sources.partitions);
    return ok;
}

static bool fill_store(const zd_recovery_source *source, const zd_config *place, zd_error *err)
{
    const zd_manifest *manifest = source->manifest;
    zd_pairing pairing = {ZD_STATE_FORMAT, manifest->pair,   manifest->token,
                          manifest->token, manifest->number, false};
    ZD_SCOPED(zd_document_free) json_t *catalog = zd_catalog_to_json(source->catalog);
    zd_store *store = zd_store_open(place, ZD_TO_RUN_JOB, err);
    bool ok = store != NULL && zd_store_start_counting_dead_letters(store, err) &&
              zd_recover_history(source, store_writes, store, err) &&
              store_offsets(source, store, err) && zd_store_drain(store, err) &&
              zd_store_put(store, "catalog", catalog, err) &&
              zd_store_note_masks(store, source->config, false, err) &&
              zd_input_log_seed(zd_store_documents(store), &manifest->ingested.inputs, err) &&
              zd_pairing_save(store, &pairing, err) && zd_store_sync(store, err);
    zd_store_close(store);
    return ok;
}

static bool build_state(const zd_recovery_source *source, zd_error *err)
{
    const zd_config *config = source->config;
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/db.recovering", config->state_dir);
    zd_config place = *config;
    place.state_dir = folder;
    bool ok = zd_recovery_mark_write(config, source->manifest->token, err) &&
              zd_pairing_set_restored(config, false, err) && zd_folder_remove(folder, err) &&
              fill_store(source, &place, err) && zd_store_move(folder, config->state_dir, err);
    zd_error later_failure;
    if (!zd_folder_remove(folder, &later_failure))
        zd_console_log(source->console, ZD_WARNING, "%s", later_failure.text);
    return ok;
}

static bool fail_has_state(const zd_config *config, zd_error *err)
{
    return zd_fail(err,
                   "%s holds a state, which has more than the files do; if that is of no use, "
                   "move it away",
                   config->state_dir);
}

static bool read_commit(zd_storage *output, const zd_config *config, zd_manifest *out,
                        zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *manifests = zd_manifest_folder(config->output_dir);
    zd_manifest_free(out);
    return zd_manifest_read_newest(output, manifests, out, err) &&
           zd_check_not_a_cluster(config, out, err) &&
           (out->number > 0 ||
            zd_fail(err, "%s has no commit to recover from; check output_dir", config->output_dir));
}

static bool make_state(zd_storage *output, const zd_config *config, bool force, zd_console *console,
                       zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    ZD_SCOPED(zd_fd_close) int state_lock = -1;
    /* The first read keeps a mistyped output_dir from being made for the lock. */
    if (!read_commit(output, config, &manifest, err))
        return false;
    ZD_SCOPED(zd_lock_release)
    zd_lock *lock = zd_lock_output(output, config->output_dir, err);
    if (lock == NULL || !zd_lock_state(config, &state_lock, err) ||
        !read_commit(output, config, &manifest, err))
        return false;
    if (zd_store_exists(config->state_dir))
        return fail_has_state(config, err);
    zd_recovery_source source = {config, output, &manifest,
                                 zd_recover_catalog(config, &manifest, force, err), console};
    bool ok = source.catalog != NULL && build_state(&source, err);
    zd_catalog_free(source.catalog);
    return ok;
}

static bool flush(zd_storage *output, const zd_config *config, zd_console *console, zd_error *err)
{
    zd_standalone *standalone = zd_standalone_open(
        config, output, (zd_open_mode){.writer = true, .takes_over_output = true}, err);
    zd_error damage;
    bool ok = standalone != NULL && zd_engine_finalize(standalone->engine, console, &damage, err) &&
              (*damage.text == '\0' || zd_fail(err, "%s", damage.text)) &&
              zd_engine_await_catalog(standalone->engine, err);
    zd_standalone_close(standalone);
    return ok || zd_fail_within(err, "the state is in place, but run this again to finish");
}

bool zd_standalone_recover(const zd_config *config, bool force, zd_console *console, zd_error *err)
{
    uint64_t started_from;
    if (!zd_recovery_mark_read(config, &started_from, err))
        return false;
    bool has_state = zd_store_exists(config->state_dir);
    if (has_state && started_from == 0)
        return fail_has_state(config, err);
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    return output != NULL && (has_state || make_state(output, config, force, console, err)) &&
           flush(output, config, console, err) && zd_recovery_mark_remove(config, err);
}
