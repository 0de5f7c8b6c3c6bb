/* Keeps and frees the contents of a metadata version in memory. */
#include "internal.h"

#include <inttypes.h>
#include <stdlib.h>

uint64_t zd_ice_next_version(const zd_ice_table *table)
{
    uint64_t last = table->state.version;
    ZD_EACH (invalid, table->invalid)
        last = ZD_MAX(last, invalid->version);
    return last + 1;
}

bool zd_ice_note_read_failure(zd_ice_table *table, const zd_error *fault)
{
    if (fault->kind == ZD_ERROR_IO && zd_storage_is_remote(table->storage))
        table->unreachable = *fault;
    return false;
}

bool zd_ice_check_reachable(const zd_ice_table *table, zd_error *err)
{
    return table->unreachable.kind != ZD_ERROR_IO ||
           zd_fail_as(err, ZD_ERROR_IO, "%s", table->unreachable.text);
}

void zd_ice_manifest_free(zd_ice_manifest *manifest)
{
    zd_buf_free(&manifest->record);
    free(manifest);
}

void zd_ice_manifests_free(zd_ice_manifests *manifests)
{
    ZD_EACH (manifest, *manifests)
        zd_ice_manifest_free(*manifest);
    free(manifests->items);
    *manifests = (zd_ice_manifests){0};
}

void zd_ice_forget_files(zd_ice_state *state)
{
    ZD_EACH (entry, state->entries)
        free(*entry);
    free(state->entries.items);
    state->entries = (zd_ice_entries){0};
    zd_ice_manifests_free(&state->manifests);
}

void zd_ice_list_snapshot(zd_ice_state *state, const json_t *described)
{
    zd_ice_snapshot *snapshot = ZD_PUSH(
        state->snapshots,
        (zd_ice_snapshot){
            .id = zd_member_long(described, "snapshot-id"),
            .time_ms = zd_member_long(described, "timestamp-ms"),
            .schema_id = zd_member_long(described, "schema-id"),
            .sequence = zd_member_unsigned(described, "sequence-number"),
            .commit = strtoull(
                zd_member_text(json_object_get(described, "summary"), "zipperd.commit"), NULL, 10),
            .text = json_dumps(described, JSON_COMPACT)});
    if (!zd_ice_file_named(zd_member_text(described, "manifest-list"), &snapshot->list))
        snapshot->list = (zd_ice_file){0};
    snapshot->log_text = zd_format("{\"snapshot-id\":%" PRId64 ",\"timestamp-ms\":%" PRId64 "}",
                                   snapshot->id, snapshot->time_ms);
}

void zd_ice_drop_snapshots(zd_ice_state *state, size_t count)
{
    if (count == 0)
        return;
    zd_ice_snapshot *snapshots = state->snapshots.items;
    for (size_t i = 0; i < count; i++) {
        free(snapshots[i].text);
        free(snapshots[i].log_text);
    }
    state->snapshots.count -= count;
    memmove(snapshots, snapshots + count, state->snapshots.count * sizeof *snapshots);
}

void zd_ice_state_free(zd_ice_state *state)
{
    zd_ice_forget_files(state);
    zd_ice_drop_snapshots(state, state->snapshots.count);
    free(state->snapshots.items);
    json_decref(state->schemas);
    json_decref(state->specs);
    *state = (zd_ice_state){0};
}
