/* Opens a standalone engine, and implements its recovery. */
#include "internal.h"
#include "restore.h"

#include "zipperd/store/backup.h"

#include <inttypes.h>
#include <stdlib.h>

static bool read_offsets(const zd_standalone *standalone, zd_ingested *out, zd_error *err)
{
    ZD_SCOPED(zd_offset_map_free) zd_offset_map cursors = {0};
    zd_store *store = standalone->setup.store;
    bool ok = zd_store_drain(store, err) && zd_store_cursors(store, &cursors, err);
    *out = zd_ingested_of(standalone->engine->catalog, &cursors);
    return ok;
}

static bool check_caught_up(void *context, zd_error *err)
{
    zd_standalone *standalone = context;
    if (!standalone->engine->pairing.restored) {
        zd_input_log_stop_waiting(standalone->input_log);
        return true;
    }
    ZD_SCOPED(zd_ingested_free) zd_ingested ours = {0};
    return read_offsets(standalone, &ours, err) &&
           zd_input_log_check(standalone->input_log, &ours, err);
}

static bool describe(void *context, zd_view *view, zd_commit *commit, zd_ingested *ingested,
                     zd_error *err)
{
    (void)view, (void)commit, (void)err;
    ingested->inputs = zd_input_log_copy(((zd_standalone *)context)->input_log);
    return true;
}

/* A writer that another has overtaken must not replace that one's backups. An output that is only
 * out of reach is no reason to go without a backup. */
static bool check_not_fenced(zd_engine *engine, zd_error *err)
{
    return !zd_storage_is_remote(engine->setup.publisher.storage) ||
           zd_engine_check_current(engine, err) || err->kind != ZD_ERROR_FENCED;
}

static bool back_up(void *context, bool check_all, zd_error *err)
{
    const zd_standalone *standalone = context;
    const zd_engine_setup *setup = &standalone->setup;
    return check_not_fenced(standalone->engine, err) && zd_pair_file_claim(setup, err) &&
           zd_store_back_up(setup->store, setup->backups, setup->backup_writer, check_all, err);
}

static bool verify_backups(void *context, zd_names *faulty, zd_error *err)
{
    return zd_pair_file_verify(&((zd_standalone *)context)->setup, faulty, err);
}

static bool check_pair(const zd_engine_setup *setup, bool repairing, zd_error *err)
{
    const zd_publisher *publisher = &setup->publisher;
    const zd_pairing *pairing = &setup->pairing;
    const zd_manifest *manifest = zd_commit_log_newest(publisher->log);
    const char *state_dir = publisher->config->state_dir,
               *output_dir = publisher->config->output_dir;
    if (!zd_check_not_a_cluster(publisher->config, manifest, err))
        return false;
    if (manifest->number == 0 && pairing->adopted_token == 0)
        return zd_folders_check_empty(publisher->storage, publisher->config, err);
    if (manifest->number == 0)
        return repairing
                   ? zd_folders_check_empty(publisher->storage, publisher->config, err)
                   : zd_fail(
                         err,
                         "the state in %s has published its tables, but %s has no manifest; point output_dir "
                         "at them or, if they are lost, write them again with `zipperd verify --repair`",
                         state_dir, output_dir);
    if (pairing->pair == 0)
        return zd_fail(
            err,
            "%s holds published tables, but %s has no state; point state_dir at the state that "
            "wrote them, bring it back with `zipperd restore` or `zipperd recover`, or start anew with another output_dir",
            output_dir, state_dir);
    if (manifest->pair != pairing->pair)
        return zd_fail(
            err,
            "the state in %s does not belong to the output in %s; point state_dir and output_dir "
            "at a pair that were made together",
            state_dir, output_dir);
    if (!zd_pairing_made_commit(pairing, manifest->token) && !pairing->restored)
        return zd_fail(
            err,
            "the state in %s did not make commit %" PRIu64
            ", the newest in %s: one of them is an older copy. "
            "Use the current one, or move the output away and run `zipperd verify --repair`",
            state_dir, manifest->number, output_dir);
    return true;
}

