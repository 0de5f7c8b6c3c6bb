/* The start of the first stage: decides which source partitions this node reads, and from which
 * offsets. An offset is safe once its offset marker is in the internal topic. There are three
 * sources for that: this process's own markers, the consumer group's offsets, and the manifests of
 * all shards. A group offset counts only if it carries the note that this cluster's nodes commit
 * with it. So a lost, reset or foreign offset can at worst cause some messages to be read again. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t request_timeout = 3 * ZD_SECOND;

void zd_source_offsets_note_safe(zd_source_offsets *ingestion, const zd_cursors *cursors)
{
    ZD_LOCK(&ingestion->lock);
    ZD_EACH (cursor, *cursors)
        zd_offset_map_note(&ingestion->safe, cursor);
}

void zd_source_offsets_read_safe(zd_source_offsets *ingestion, zd_cursor *cursor)
{
    ZD_LOCK(&ingestion->lock);
    zd_offset_map_resume(&ingestion->safe, cursor);
}

/* Returns a cursor that has read nothing. The caller holds the ingestion lock, as for note_for. */
static zd_cursor cursor_of(const zd_cluster *cluster, const zd_table *table,
                           const zd_partition_offset *position)
{
    return (zd_cursor){
        .table_id = zd_cluster_schema(cluster, table)->id,
        .partition = position->partition,
        .topic = position->topic,
        .source = zd_source_numbers_find(&cluster->ingestion.sources, position->topic,
                                         position->partition),
        .next = -1,
        .last = -1,
    };
}

static char *note_for(const zd_cluster *cluster, const zd_partition_offset *position)
{
    return zd_format(
        "zipperd %s %016" PRIx64, cluster->metadata.name,
        zd_source_numbers_find(&cluster->ingestion.sources, position->topic, position->partition));
}

/* Moves the cursor to the lowest offset that any shard has published. */
static void follow_manifests(const zd_merged_manifest *merged_manifest, const zd_table *table,
                             zd_cursor *cursor)
{
    const zd_cursor *lowest = NULL;
    for (int shard = 0; shard < merged_manifest->metadata->shards; shard++) {
        const zd_cursor *published = zd_ingested_find(
            &merged_manifest->parts[shard].ingested, table->name, cursor->topic, cursor->partition);
        if (published == NULL || published->source != cursor->source)
            return;
        if (lowest == NULL || published->next < lowest->next)
            lowest = published;
    }
    if (lowest != NULL) {
        cursor->next = lowest->next;
        cursor->last = lowest->last;
        cursor->last_digest = lowest->last_digest;
    }
}

/* A partition that was read once keeps its cursor after Kafka loses its topic, as on a single
 * machine. That cursor is how the missing topic is noticed. */
static void note_former_partitions(zd_cluster *cluster, const zd_partition_offsets *present)
{
    ZD_EACH (known, cluster->ingestion.sources.partitions.cursors) {
        const zd_partition_offset *position =
            &(zd_partition_offset){(char *)known->topic, known->partition, 0};
        if (zd_partition_offsets_have_topic(present, position->topic))
            continue;
        ZD_EACH (table, cluster->config->tables) {
            zd_cursor cursor = cursor_of(cluster, table, position);
            if (zd_table_reads_topic(table, position->topic))
                zd_offset_map_note(&cluster->ingestion.safe, &cursor);
        }
    }
}

static bool note_positions(zd_cluster *cluster, const zd_partition_offsets *committed,
                           const zd_names *notes, zd_error *err)
{
    zd_source_offsets *ingestion = &cluster->ingestion;
    ZD_LOCK(&ingestion->lock);
    if (!zd_source_numbers_refresh(&cluster->metadata, &ingestion->sources, err))
        return false;
    note_former_partitions(cluster, committed);
    ZD_EACH (position, *committed) {
        ZD_SCOPED(zd_text_free) char *note = note_for(cluster, position);
        bool is_ours = strcmp(note, notes->items[position - committed->items]) == 0;
        ZD_EACH (table, cluster->config->tables) {
            zd_cursor cursor = cursor_of(cluster, table, position);
            if (cursor.source == 0 || !zd_table_reads_topic(table, position->topic))
                continue;
            follow_manifests(&cluster->merged_manifest, table, &cursor);
            if (is_ours)
                cursor.next = ZD_MAX(cursor.next, position->offset);
            zd_offset_map_note(&ingestion->safe, &cursor);
        }
    }
    return true;
}

