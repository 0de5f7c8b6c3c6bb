/* Distinguishes a partition from an earlier one of the same name. A topic that is deleted and
 * created again reuses its offsets, and librdkafka keeps reading without an error. So the offset
 * and digest of one message serve as the partition's fingerprint, and that message is read again.
 * Different bytes at that offset mean that the partition was recreated.
 *
 * The newest message read proves nothing by itself, since it may already come from the new
 * partition. It becomes the trusted fingerprint only after the previous fingerprint has been
 * checked again. The state keeps the trusted fingerprints, so they survive a crash. The first
 * message ever read has no previous fingerprint, and is trusted at once. */
#include "partition_fingerprint.h"

#include "pipeline.h"

#include "zipperd/engine/masks.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each trusted fingerprint is a document in this group, named by its source number, so that storing
 * one costs the same however many there are. Earlier releases kept them all as the members of one
 * document of this name, which is still read. */
static const char group[] = ZD_FINGERPRINTS_DOCUMENT;

/* Each check of a partition fetches a batch, so a round checks only some of the idle partitions. */
static const size_t idle_partitions_per_round = 64;
/* An older fingerprint serves as well as a new one, so a round need not write them all. */
static const size_t renewals_per_round = 256;

typedef struct {
    int64_t offset; /* -1 for none */
    uint64_t digest;
} fingerprint;

typedef struct {
    uint64_t source;
    fingerprint trusted, newest;
    const fingerprint *checking; /* the fingerprint that is being read */
    bool answered;               /* Kafka has answered for the trusted offset */
} fingerprint_check;

typedef struct {
    const zd_partition_offsets *offsets;
    fingerprint_check *items; /* one for each partition */
    bool *recreated;
    unsigned round;
} check_round;

static void check_round_free(check_round *work)
{
    free(work->items);
}

static char *document_name(uint64_t source)
{
    return zd_format("%s/%" PRIx64, group, source);
}

static bool set_trusted(const zd_ingest_state *state, uint64_t source, fingerprint trusted,
                        zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = document_name(source);
    ZD_SCOPED(zd_document_free)
    json_t *document = json_pack("{sI so}", "offset", (json_int_t)trusted.offset, "digest",
                                 zd_document_hex(trusted.digest));
    return state->fingerprints->put(state->fingerprints, name, document, false, err);
}

bool zd_trust_first_messages(const zd_ingest_state *state, zd_first_messages *first_messages,
                             zd_error *err)
{
    ZD_EACH (first, *first_messages)
        if (!set_trusted(state, first->source, (fingerprint){first->offset, first->digest}, err))
            return false;
    first_messages->count = 0;
    return true;
}

/* Gives an object of all the fingerprints by their documents' names. The document of an earlier
 * release is among them, under the name of the group. */
static bool read_documents(const zd_ingest_state *state, json_t *out, zd_error *err)
{
    json_t *released = NULL;
    if (!state->fingerprints->get(state->fingerprints, group, &released, err))
        return false;
    if (released != NULL)
        json_object_set_new(out, group, released);
    return state->fingerprints->list(state->fingerprints, group, out, err);
}

static bool read_trusted(const json_t *documents, const zd_ingest_state *state,
                         const zd_partition_offset *partition_offset, fingerprint_check *item,
                         zd_error *err)
{
    if (!state->sources.partition_source(state->sources.context, partition_offset->topic,
                                         partition_offset->partition, false, &item->source, err))
        return false;
    ZD_SCOPED(zd_text_free) char *name = document_name(item->source);
    const json_t *stored = json_object_get(documents, name);
    if (stored == NULL)
        stored = json_object_get(json_object_get(documents, group), basename(name));
    if (stored != NULL)
        item->trusted = item->newest =
            (fingerprint){zd_member_long(stored, "offset"), zd_member_hex(stored, "digest")};
    return true;
}

/* A partition that has no saved offset has no fingerprint. */
static bool read_fingerprints(check_round *work, const zd_ingest_state *state, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *documents = json_object();
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    if (!read_documents(state, documents, err) ||
        !state->sources.list_cursors(state->sources.context, &saved, err))
        return false;
    for (size_t i = 0; i < work->offsets->count; i++)
        work->items[i].trusted.offset = work->items[i].newest.offset = -1;
    ZD_EACH (cursor, saved.cursors) {
        const zd_partition_offset *partition_offset =
            zd_partition_offsets_find(work->offsets, cursor->topic, cursor->partition);
        if (partition_offset == NULL)
            continue;
        fingerprint_check *item = &work->items[partition_offset - work->offsets->items];
        if (item->source == 0 && !read_trusted(documents, state, partition_offset, item, err))
            return false;
        if (item->source == cursor->source && cursor->last > item->newest.offset)
            item->newest = (fingerprint){cursor->last, cursor->last_digest};
    }
    return true;
}