static bool open_log(zd_publisher *publisher, zd_error *err)
{
    const char *output_dir = publisher->config->output_dir;
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(output_dir);
    zd_commit_log_close(publisher->log);
    publisher->log = zd_commit_log_open(publisher->storage, output_dir, folder, 0, err);
    return publisher->log != NULL;
}

static bool open_store(zd_engine_setup *setup, zd_store_purpose purpose, zd_error *err)
{
    const zd_config *config = setup->publisher.config;
    zd_store_close(setup->store);
    setup->store = zd_store_open(config, purpose, err);
    return setup->store != NULL && zd_pairing_read(setup->store, config, &setup->pairing, err);
}

static bool open_to_read(zd_engine_setup *setup, zd_open_mode mode, zd_error *err)
{
    const char *state_dir = setup->publisher.config->state_dir;
    bool has_state = zd_store_exists(state_dir) && !zd_store_is_unfinished(state_dir);
    return open_log(&setup->publisher, err) && (!has_state || open_store(setup, ZD_TO_READ, err)) &&
           check_pair(setup, mode.repairing, err);
}

/* Deletes what a crash left of a flush that did not commit, and of any atomic put. */
static bool sweep(const zd_engine_setup *setup, zd_error *err)
{
    const zd_publisher *publisher = &setup->publisher;
    const char *output_dir = publisher->config->output_dir;
    ZD_SCOPED(zd_text_free)
    char *manifests = zd_manifest_folder(output_dir),
         *dead_letters = zd_format("%s/_rejected", output_dir);
    return zd_sweep_uncommitted(publisher, err) &&
           zd_storage_sweep(publisher->storage, manifests, INT64_MAX, err) &&
           zd_storage_sweep(publisher->storage, dead_letters, INT64_MAX, err);
}

/* On a remote storage, the last process may have ended while the put of a manifest was on its way.
 * If that arrived after recovery had discarded its staged updates, the chain index would not match
 * the files. So this first takes its number, with a commit that changes nothing. */
static bool rule_out_late_commit(zd_engine_setup *setup, zd_open_mode mode, zd_error *err)
{
    zd_publisher *publisher = &setup->publisher;
    zd_pairing *pairing = &setup->pairing;
    const zd_manifest *newest = zd_commit_log_newest(publisher->log);
    if (!zd_storage_is_remote(publisher->storage) || pairing->staged_token == 0 ||
        pairing->staged_token == pairing->adopted_token || pairing->staged_token == newest->token)
        return true;
    uint64_t token = newest->number > 0 ? newest->token : pairing->adopted_token;
    if (!zd_commit_log_repeat(publisher->log, pairing->pair, token, err))
        return zd_commit_log_is_fenced(publisher->log) && open_log(publisher, err) &&
               check_pair(setup, mode.repairing, err) && sweep(setup, err);
    pairing->staged_token = pairing->adopted_token;
    return zd_pairing_save(setup->store, pairing, err);
}

/* Backups that are only out of reach become a problem when one is due, and do not stop the start.
 */
static bool probe_storages(const zd_engine_setup *setup, const char *manifests, zd_error *err)
{
    return zd_storage_probe(setup->publisher.storage, manifests, err) &&
           (setup->backups == NULL ||
            zd_storage_probe(setup->backups, setup->publisher.config->backup.dir, err) ||
            err->kind != ZD_ERROR_OTHER);
}

static bool open_to_write(zd_standalone *standalone, zd_open_mode mode, zd_error *err)
{
    zd_engine_setup *setup = &standalone->setup;
    const zd_config *config = setup->publisher.config;
    zd_storage *output = setup->publisher.storage;
    /* If the state or the output is missing, check the pair read-only before creating either. */
    ZD_SCOPED(zd_text_free) char *manifests = zd_manifest_folder(config->output_dir);
    bool has_both = zd_store_exists(config->state_dir) && zd_storage_exists(output, manifests);
    if ((!has_both && !open_to_read(setup, mode, err)) ||
        (standalone->output_lock = zd_lock_output(output, config->output_dir, err)) == NULL ||
        !open_log(&setup->publisher, err) || !zd_lock_state(config, &standalone->state_lock, err) ||
        !open_store(setup, mode.serving ? ZD_TO_SERVE : ZD_TO_RUN_JOB, err) ||
        !check_pair(setup, mode.repairing, err) || !probe_storages(setup, manifests, err) ||
        !(mode.resumes || sweep(setup, err)) || !rule_out_late_commit(setup, mode, err))
        return false;
    if (setup->pairing.pair == 0)
        setup->pairing.pair = zd_random();
    else if (setup->pairing.format == ZD_STATE_FORMAT)
        return true;
    /* An earlier release must find the new format number before it can meet a new record. */
    return zd_pairing_save(setup->store, &setup->pairing, err) && zd_store_sync(setup->store, err);
}

