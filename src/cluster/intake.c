/* The first stage's start: which source partitions this node reads, and from where.
 *
 * All below a cursor is safe once its mark is in the internal topic. Three things say so: this
 * process's own marks, the group's offsets, and the manifests of all shards. The group's count only
 * with the note that a node of this cluster gave them. So the worst that a lost, reset or foreign
 * offset can do is to have some messages read again. */
#include "parts.h"

#include "zipperd/clock.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t question_timeout = 3 * ZD_SECOND;

void zd_intake_note_safe(zd_intake *intake, const zd_cursors *cursors)
{
    ZD_LOCK(&intake->lock);
    ZD_EACH (cursor, *cursors)
        zd_book_note(&intake->safe, cursor);
}

/* With nothing read. The caller holds the lock, here and in the next two. */
static zd_cursor cursor_of(const zd_cluster *cluster, const zd_table *table, const zd_place *place)
{
    return (zd_cursor){
        .table_id = zd_cluster_schema(cluster, table)->id,
        .partition = place->partition,
        .topic = place->topic,
        .source = zd_sources_of(&cluster->intake.sources, place->topic, place->partition),
        .next = -1,
        .last = -1,
    };
}

static char *note_for(const zd_cluster *cluster, const zd_place *place)
{
    return zd_format("zipperd %s %016" PRIx64, cluster->charter.name,
                     zd_sources_of(&cluster->intake.sources, place->topic, place->partition));
}

/* Moves the cursor to where the shard that is furthest behind has published. */
static void follow_manifests(const zd_overview *overview, const zd_table *table, zd_cursor *cursor)
{
    ZD_SCOPED(zd_text_free)
    char *name = zd_intake_name(table->name, cursor->topic, cursor->partition);
    zd_cursor lowest = *cursor;
    for (int shard = 0; shard < overview->charter->shards; shard++) {
        const json_t *intake = overview->parts[shard].intake;
        if (zd_document_unhex(json_object_get(json_object_get(intake, "lives"), name)) !=
            cursor->source)
            return;
        int64_t next = zd_member_long(json_object_get(intake, "offsets"), name);
        if (shard > 0 && next >= lowest.next)
            continue;
        const json_t *witness = json_object_get(json_object_get(intake, "witnesses"), name);
        lowest.next = next;
        lowest.last = zd_member_long(witness, "offset");
        lowest.last_digest = zd_document_unhex(json_object_get(witness, "digest"));
    }
    *cursor = lowest;
}

/* Partitions that were read once and that Kafka no longer has keep a cursor, as they do on one
 * machine. That is how their topic is known to be missing. */
static void note_former_partitions(zd_cluster *cluster, const zd_places *present)
{
    ZD_SCOPED(zd_places_free) zd_places known = zd_sources_partitions(&cluster->intake.sources);
    ZD_EACH (place, known) {
        if (zd_places_have_topic(present, place->topic))
            continue;
        ZD_EACH (table, cluster->config->tables) {
            zd_cursor cursor = cursor_of(cluster, table, place);
            if (zd_table_reads_topic(table, place->topic))
                zd_book_note(&cluster->intake.safe, &cursor);
        }
    }
}

static bool note_positions(zd_cluster *cluster, const zd_places *committed, const zd_names *notes,
                           zd_error *err)
{
    zd_intake *intake = &cluster->intake;
    ZD_LOCK(&intake->lock);
    if (!zd_sources_refresh(&intake->sources, err))
        return false;
    note_former_partitions(cluster, committed);
    ZD_EACH (place, *committed) {
        ZD_SCOPED(zd_text_free) char *note = note_for(cluster, place);
        bool is_ours = strcmp(note, notes->items[place - committed->items]) == 0;
        ZD_EACH (table, cluster->config->tables) {
            zd_cursor cursor = cursor_of(cluster, table, place);
            if (cursor.source == 0 || !zd_table_reads_topic(table, place->topic))
                continue;
            follow_manifests(&cluster->overview, table, &cursor);
            if (is_ours)
                cursor.next = ZD_MAX(cursor.next, place->offset);
            zd_book_note(&intake->safe, &cursor);
        }
    }
    return true;
}

