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

zd_cursors zd_source_offsets_list_safe(zd_source_offsets *ingestion, uint32_t table_id)
{
    ZD_LOCK(&ingestion->lock);
    zd_cursors cursors = {0};
    ZD_EACH (cursor, ingestion->safe.cursors)
        if (cursor->table_id == table_id)
            ZD_PUSH(cursors, *cursor);
    return cursors;
}

/* A table that must be rebuilt first reads nothing. */
static bool reads_topic(const zd_cluster *cluster, const zd_table *table, const char *topic)
{
    return zd_table_reads_topic(table, topic) && zd_cluster_schema(cluster, table) != NULL;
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

/* It names the tables that the offset is for, since one that is added later starts afresh. */
static char *note_for(const zd_cluster *cluster, const zd_partition_offset *position)
{
    uint64_t readers = 0;
    ZD_EACH (table, cluster->config->tables)
        if (reads_topic(cluster, table, position->topic))
            readers += zd_hash(zd_slice_of(table->name), zd_cluster_schema(cluster, table)->id);
    return zd_format(
        "zipperd %s %016" PRIx64 " %016" PRIx64, cluster->metadata.name,
        zd_source_numbers_find(&cluster->ingestion.sources, position->topic, position->partition),
        readers);
}

/* The manifests know a table by its name. Those from before it was rebuilt have the old table's
 * offsets. */
static bool have_all_reached(const zd_merged_manifest *merged_manifest, uint64_t revision)
{
    for (int shard = 0; shard < merged_manifest->metadata->shards; shard++)
        if (merged_manifest->parts[shard].ingested.revision < revision)
            return false;
    return true;
}

/* The offsets that the adoption of a rebuild gave the reader. Returns the revision that did so, or
 * 0. */
static uint64_t read_first_offsets(const json_t *document, uint32_t reader_id, zd_offset_map *out)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%u", reader_id);
    const json_t *first = json_object_get(json_object_get(document, "first_offsets"), name),
                 *offset;
    size_t index;
    json_array_foreach (json_object_get(first, "offsets"), index, offset)
        zd_offset_map_note(
            out, &(zd_cursor){reader_id, (int32_t)zd_member_long(offset, "partition"),
                              zd_member_text(offset, "topic"), zd_member_hex(offset, "source"),
                              zd_member_long(offset, "next"), .last = -1});
    return zd_member_unsigned(first, "revision");
}

/* Notes the lowest offsets that any shard has published. */
static void follow_manifests(zd_cluster *cluster, const zd_table *table,
                             const zd_partition_offsets *partitions)
{
    const zd_schema *schema = zd_cluster_schema(cluster, table);
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(&cluster->log);
    if (schema == NULL ||
        !have_all_reached(&cluster->merged_manifest,
                          read_first_offsets(document, schema->id, &cluster->ingestion.safe)))
        return;
    ZD_EACH (position, *partitions) {
        const zd_cursor *published =
            zd_ingested_find(&cluster->merged_manifest.whole.ingested, table->name, position->topic,
                             position->partition);
        if (published == NULL || !zd_table_reads_topic(table, position->topic))
            continue;
        zd_cursor cursor = *published;
        cursor.table_id = schema->id;
        zd_offset_map_note(&cluster->ingestion.safe, &cursor);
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
            if (!reads_topic(cluster, table, position->topic))
                continue;
            zd_cursor cursor = cursor_of(cluster, table, position);
            zd_offset_map_note(&cluster->ingestion.safe, &cursor);
        }
    }
}

static void note_positions(zd_cluster *cluster, const zd_partition_offsets *committed,
                           const zd_names *notes)
{
    zd_source_offsets *ingestion = &cluster->ingestion;
    ZD_LOCK(&ingestion->lock);
    zd_source_numbers_read(&cluster->log, &ingestion->sources);
    note_former_partitions(cluster, committed);
    ZD_EACH (table, cluster->config->tables)
        follow_manifests(cluster, table, committed);
    ZD_EACH (position, *committed) {
        ZD_SCOPED(zd_text_free) char *note = note_for(cluster, position);
        bool is_ours = strcmp(note, notes->items[position - committed->items]) == 0;
        ZD_EACH (table, cluster->config->tables) {
            if (!reads_topic(cluster, table, position->topic))
                continue;
            zd_cursor cursor = cursor_of(cluster, table, position);
            zd_offset_map_resume(&ingestion->safe, &cursor);
            if (is_ours)
                cursor.next = ZD_MAX(cursor.next, position->offset);
            if (cursor.source != 0)
                zd_offset_map_note(&ingestion->safe, &cursor);
        }
    }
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
    /* The log is read last, so that it has the rebuild behind any of these commits. */
    if (!zd_merged_manifest_refresh(&cluster->merged_manifest, err) ||
        !zd_definitions_refresh(&cluster->definitions, err))
        return false;
    note_positions(cluster, &committed, &notes);
    return true;
}

static bool file_source(void *context, const char *name, uint64_t *source, zd_error *err)
{
    (void)name;
    zd_cluster *cluster = context;
    /* Ask Kafka first, so that a load fails before it does anything if Kafka is down. */
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    return zd_internal_topic_offsets(&cluster->topic, ZD_LATEST, &ends, err) &&
           zd_new_file_source(&cluster->log, cluster->definitions.rebuild, source, err);
}

static uint64_t note_source(zd_source_offsets *ingestion, zd_cursor partition)
{
    ZD_LOCK(&ingestion->lock);
    if (partition.source != 0)
        zd_offset_map_note(&ingestion->sources.partitions, &partition);
    return zd_source_numbers_find(&ingestion->sources, partition.topic, partition.partition);
}

static bool partition_source(void *context, const char *topic, int32_t partition,
                             bool new_incarnation, uint64_t *source, zd_error *err)
{
    zd_cluster *cluster = context;
    zd_cursor known = {.partition = partition, .topic = topic};
    known.source = note_source(&cluster->ingestion, known);
    if ((new_incarnation || known.source == 0) &&
        !zd_renew_partition_source(&cluster->log, topic, partition, &known.source, err))
        return false;
    *source = note_source(&cluster->ingestion, known);
    return true;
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
        if (!reads_topic(cluster, table, position->topic))
            continue;
        zd_cursor unread = cursor_of(cluster, table, position);
        const zd_cursor *safe = zd_offset_map_find(&cluster->ingestion.safe, &unread);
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
    zd_kafka *kafka = cluster->ingestion.kafka = zd_kafka_open_live(cluster->config, err);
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
