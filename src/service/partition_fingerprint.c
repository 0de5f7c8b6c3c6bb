/* Tells a partition from another of the same name. A topic that is deleted and made again gives its
 * offsets out anew, and librdkafka reads on without a word. So a message that was read before is
 * read again, as a witness: other bytes at its offset mean another partition.
 *
 * The newest message read is no proof by itself, since it may already be of the new partition. It
 * is trusted only once the witness before it has been seen again. The state keeps the trusted ones,
 * so a crash loses no evidence. The first message ever read has none before it, and is trusted at
 * once. */
#include "partition_fingerprint.h"

#include "pipeline.h"

#include <inttypes.h>
#include <stdlib.h>

/* Maps each source number to its trusted witness. */
static const char document_name[] = "witnesses";

/* Each look at a partition fetches a batch, so those that are idle take turns. */
static const size_t idle_partitions_per_round = 64;

typedef struct {
    int64_t offset; /* -1 for none */
    uint64_t digest;
} fingerprint;

typedef struct {
    uint64_t source;
    fingerprint trusted, newest;
    const fingerprint *called; /* the one that is being read */
    bool answered;             /* Kafka has shown what is at the trusted one's offset */
} fingerprint_check;

typedef struct {
    const zd_partition_offsets *places;
    fingerprint_check *items; /* one for each place */
    bool *recreated;
    unsigned round;
} hearing;

static void hearing_free(hearing *work)
{
    free(work->items);
}

static char *member_name(uint64_t source)
{
    return zd_format("%" PRIx64, source);
}

static bool read_document(zd_outlet *outlet, json_t **document, zd_error *err)
{
    bool ok = zd_outlet_get(outlet, document_name, document, err);
    if (ok && *document == NULL)
        *document = json_object();
    return ok;
}

static void set_trusted(json_t *document, uint64_t source, fingerprint trusted)
{
    ZD_SCOPED(zd_text_free) char *name = member_name(source);
    json_object_set_new(document, name,
                        json_pack("{sI so}", "offset", (json_int_t)trusted.offset, "digest",
                                  zd_document_hex(trusted.digest)));
}

bool zd_trust_first_messages(zd_outlet *outlet, zd_first_messages *firsts, zd_error *err)
{
    if (firsts->count == 0)
        return true;
    ZD_SCOPED(zd_document_free) json_t *document = NULL;
    if (!read_document(outlet, &document, err))
        return false;
    ZD_EACH (first, *firsts)
        set_trusted(document, first->source, (fingerprint){first->offset, first->digest});
    firsts->count = 0;
    return zd_outlet_put(outlet, document_name, document, err);
}

static bool read_trusted(const json_t *document, zd_outlet *outlet,
                         const zd_partition_offset *place, fingerprint_check *item, zd_error *err)
{
    if (!zd_outlet_partition_source(outlet, place->topic, place->partition, false, &item->source,
                                    err))
        return false;
    ZD_SCOPED(zd_text_free) char *name = member_name(item->source);
    const json_t *stored = json_object_get(document, name);
    if (stored != NULL)
        item->trusted = item->newest = (fingerprint){
            zd_member_long(stored, "offset"), zd_document_unhex(json_object_get(stored, "digest"))};
    return true;
}

/* A partition that has no cursor has no witness. */
static bool read_fingerprints(hearing *work, zd_outlet *outlet, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *document = NULL;
    ZD_SCOPED(zd_saved_cursors_free) zd_saved_cursors saved = {0};
    if (!read_document(outlet, &document, err) || !zd_outlet_list_cursors(outlet, &saved, err))
        return false;
    for (size_t i = 0; i < work->places->count; i++)
        work->items[i].trusted.offset = work->items[i].newest.offset = -1;
    ZD_EACH (cursor, saved.cursors) {
        const zd_partition_offset *place =
            zd_partition_offsets_find(work->places, cursor->topic, cursor->partition);
        if (place == NULL)
            continue;
        fingerprint_check *item = &work->items[place - work->places->items];
        if (item->source == 0 && !read_trusted(document, outlet, place, item, err))
            return false;
        if (item->source == cursor->source && cursor->last > item->newest.offset)
            item->newest = (fingerprint){cursor->last, cursor->last_digest};
    }
    return true;
}