static bool locate(zd_relay *relay, zd_kafka *kafka, const zd_places *places, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    if (cluster->charter.token == 0)
        return true;
    ZD_SCOPED(zd_places_free) zd_places committed = zd_places_copy(places);
    ZD_SCOPED(zd_names_free) zd_names notes = {0};
    if (!zd_kafka_committed(kafka, &committed, question_timeout, &notes, err))
        return false;
    ZD_LOCK(&cluster->overseeing);
    return zd_overview_refresh(&cluster->overview, err) &&
           note_positions(cluster, &committed, &notes, err);
}

static bool file_source(zd_relay *relay, const char *name, uint64_t *source, zd_error *err)
{
    /* So that a load fails at once, and whole, if Kafka is away. */
    ZD_SCOPED(zd_places_free) zd_places ends = {0};
    if (!zd_topic_offsets(&zd_cluster_of(relay)->topic, ZD_LATEST, &ends, err))
        return zd_fail(err, "%s", err->text);
    zd_intake *intake = &zd_cluster_of(relay)->intake;
    ZD_LOCK(&intake->lock);
    return zd_sources_add_file(&intake->sources, name, source, err);
}

static bool partition_source(zd_relay *relay, const char *topic, int32_t partition, bool new_life,
                             uint64_t *source, zd_error *err)
{
    zd_intake *intake = &zd_cluster_of(relay)->intake;
    ZD_LOCK(&intake->lock);
    bool ok = (!new_life && zd_sources_of(&intake->sources, topic, partition) != 0) ||
              zd_sources_renew(&intake->sources, topic, partition, err);
    *source = zd_sources_of(&intake->sources, topic, partition);
    return ok;
}

static void read_cursor(zd_relay *relay, zd_cursor *cursor)
{
    zd_intake *intake = &zd_cluster_of(relay)->intake;
    ZD_LOCK(&intake->lock);
    const zd_cursor *safe = zd_book_find(&intake->safe, cursor);
    cursor->next = cursor->last = -1;
    if (safe != NULL && safe->source == cursor->source)
        *cursor = *safe;
}

static void list_cursors(zd_relay *relay, zd_cursors *out)
{
    zd_intake *intake = &zd_cluster_of(relay)->intake;
    ZD_LOCK(&intake->lock);
    ZD_EACH (cursor, intake->safe.cursors)
        ZD_PUSH(*out, *cursor);
}

static bool owns(zd_relay *relay, const char *topic, int32_t partition)
{
    zd_intake *intake = &zd_cluster_of(relay)->intake;
    ZD_LOCK(&intake->lock);
    return zd_places_find(&intake->owned, topic, partition) != NULL;
}

/* The lowest over the tables that read it, or -1. The caller holds the lock. */
static int64_t safe_offset(const zd_cluster *cluster, const zd_place *place)
{
    int64_t lowest = INT64_MAX;
    ZD_EACH (table, cluster->config->tables) {
        zd_cursor unread = cursor_of(cluster, table, place);
        const zd_cursor *safe = zd_book_find(&cluster->intake.safe, &unread);
        if (zd_table_reads_topic(table, place->topic))
            lowest = ZD_MIN(lowest, safe && safe->source == unread.source ? safe->next : -1);
    }
    return lowest;
}

/* Returns a digest of them. */
static uint64_t list_safe_offsets(zd_cluster *cluster, zd_places *out, zd_names *notes)
{
    ZD_LOCK(&cluster->intake.lock);
    uint64_t digest = 0;
    ZD_EACH (place, cluster->intake.owned) {
        int64_t offset = safe_offset(cluster, place);
        if (offset < 0)
            continue;
        zd_places_add(out, place->topic, place->partition, offset);
        digest = zd_hash(zd_slice_of(*ZD_PUSH(*notes, note_for(cluster, place))),
                         digest + (uint64_t)offset);
    }
    return digest;
}