static bool open_engine(zd_standalone *standalone, zd_error *err)
{
    zd_engine_setup *setup = &standalone->setup;
    zd_iceberg_isolate_faults(standalone->tables.iceberg,
                              zd_commit_log_faults(setup->publisher.log));
    if (setup->writer)
        standalone->tables.catalog = zd_catalog_follower_start(
            setup->publisher.config, standalone->tables.iceberg, zd_store_documents(setup->store));
    setup->follower = zd_iceberg_follower(&standalone->tables);
    standalone->engine = zd_engine_open(setup, err);
    return standalone->engine != NULL;
}

static bool open_input_log(zd_standalone *standalone, zd_error *err)
{
    zd_engine *engine = standalone->engine;
    bool restored = engine->pairing.restored, writer = standalone->setup.writer;
    standalone->input_log = zd_input_log_open(
        engine->documents, restored ? zd_commit_log_newest(engine->log) : NULL, writer, err);
    ZD_SCOPED(zd_ingested_free) zd_ingested ours = {0};
    return standalone->input_log != NULL &&
           (!restored || !writer ||
            (read_offsets(standalone, &ours, err) &&
             zd_input_log_compare_sources(standalone->input_log, &ours, err)));
}

static bool open_storages(zd_standalone *standalone, const zd_config *config, zd_storage **output,
                          zd_error *err)
{
    if (*output == NULL)
        *output = standalone->own_output = zd_storage_open(config, config->output_dir, err);
    return *output != NULL &&
           (config->backup.dir == NULL ||
            (standalone->backups = zd_storage_open(config, config->backup.dir, err)) != NULL);
}

zd_standalone *zd_standalone_open(const zd_config *config, zd_storage *output, zd_open_mode mode,
                                  zd_error *err)
{
    zd_standalone *standalone = zd_alloc(1, sizeof *standalone);
    standalone->state_lock = -1;
    if (!open_storages(standalone, config, &output, err)) {
        zd_standalone_close(standalone);
        return NULL;
    }
    standalone->tables.iceberg = zd_iceberg_new(config, output, false);
    standalone->setup = (zd_engine_setup){
        .publisher = {config, output, ZD_ONLY_SHARD, NULL},
        .rebuilding = mode.rebuilding,
        .recovery = {standalone, check_caught_up, describe, NULL, back_up, verify_backups, NULL},
        .backups = standalone->backups,
        .backup_status = {zd_local_storage(), config->state_dir},
        .writer = mode.writer,
        .takes_over_output = mode.takes_over_output,
        .isolates_tables = true,
        .resumes = mode.resumes,
    };
    if ((mode.writer ? open_to_write(standalone, mode, err)
                     : open_to_read(&standalone->setup, mode, err)) &&
        open_engine(standalone, err) && open_input_log(standalone, err))
        return standalone;
    zd_standalone_close(standalone);
    return NULL;
}

void zd_standalone_close(zd_standalone *standalone)
{
    if (standalone == NULL)
        return;
    zd_engine_close(standalone->engine);
    zd_catalog_follower_stop(standalone->tables.catalog);
    zd_input_log_close(standalone->input_log);
    zd_store_close(standalone->setup.store);
    zd_fd_close(&standalone->state_lock);
    zd_commit_log_close(standalone->setup.publisher.log);
    zd_iceberg_free(standalone->tables.iceberg);
    zd_lock_release(&standalone->output_lock);
    zd_storage_free(standalone->own_output);
    zd_storage_free(standalone->backups);
    free(standalone);
}