static bool refresh(void *context, zd_kafka *kafka, const zd_partition_offsets *partitions,
                    zd_error *err)
{
    zd_cluster *cluster = context;
    if (cluster->metadata.token == 0)
        return true;
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets committed = zd_partition_offsets_copy(partitions);
    ZD_SCOPED(zd_names_free) zd_names notes = {0};
    if (!zd_kafka_committed(kafka, &committed, request_timeout, &notes, err))
        return false;
    ZD_LOCK(&cluster->merged_manifest_lock);
    return zd_merged_manifest_refresh(&cluster->merged_manifest, err) &&
           note_positions(cluster, &committed, &notes, err);
}

static bool file_source(void *context, const char *name, uint64_t *source, zd_error *err)
{
    zd_cluster *cluster = context;
    /* Ask Kafka first, so that a load fails before it does anything if Kafka is down. */
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (!zd_internal_topic_offsets(&cluster->topic, ZD_LATEST, &ends, err))
        return false;
    ZD_LOCK(&cluster->ingestion.lock);
    return zd_source_numbers_add_file(&cluster->metadata, &cluster->ingestion.sources, name, source,
                                      err);
}

static bool partition_source(void *context, const char *topic, int32_t partition,
                             bool new_incarnation, uint64_t *source, zd_error *err)
{
    zd_cluster *cluster = context;
    zd_source_numbers *known = &cluster->ingestion.sources;
    ZD_LOCK(&cluster->ingestion.lock);
    bool ok = (!new_incarnation && zd_source_numbers_find(known, topic, partition) != 0) ||
              zd_source_numbers_renew(&cluster->metadata, known, topic, partition, err);
    *source = zd_source_numbers_find(known, topic, partition);
    return ok;
}

static bool list_cursors(void *context, zd_offset_map *out, zd_error *err)
{
    (void)err;
    zd_source_offsets *ingestion = &((zd_cluster *)context)->ingestion;
    ZD_LOCK(&ingestion->lock);
    ZD_EACH (cursor, ingestion->safe.cursors)
        zd_offset_map_note(out, cursor);
    return true;
}

static bool owns(void *context, const char *topic, int32_t partition)
{
    zd_source_offsets *ingestion = &((zd_cluster *)context)->ingestion;
    ZD_LOCK(&ingestion->lock);
    return zd_partition_offsets_find(&ingestion->owned, topic, partition) != NULL;
}

/* Returns the lowest safe offset among the tables that read the partition, or -1. The caller holds
 * the ingestion lock. */
static int64_t safe_offset(const zd_cluster *cluster, const zd_partition_offset *position)
{
    int64_t lowest = INT64_MAX;
    ZD_EACH (table, cluster->config->tables) {
        zd_cursor unread = cursor_of(cluster, table, position);
        const zd_cursor *safe = zd_offset_map_find(&cluster->ingestion.safe, &unread);
        if (zd_table_reads_topic(table, position->topic))
            lowest = ZD_MIN(lowest, safe && safe->source == unread.source ? safe->next : -1);
    }
    return lowest;
}

/* Returns a digest of the listed offsets and notes. */
static uint64_t list_safe_offsets(zd_cluster *cluster, zd_partition_offsets *out, zd_names *notes)
{
    ZD_LOCK(&cluster->ingestion.lock);
    uint64_t digest = 0;
    ZD_EACH (position, cluster->ingestion.owned) {
        int64_t offset = safe_offset(cluster, position);
        if (offset < 0)
            continue;
        zd_partition_offsets_add(out, position->topic, position->partition, offset);
        digest = zd_hash(zd_slice_of(*ZD_PUSH(*notes, note_for(cluster, position))),
                         digest + (uint64_t)offset);
    }
    return digest;
}

/* Commits only the offsets that are safe, whatever has been written. */
static bool commit(void *context, const zd_partition_offsets *written, bool is_last)
{
    (void)written, (void)is_last;
    zd_cluster *cluster = context;
    zd_error reported_by_ingestion;
    bool is_delivered = cluster->sink.drain(cluster, &reported_by_ingestion);
    zd_source_offsets *ingestion = &cluster->ingestion;
    ZD_LOCK(&ingestion->membership_lock);
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets offsets = {0};
    ZD_SCOPED(zd_names_free) zd_names notes = {0};
    uint64_t digest = list_safe_offsets(cluster, &offsets, &notes);
    if (ingestion->membership != NULL && offsets.count > 0 && digest != ingestion->committed &&
        zd_membership_commit(ingestion->membership, &offsets, &notes))
        ingestion->committed = digest;
    return is_delivered;
}

