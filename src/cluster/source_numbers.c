/* A claim file holds {"file": name} or {"topic", "partition"}. Serial numbers continue from the
 * last one in the cluster metadata. */
#include "source_numbers.h"

#include "zipperd/file.h"
#include "zipperd/store.h"
#include "zipperd/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static uint64_t next_serial(const zd_sources *sources)
{
    return (uint64_t)zd_member_long(sources->known, "last") + 1;
}

static char *next_path(const zd_sources *sources)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("sources/%" PRIu64, next_serial(sources));
    return zd_cluster_metadata_path(sources->metadata, below);
}

static char *partition_name(const char *topic, int32_t partition)
{
    return zd_format("%s %d", topic, partition);
}

static void note_claim(zd_sources *sources, const json_t *claim)
{
    uint64_t serial = next_serial(sources);
    json_object_set_new(sources->known, "last", json_integer((json_int_t)serial));
    if (json_object_get(claim, "topic") == NULL)
        return;
    int32_t partition = (int32_t)zd_member_long(claim, "partition");
    ZD_SCOPED(zd_text_free) char *name = partition_name(zd_member_text(claim, "topic"), partition);
    json_object_set_new(json_object_get(sources->known, "partitions"), name,
                        zd_document_hex(zd_partition_source(partition, serial)));
}

static bool read_claim(zd_sources *sources, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *claim = zd_document_read(path, err);
    if (claim != NULL)
        note_claim(sources, claim);
    return claim != NULL;
}

bool zd_sources_refresh(zd_sources *sources, zd_error *err)
{
    const json_t *inherited = json_object_get(sources->metadata->shared_config, "sources");
    if (sources->known == NULL)
        sources->known =
            inherited ? json_deep_copy(inherited) : json_pack("{si s{}}", "last", 0, "partitions");
    for (;;) {
        ZD_SCOPED(zd_text_free) char *path = next_path(sources);
        if (!zd_file_exists(path))
            return true;
        if (!read_claim(sources, path, err))
            return false;
    }
}

void zd_sources_free(zd_sources *sources)
{
    zd_document_free(&sources->known);
}

uint64_t zd_sources_of(const zd_sources *sources, const char *topic, int32_t partition)
{
    ZD_SCOPED(zd_text_free) char *name = partition_name(topic, partition);
    return zd_document_unhex(json_object_get(json_object_get(sources->known, "partitions"), name));
}

zd_partition_offsets zd_sources_partitions(const zd_sources *sources)
{
    zd_partition_offsets partitions = {0};
    const char *name;
    const json_t *source;
    json_object_foreach (json_object_get(sources->known, "partitions"), name, source) {
        size_t topic_len = strcspn(name, " ");
        ZD_SCOPED(zd_text_free) char *topic = zd_format("%.*s", (int)topic_len, name);
        zd_partition_offsets_add(&partitions, topic, (int32_t)strtol(name + topic_len, NULL, 10),
                                 0);
    }
    return partitions;
}

/* Tries to claim the next serial number, and notes the winning claim, whichever node made it. */
static bool try_claim(zd_sources *sources, const json_t *claim, bool *won, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(sources->metadata, "sources"),
         *path = next_path(sources), *draft = zd_format("%s/.%016" PRIx64, folder, zd_random());
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, claim, JSON_COMPACT);
    if (!zd_cluster_metadata_check_current(sources->metadata, err) ||
        !zd_folder_make(folder, err) || !zd_file_write(draft, zd_buf_slice(&text), err))
        return false;
    *won = zd_file_link(draft, path);
    bool ok = *won || errno == EEXIST || zd_fail_errno(err, "cannot make %s", path);
    unlink(draft); /* a leftover draft is harmless */
    return ok && zd_folder_sync(folder, err) && read_claim(sources, path, err);
}

bool zd_sources_renew(zd_sources *sources, const char *topic, int32_t partition, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *claim = json_pack("{ss si}", "topic", topic, "partition", partition);
    uint64_t previous = zd_sources_of(sources, topic, partition);
    bool won, ok = zd_sources_refresh(sources, err);
    while (ok && zd_sources_of(sources, topic, partition) == previous)
        ok = try_claim(sources, claim, &won, err);
    return ok;
}

bool zd_sources_add_file(zd_sources *sources, const char *name, uint64_t *source, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *claim = json_pack("{so}", "file", zd_document_text(name));
    bool won = false, ok = zd_sources_refresh(sources, err);
    while (ok && !won) {
        *source = next_serial(sources);
        ok = try_claim(sources, claim, &won, err);
    }
    return ok;
}
