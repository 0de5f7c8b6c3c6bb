/* A heartbeat is the status as JSON, with its length, and then the report. */
#include "node_status.h"

#include <stdlib.h>

zd_node_status *zd_node_status_new(int shard_count)
{
    zd_node_status *status = zd_alloc(1, sizeof *status);
    *status = (zd_node_status){.shard_count = shard_count, .references = 1};
    status->shards = zd_arena_alloc(&status->arena, (size_t)shard_count, sizeof *status->shards);
    return status;
}

void zd_node_status_release(zd_node_status **status)
{
    if (*status == NULL || --(*status)->references > 0)
        return;
    json_decref((*status)->released);
    zd_arena_free(&(*status)->arena);
    free(*status);
}

static json_t *shard_to_json(int index, const zd_shard_status *shard)
{
    return json_pack("{si sb sb sb sI sI sI so*}", "shard", index, "copy", shard->has_copy, "held",
                     shard->is_held, "open", shard->is_open, "epoch", (json_int_t)shard->epoch,
                     "lost_epoch", (json_int_t)shard->lost_epoch, "commit",
                     (json_int_t)shard->commit, "problem", zd_document_text(shard->problem));
}

void zd_node_status_put(zd_buf *out, const zd_node_status *status)
{
    json_t *shards = json_array();
    for (int i = 0; i < status->shard_count; i++)
        if (status->shards[i].has_copy || status->shards[i].is_held ||
            status->shards[i].lost_epoch != 0)
            json_array_append_new(shards, shard_to_json(i, &status->shards[i]));
    /* clang-format off */
    ZD_SCOPED(zd_document_free) json_t *json = json_pack("{ss so sb sI sI sI so sI sO*}",
        "node", status->name,
        "id", zd_document_hex(status->id),
        "stopped", status->has_stopped,
        "generation", (json_int_t)status->generation,
        "refused_generation", (json_int_t)status->refused_generation,
        "purged_revision", (json_int_t)status->purged_revision,
        "shards", shards,
        "committer", (json_int_t)status->committer,
        "released", status->released);
    /* clang-format on */
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, json, JSON_COMPACT);
    zd_put_sized(out, zd_buf_slice(&text));
    zd_put(out, status->report);
}

zd_node_status *zd_node_status_read(zd_slice body, int shard_count)
{
    zd_scan scan = zd_scan_of(body);
    ZD_SCOPED(zd_document_free)
    json_t *json = zd_document_parse(zd_take_sized(&scan), "a heartbeat", &(zd_error){0});
    if (*zd_member_text(json, "node") == '\0')
        return NULL;
    zd_node_status *status = zd_node_status_new(shard_count);
    zd_arena *arena = &status->arena;
    status->name = zd_member_copy(arena, json, "node");
    status->id = zd_member_hex(json, "id");
    status->has_stopped = zd_member_is_true(json, "stopped");
    status->generation = zd_member_unsigned(json, "generation");
    status->refused_generation = zd_member_unsigned(json, "refused_generation");
    status->purged_revision = zd_member_unsigned(json, "purged_revision");
    status->committer = zd_member_unsigned(json, "committer");
    status->released = json_incref(json_object_get(json, "released"));
    zd_slice report = zd_scan_rest(&scan);
    status->report = (zd_slice){zd_arena_copy(arena, report.data, report.len), report.len};
    size_t index;
    const json_t *shard;
    json_array_foreach (json_object_get(json, "shards"), index, shard)
        if (zd_member_unsigned(shard, "shard") < (uint64_t)shard_count)
            status->shards[zd_member_unsigned(shard, "shard")] = (zd_shard_status){
                zd_member_is_true(shard, "copy"),       zd_member_is_true(shard, "held"),
                zd_member_is_true(shard, "open"),       zd_member_unsigned(shard, "epoch"),
                zd_member_unsigned(shard, "commit"),    zd_member_copy(arena, shard, "problem"),
                zd_member_unsigned(shard, "lost_epoch")};
    return status;
}