typedef struct {
    zd_source_offsets *ingestion;
    const zd_partition_offsets *owned;
} assignment;

static void set_owned(void *context)
{
    const assignment *given = context;
    ZD_LOCK(&given->ingestion->lock);
    zd_partition_offsets_free(&given->ingestion->owned);
    given->ingestion->owned = zd_partition_offsets_copy(given->owned);
}

static void on_assign(void *context, const zd_partition_offsets *partitions)
{
    zd_cluster *cluster = context;
    zd_log(ZD_DEBUG, "reading %s", zd_count_of(partitions->count, "source partition").text);
    zd_ingest_reassign(cluster->service.ingest, set_owned,
                       &(assignment){&cluster->ingestion, partitions});
}

/* This group revokes all partitions at each rebalance, which is cheap because none has state. */
static void on_revoke(void *context, const zd_partition_offsets *partitions, bool orderly)
{
    (void)partitions, (void)orderly;
    on_assign(context, &(zd_partition_offsets){0});
}

/* Returns the previous membership. */
static zd_membership *set_membership(zd_source_offsets *ingestion, zd_membership *membership)
{
    ZD_LOCK(&ingestion->membership_lock);
    zd_membership *former = ingestion->membership;
    ingestion->membership = membership;
    return former;
}

bool zd_cluster_start_reading(zd_cluster *cluster, zd_error *err)
{
    zd_kafka *kafka = cluster->ingestion.kafka = zd_kafka_open(cluster->config, err);
    if (kafka == NULL)
        return false;
    zd_membership *membership =
        zd_membership_start(cluster->config,
                            (zd_membership_settings){cluster->config->kafka.group, false, cluster,
                                                     on_assign, on_revoke},
                            err);
    set_membership(&cluster->ingestion, membership);
    if (membership != NULL)
        zd_ingest_start_live(cluster->service.ingest, kafka,
                             (zd_consumer_group){cluster, owns, commit, true});
    return membership != NULL;
}

bool zd_cluster_stop_reading(zd_service *service, zd_error *err)
{
    bool ok = zd_ingest_stop_live(service->ingest, &(bool){false}, err);
    zd_membership_stop(set_membership(&zd_cluster_of(service)->ingestion, NULL));
    return ok;
}

bool zd_source_offsets_check_covered(zd_cluster *cluster, zd_error *err)
{
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_read(cluster->config, &cluster->metadata);
    ZD_LOCK(&cluster->ends.lock);
    ZD_EACH (position, cluster->ends.partitions)
        if (zd_node_registry_lag(&registry, position->topic, position->partition) == NULL)
            return zd_fail(err,
                           "no node of this cluster reads %s[%d]; check that all nodes share "
                           "output_dir, and that nothing else is in the group \"%s\"",
                           position->topic, position->partition, cluster->config->kafka.group);
    return true;
}

static void subscribe(zd_source_offsets *ingestion, const zd_partition_offsets *partitions)
{
    ZD_LOCK(&ingestion->membership_lock);
    if (ingestion->membership != NULL)
        zd_membership_subscribe(ingestion->membership, partitions);
}

void zd_source_offsets_note_ends(void *context, const zd_table *only,
                                 const zd_partition_offsets *ends)
{
    zd_cluster *cluster = context;
    subscribe(&cluster->ingestion, ends);
    ZD_LOCK(&cluster->ends.lock);
    zd_partition_offsets_free(&cluster->ends.partitions);
    cluster->ends.partitions = zd_partition_offsets_copy(ends);
    cluster->ends.only = only;
    cluster->ends.generation++;
}

zd_sources zd_source_offsets_init(zd_cluster *cluster)
{
    cluster->ingestion = (zd_source_offsets){.lock = PTHREAD_MUTEX_INITIALIZER,
                                             .membership_lock = PTHREAD_MUTEX_INITIALIZER};
    return (zd_sources){cluster, refresh, list_cursors, file_source, partition_source};
}

void zd_source_offsets_free(zd_source_offsets *ingestion)
{
    zd_kafka_close(ingestion->kafka);
    zd_source_numbers_free(&ingestion->sources);
    zd_offset_map_free(&ingestion->safe);
    zd_partition_offsets_free(&ingestion->owned);
}
