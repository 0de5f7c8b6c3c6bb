/* A claim file holds {"file": name} or {"topic", "partition"}. Serial numbers continue from those
 * in the cluster metadata, which are {"last": serial, "partitions": {"TOPIC PARTITION": source}}.
 */
#include "source_numbers.h"

#include <inttypes.h>

static char *next_path(const zd_cluster_metadata *metadata, const zd_source_numbers *known)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("sources/%" PRIu64, known->last_serial + 1);
    return zd_cluster_metadata_path(metadata, below);
}

static bool read_claim(const zd_cluster_metadata *metadata, zd_source_numbers *known, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = next_path(metadata, known);
    ZD_SCOPED(zd_document_free) json_t *claim = zd_storage_get_json(metadata->storage, path, err);
    if (claim == NULL)
        return false;
    known->last_serial++;
    zd_cursor claimed = {.partition = (int32_t)zd_member_long(claim, "partition"),
                         .topic = zd_member_text(claim, "topic")};
    claimed.source = zd_partition_source(claimed.partition, known->last_serial);
    if (*claimed.topic != '\0')
        zd_offset_map_note(&known->partitions, &claimed);
    return true;
}

static void inherit(const zd_cluster_metadata *metadata, zd_source_numbers *known)
{
    const json_t *inherited = json_object_get(metadata->shared_config, "sources"), *source;
    ZD_SCOPED(zd_arena_free) zd_arena topics = {0};
    const char *name;
    known->last_serial = (uint64_t)zd_member_long(inherited, "last");
    json_object_foreach (json_object_get(inherited, "partitions"), name, source) {
        zd_cursor partition = {.source = zd_document_unhex(source)};
        partition.topic = zd_partition_name_parse(&topics, name, &partition.partition);
        zd_offset_map_note(&known->partitions, &partition);
    }
}

bool zd_source_numbers_refresh(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                               zd_error *err)
{
    if (known->last_serial == 0)
        inherit(metadata, known);
    while (read_claim(metadata, known, err))
        continue;
    return err->kind == ZD_ERROR_NOT_FOUND;
}

void zd_source_numbers_free(zd_source_numbers *known)
{
    zd_offset_map_free(&known->partitions);
}

json_t *zd_source_numbers_to_json(const zd_source_numbers *known)
{
    json_t *partitions = json_object();
    ZD_EACH (each, known->partitions.cursors) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("%s %d", each->topic, each->partition);
        json_object_set_new(partitions, name, zd_document_hex(each->source));
    }
    return json_pack("{sI so}", "last", (json_int_t)known->last_serial, "partitions", partitions);
}

uint64_t zd_source_numbers_find(const zd_source_numbers *known, const char *topic,
                                int32_t partition)
{
    const zd_cursor *found = zd_offset_map_find(
        &known->partitions, &(zd_cursor){.partition = partition, .topic = topic});
    return found ? found->source : 0;
}

/* Tries to claim the next serial number, and notes the winning claim, whichever node made it. */
static bool try_claim(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                      const json_t *claim, bool *won, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(metadata, "sources"),
         *path = next_path(metadata, known);
    if (!zd_cluster_metadata_check_current(metadata, err))
        return false;
    *won = zd_storage_put_json(metadata->storage, path, claim, ZD_PUT_IF_ABSENT | ZD_PUT_SYNC, err);
    return (*won || err->kind == ZD_ERROR_CONFLICT) &&
           zd_storage_sync_folder(metadata->storage, folder, err) &&
           read_claim(metadata, known, err);
}

bool zd_source_numbers_renew(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                             const char *topic, int32_t partition, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *claim = json_pack("{ss si}", "topic", topic, "partition", partition);
    uint64_t previous = zd_source_numbers_find(known, topic, partition);
    bool won, ok = zd_source_numbers_refresh(metadata, known, err);
    while (ok && zd_source_numbers_find(known, topic, partition) == previous)
        ok = try_claim(metadata, known, claim, &won, err);
    return ok;
}

bool zd_source_numbers_add_file(const zd_cluster_metadata *metadata, zd_source_numbers *known,
                                const char *name, uint64_t *source, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *claim = json_pack("{so}", "file", zd_document_text(name));
    bool won = false, ok = zd_source_numbers_refresh(metadata, known, err);
    while (ok && !won) {
        *source = known->last_serial + 1;
        ok = try_claim(metadata, known, claim, &won, err);
    }
    return ok;
}
