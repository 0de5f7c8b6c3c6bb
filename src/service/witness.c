/* Tells a partition from another of the same name. A topic that is deleted and made again gives its
 * offsets out anew, and librdkafka reads on without a word. So a message that was read before is
 * read again, as a witness: other bytes at its offset mean another partition.
 *
 * The newest message read is no proof by itself, since it may already be of the new partition. It
 * is trusted only once the witness before it has been seen again. The state keeps the trusted ones,
 * so a crash loses no evidence. */
#include "parts.h"

#include <inttypes.h>
#include <stdlib.h>

/* Maps each source number to its trusted witness. */
static const char document_name[] = "witnesses";

typedef struct {
    int64_t offset; /* -1 for none */
    uint64_t digest;
} witness;

typedef struct {
    uint64_t source;
    witness trusted, newest;
    const witness *called; /* the one that is being read */
} testimony;

typedef struct {
    const zd_places *places;
    testimony *items; /* one for each place */
    bool *reborn;
    json_t *document;
} hearing;

static void hearing_free(hearing *work)
{
    free(work->items);
    json_decref(work->document);
}

static char *member_name(const testimony *item)
{
    return zd_format("%" PRIx64, item->source);
}

static bool read_trusted(hearing *work, zd_outlet *outlet, zd_error *err)
{
    if (!zd_outlet_get(outlet, document_name, &work->document, err))
        return false;
    if (work->document == NULL)
        work->document = json_object();
    for (size_t i = 0; i < work->places->count; i++) {
        const zd_place *place = &work->places->items[i];
        testimony *item = &work->items[i];
        if (!zd_outlet_partition_source(outlet, place->topic, place->partition, false,
                                        &item->source, err))
            return false;
        ZD_SCOPED(zd_text_free) char *name = member_name(item);
        const json_t *stored = json_object_get(work->document, name);
        item->trusted = item->newest =
            (witness){stored ? zd_member_long(stored, "offset") : -1,
                      stored ? zd_document_unhex(json_object_get(stored, "digest")) : 0};
    }
    return true;
}

static bool read_newest(hearing *work, zd_outlet *outlet, zd_error *err)
{
    ZD_SCOPED(zd_saved_cursors_free) zd_saved_cursors saved = {0};
    if (!zd_outlet_list_cursors(outlet, &saved, err))
        return false;
    ZD_EACH (cursor, saved.cursors) {
        const zd_place *place = zd_places_find(work->places, cursor->topic, cursor->partition);
        testimony *item = place ? &work->items[place - work->places->items] : NULL;
        if (item != NULL && item->source == cursor->source && cursor->last > item->newest.offset)
            item->newest = (witness){cursor->last, cursor->last_digest};
    }
    return true;
}

/* A witness that retention or compaction has removed says nothing. */
static void compare_to_witness(void *context, const zd_delivery *delivery)
{
    hearing *work = context;
    size_t index = (size_t)(zd_places_find(work->places, delivery->topic, delivery->partition) -
                            work->places->items);
    const witness *called = work->items[index].called;
    if (delivery->kind == ZD_MESSAGE && delivery->offset == called->offset &&
        zd_message_digest(delivery->value, delivery->time) != called->digest)
        work->reborn[index] = true;
}

static bool has_moved(const testimony *item)
{
    return item->newest.offset > item->trusted.offset;
}

typedef enum { all_trusted, trusted_where_moved, newest_where_moved } summons;

static bool hear(hearing *work, summons which, zd_kafka *kafka, int64_t timeout, zd_error *err)
{
    ZD_SCOPED(zd_places_free) zd_places wanted = {0};
    for (size_t i = 0; i < work->places->count; i++) {
        const zd_place *place = &work->places->items[i];
        testimony *item = &work->items[i];
        item->called = which == newest_where_moved ? &item->newest : &item->trusted;
        if (item->called->offset >= 0 && (which == all_trusted || has_moved(item)))
            zd_places_add(&wanted, place->topic, place->partition, item->called->offset);
    }
    return zd_kafka_peek(kafka, &wanted, timeout, compare_to_witness, work, err);
}

static bool trust_newest(hearing *work, zd_outlet *outlet, zd_error *err)
{
    bool changed = false;
    for (size_t i = 0; i < work->places->count; i++) {
        const testimony *item = &work->items[i];
        if (work->reborn[i] || !has_moved(item))
            continue;
        ZD_SCOPED(zd_text_free) char *name = member_name(item);
        json_object_set_new(work->document, name,
                            json_pack("{sI so}", "offset", (json_int_t)item->newest.offset,
                                      "digest", zd_document_hex(item->newest.digest)));
        changed = true;
    }
    return !changed || zd_outlet_put(outlet, document_name, work->document, err);
}

bool zd_find_reborn(zd_outlet *outlet, zd_kafka *kafka, const zd_places *places, bool thorough,
                    int64_t timeout, bool *reborn, zd_error *err)
{
    ZD_SCOPED(hearing_free)
    hearing work = {places, zd_alloc(places->count, sizeof(testimony)), reborn, NULL};
    memset(reborn, 0, places->count * sizeof *reborn);
    return read_trusted(&work, outlet, err) && read_newest(&work, outlet, err) &&
           hear(&work, thorough ? all_trusted : trusted_where_moved, kafka, timeout, err) &&
           (!thorough || hear(&work, newest_where_moved, kafka, timeout, err)) &&
           trust_newest(&work, outlet, err);
}