static void commit(zd_relay *relay)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    zd_intake *intake = &cluster->intake;
    ZD_LOCK(&intake->grouping);
    ZD_SCOPED(zd_places_free) zd_places offsets = {0};
    ZD_SCOPED(zd_names_free) zd_names notes = {0};
    uint64_t digest = list_safe_offsets(cluster, &offsets, &notes);
    if (intake->membership != NULL && offsets.count > 0 && digest != intake->committed &&
        zd_membership_commit(intake->membership, &offsets, &notes))
        intake->committed = digest;
}

typedef struct {
    zd_intake *intake;
    const zd_places *owned;
} assignment;

static void set_owned(void *context)
{
    const assignment *given = context;
    ZD_LOCK(&given->intake->lock);
    zd_places_free(&given->intake->owned);
    given->intake->owned = zd_places_copy(given->owned);
}

static void gain(void *context, const zd_places *places)
{
    zd_cluster *cluster = context;
    zd_log(ZD_DEBUG, "reading %s", zd_count_of(places->count, "source partition").text);
    zd_service_steer(cluster->service, set_owned, &(assignment){&cluster->intake, places});
}

/* This group takes all partitions back at each rebalance. That is cheap, since none has a state. */
static void lose(void *context, const zd_places *places, bool orderly)
{
    (void)places, (void)orderly;
    gain(context, &(zd_places){0});
}

/* Returns the one before. */
static zd_membership *set_membership(zd_intake *intake, zd_membership *membership)
{
    ZD_LOCK(&intake->grouping);
    zd_membership *former = intake->membership;
    intake->membership = membership;
    return former;
}

bool zd_intake_start(zd_cluster *cluster, zd_error *err)
{
    zd_membership *membership = zd_membership_start(
        cluster->config,
        (zd_membership_terms){cluster->config->kafka.group, false, cluster, gain, lose}, err);
    set_membership(&cluster->intake, membership);
    return membership != NULL && zd_service_start_live(cluster->service, err);
}

bool zd_intake_stop(zd_cluster *cluster, zd_error *err)
{
    bool ok = zd_service_stop_live(cluster->service, err);
    zd_membership_stop(set_membership(&cluster->intake, NULL));
    return ok;
}

bool zd_intake_check_covered(zd_cluster *cluster, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *roster = zd_roster_read(&cluster->charter);
    ZD_LOCK(&cluster->ends.lock);
    ZD_EACH (place, cluster->ends.places)
        if (zd_roster_lag(roster, place->topic, place->partition) == NULL)
            return zd_fail(err,
                           "no node of this cluster reads %s[%d]; check that all nodes share "
                           "output_dir, and that nothing else is in the group \"%s\"",
                           place->topic, place->partition, cluster->config->kafka.group);
    return true;
}

void zd_intake_subscribe(zd_intake *intake, const zd_places *partitions)
{
    ZD_LOCK(&intake->grouping);
    if (intake->membership != NULL)
        zd_membership_subscribe(intake->membership, partitions);
}

void zd_intake_init(zd_cluster *cluster)
{
    cluster->intake = (zd_intake){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .sources.charter = &cluster->charter,
                                  .grouping = PTHREAD_MUTEX_INITIALIZER};
    zd_relay *relay = &cluster->relay;
    relay->locate = locate;
    relay->file_source = file_source;
    relay->partition_source = partition_source;
    relay->read_cursor = read_cursor;
    relay->list_cursors = list_cursors;
    relay->owns = owns;
    relay->commit = commit;
}

void zd_intake_free(zd_intake *intake)
{
    zd_sources_free(&intake->sources);
    zd_book_free(&intake->safe);
    zd_places_free(&intake->owned);
}