/* If retention or compaction has removed the fingerprint's message, the check proves nothing. */
static void compare_to_fingerprint(void *context, const zd_delivery *delivery)
{
    check_round *work = context;
    size_t index =
        (size_t)(zd_partition_offsets_find(work->offsets, delivery->topic, delivery->partition) -
                 work->offsets->items);
    fingerprint_check *item = &work->items[index];
    const fingerprint *checking = item->checking;
    item->answered |= checking == &item->trusted;
    if (delivery->kind == ZD_MESSAGE && delivery->offset == checking->offset &&
        !zd_message_has_digest(delivery->value, delivery->time, checking->digest))
        work->recreated[index] = true;
}

static bool has_moved(const fingerprint_check *item)
{
    return item->newest.offset > item->trusted.offset;
}

static bool is_due(const check_round *work, size_t index, size_t partitions_per_round)
{
    size_t rounds_per_cycle = 1 + work->offsets->count / partitions_per_round;
    return work->round == ZD_THOROUGH || index % rounds_per_cycle == work->round % rounds_per_cycle;
}

typedef enum { trusted_fingerprints, newest_fingerprints } fingerprint_kind;

static bool check_fingerprints(check_round *work, fingerprint_kind which, zd_kafka *kafka,
                               int64_t timeout, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets wanted = {0};
    for (size_t i = 0; i < work->offsets->count; i++) {
        const zd_partition_offset *partition_offset = &work->offsets->items[i];
        fingerprint_check *item = &work->items[i];
        item->checking = which == newest_fingerprints ? &item->newest : &item->trusted;
        if (partition_offset->offset != ZD_UNKNOWN_OFFSET && item->checking->offset >= 0 &&
            (has_moved(item) ||
             (which == trusted_fingerprints && is_due(work, i, idle_partitions_per_round))))
            zd_partition_offsets_add(&wanted, partition_offset->topic, partition_offset->partition,
                                     item->checking->offset);
    }
    return zd_kafka_peek(kafka, &wanted, timeout, compare_to_fingerprint, work, err);
}

static bool trust_newest(check_round *work, const zd_ingest_state *state, zd_error *err)
{
    for (size_t i = 0; i < work->offsets->count; i++) {
        const fingerprint_check *item = &work->items[i];
        if (work->recreated[i] || !has_moved(item) || !is_due(work, i, renewals_per_round) ||
            (item->trusted.offset >= 0 && !item->answered))
            continue;
        if (!set_trusted(state, item->source, item->newest, err))
            return false;
    }
    return true;
}

static bool examine(check_round *work, const zd_ingest_state *state, zd_kafka *kafka,
                    int64_t timeout, zd_error *err)
{
    work->items = zd_alloc(work->offsets->count, sizeof(fingerprint_check));
    memset(work->recreated, 0, work->offsets->count * sizeof *work->recreated);
    return read_fingerprints(work, state, err) &&
           check_fingerprints(work, trusted_fingerprints, kafka, timeout, err) &&
           (work->round != ZD_THOROUGH ||
            check_fingerprints(work, newest_fingerprints, kafka, timeout, err));
}

bool zd_find_recreated(const zd_ingest_state *state, zd_kafka *kafka,
                       const zd_partition_offsets *offsets, unsigned round, int64_t timeout,
                       bool *recreated, zd_error *err)
{
    ZD_SCOPED(check_round_free) check_round work = {offsets, NULL, recreated, round};
    return examine(&work, state, kafka, timeout, err) && trust_newest(&work, state, err);
}

bool zd_check_recreated(const zd_ingest_state *state, zd_kafka *kafka,
                        const zd_partition_offsets *offsets, int64_t timeout, bool *recreated,
                        zd_error *err)
{
    ZD_SCOPED(check_round_free) check_round work = {offsets, NULL, recreated, ZD_THOROUGH};
    return examine(&work, state, kafka, timeout, err);
}