/* A witness that retention or compaction has removed says nothing. */
static void compare_to_fingerprint(void *context, const zd_delivery *delivery)
{
    hearing *work = context;
    size_t index =
        (size_t)(zd_partition_offsets_find(work->places, delivery->topic, delivery->partition) -
                 work->places->items);
    fingerprint_check *item = &work->items[index];
    const fingerprint *called = item->called;
    item->answered |= called == &item->trusted;
    if (delivery->kind == ZD_MESSAGE && delivery->offset == called->offset &&
        zd_message_digest(delivery->value, delivery->time) != called->digest)
        work->recreated[index] = true;
}

static bool has_moved(const fingerprint_check *item)
{
    return item->newest.offset > item->trusted.offset;
}

static bool is_due(const hearing *work, size_t index)
{
    size_t turns = 1 + work->places->count / idle_partitions_per_round;
    return work->round == ZD_THOROUGH || index % turns == work->round % turns;
}

typedef enum { trusted_fingerprints, newest_fingerprints } summons;

static bool hear(hearing *work, summons which, zd_kafka *kafka, int64_t timeout, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets wanted = {0};
    for (size_t i = 0; i < work->places->count; i++) {
        const zd_partition_offset *place = &work->places->items[i];
        fingerprint_check *item = &work->items[i];
        item->called = which == newest_fingerprints ? &item->newest : &item->trusted;
        if (place->offset != ZD_UNKNOWN_OFFSET && item->called->offset >= 0 &&
            (has_moved(item) || (which == trusted_fingerprints && is_due(work, i))))
            zd_partition_offsets_add(&wanted, place->topic, place->partition, item->called->offset);
    }
    return zd_kafka_peek(kafka, &wanted, timeout, compare_to_fingerprint, work, err);
}

static bool trust_newest(hearing *work, zd_outlet *outlet, zd_error *err)
{
    /* Read again, since the reader may have added first messages while Kafka was asked. */
    ZD_SCOPED(zd_document_free) json_t *document = NULL;
    if (!read_document(outlet, &document, err))
        return false;
    bool changed = false;
    for (size_t i = 0; i < work->places->count; i++) {
        const fingerprint_check *item = &work->items[i];
        if (work->recreated[i] || !has_moved(item) ||
            (item->trusted.offset >= 0 && !item->answered))
            continue;
        set_trusted(document, item->source, item->newest);
        changed = true;
    }
    return !changed || zd_outlet_put(outlet, document_name, document, err);
}

static bool examine(hearing *work, zd_outlet *outlet, zd_kafka *kafka, int64_t timeout,
                    zd_error *err)
{
    work->items = zd_alloc(work->places->count, sizeof(fingerprint_check));
    memset(work->recreated, 0, work->places->count * sizeof *work->recreated);
    return read_fingerprints(work, outlet, err) &&
           hear(work, trusted_fingerprints, kafka, timeout, err) &&
           (work->round != ZD_THOROUGH || hear(work, newest_fingerprints, kafka, timeout, err));
}

bool zd_find_recreated(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *places,
                       unsigned round, int64_t timeout, bool *recreated, zd_error *err)
{
    ZD_SCOPED(hearing_free) hearing work = {places, NULL, recreated, round};
    return examine(&work, outlet, kafka, timeout, err) && trust_newest(&work, outlet, err);
}

bool zd_check_recreated(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *places,
                        int64_t timeout, bool *recreated, zd_error *err)
{
    ZD_SCOPED(hearing_free) hearing work = {places, NULL, recreated, ZD_THOROUGH};
    return examine(&work, outlet, kafka, timeout, err);
}
