/* Checks that a state and an output directory belong together (are a pair), and keeps them in
 * agreement on their newest commit. */
#include "parts.h"

#include "zipperd/file.h"

#include <inttypes.h>

char *zd_restored_flag(const zd_config *config)
{
    return zd_format("%s/restored", config->state_dir);
}

bool zd_pairing_read(zd_shard *shard, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *identity = NULL;
    if (!zd_store_get(shard->store, "identity", &identity, err))
        return false;
    int64_t format = zd_member_long(identity, "format");
    if (format > ZD_STATE_FORMAT)
        return zd_fail(err,
                       "the state in %s has format %" PRId64
                       ", and this zipperd reads up to %d; run a newer release",
                       shard->config->state_dir, format, ZD_STATE_FORMAT);
    ZD_SCOPED(zd_text_free) char *flag = zd_restored_flag(shard->config);
    shard->state_format = format;
    shard->restored = zd_file_exists(flag);
    shard->pair = zd_document_unhex(json_object_get(identity, "pair"));
    shard->settled_token = zd_document_unhex(json_object_get(identity, "settled"));
    shard->staged_token = zd_document_unhex(json_object_get(identity, "staged"));
    shard->settled_commit = (uint64_t)zd_member_long(identity, "commit");
    return true;
}

bool zd_pairing_save(zd_shard *shard, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *identity = json_pack(
        "{si so so so sI}", "format", ZD_STATE_FORMAT, "pair", zd_document_hex(shard->pair),
        "settled", zd_document_hex(shard->settled_token), "staged",
        zd_document_hex(shard->staged_token), "commit", (json_int_t)shard->settled_commit);
    return zd_store_put(shard->store, "identity", identity, err);
}

bool zd_store_pair_with(zd_store *store, const zd_manifest *manifest, const json_t *catalog,
                        zd_error *err)
{
    zd_shard paired = {.store = store,
                       .pair = manifest->pair,
                       .settled_token = manifest->token,
                       .staged_token = manifest->token,
                       .settled_commit = manifest->number};
    return zd_store_put(store, "catalog", catalog, err) && zd_pairing_save(&paired, err) &&
           zd_store_sync(store, err);
}

bool zd_drop_state(const zd_config *config, uint64_t pair, zd_error *err)
{
    zd_shard found = {.config = config, .pair = pair};
    bool ok = !zd_store_exists(config->state_dir) ||
              ((found.store = zd_store_open(config, ZD_TO_READ, err)) != NULL &&
               zd_pairing_read(&found, err));
    zd_store_close(found.store);
    if (ok && found.pair != pair)
        return zd_fail(err, "the state in %s does not belong to the output in %s; move it away",
                       config->state_dir, config->output_dir);
    ZD_SCOPED(zd_text_free) char *flag = zd_restored_flag(config);
    return ok && zd_store_remove(config->state_dir, err) && zd_file_remove(flag, err) &&
           zd_backup_status_remove(config, err);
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

bool zd_check_nothing_published(const zd_config *config, zd_error *err)
{
    ZD_EACH (table, config->tables) {
        for (int output = 0; output < ZD_OUTPUTS; output++) {
            ZD_SCOPED(zd_text_free)
            char *folder =
                zd_format("%s/%s/%s", config->output_dir, table->name, zd_output_names[output]);
            ZD_SCOPED(zd_names_free) zd_names files = {0};
            if (!zd_folder_list(folder, &files, err))
                return false;
            if (files.count > 0)
                return zd_fail(
                    err,
                    "%s holds files that the state in %s knows nothing of; move them away, or choose another output_dir",
                    folder, config->state_dir);
        }
    }
    return true;
}

static bool made_commit(const zd_shard *shard, uint64_t token)
{
    return token == shard->settled_token || token == shard->staged_token;
}

bool zd_pairing_check(zd_shard *shard, const zd_manifest *manifest, bool repairing, zd_error *err)
{
    const char *state_dir = shard->config->state_dir, *output_dir = shard->config->output_dir;
    if (!zd_check_not_a_cluster(shard->config, manifest, err))
        return false;
    if (manifest->number == 0 && shard->settled_token == 0)
        return zd_check_nothing_published(shard->config, err);
    if (manifest->number == 0)
        return repairing
                   ? zd_check_nothing_published(shard->config, err)
                   : zd_fail(
                         err,
                         "the state in %s has published its tables, but %s has no manifest; point output_dir "
                         "at them or, if they are lost, write them again with `zipperd verify --repair`",
                         state_dir, output_dir);
    if (shard->pair == 0)
        return zd_fail(
            err,
            "%s holds published tables, but %s has no state; point state_dir at the state that "
            "wrote them, bring it back with `zipperd restore`, or start anew with another output_dir",
            output_dir, state_dir);
    if (manifest->pair != shard->pair)
        return zd_fail(
            err,
            "the state in %s does not belong to the output in %s; point state_dir and output_dir "
            "at a pair that were made together",
            state_dir, output_dir);
    if (!made_commit(shard, manifest->token) && !shard->restored)
        return zd_fail(
            err,
            "the state in %s did not make commit %" PRIu64
            ", the newest in %s: one of them is an older copy. "
            "Use the current one, or move the output away and run `zipperd verify --repair`",
            state_dir, manifest->number, output_dir);
    return true;
}

bool zd_pairing_settle(zd_shard *shard, zd_error *err)
{
    /* This comes first because it syncs the manifest, which the state must never be ahead of. */
    if (!zd_publisher_update_views(shard->publisher, err))
        return false;
    uint64_t token = zd_publisher_manifest(shard->publisher)->token;
    if (shard->restored && !made_commit(shard, token))
        return zd_store_settle_staged(shard->store, false, err);

    uint64_t settled = shard->settled_token, settled_commit = shard->settled_commit;
    if (!zd_store_settle_staged(shard->store, token != settled && token == shard->staged_token,
                                err))
        return false;
    shard->settled_token = token;
    shard->settled_commit = zd_publisher_manifest(shard->publisher)->number;
    /* Nothing more may be staged until the token is saved, or a restart would adopt those updates
     * as this commit's. */
    if (token != settled && !zd_pairing_save(shard, err)) {
        shard->settled_token = settled;
        shard->settled_commit = settled_commit;
        return false;
    }
    ZD_SCOPED(zd_text_free) char *flag = zd_restored_flag(shard->config);
    return !atomic_exchange(&shard->restored, false) || zd_file_remove(flag, err);
}
