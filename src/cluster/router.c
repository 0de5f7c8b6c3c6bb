/* The first stage's end: writes go to their shards as parcels. Marks follow about once a second, to
 * all shards, and say how far the parcels before them have got. */
#include "parcel.h"
#include "parts.h"

#include "zipperd/clock.h"

#include <poll.h>
#include <stdlib.h>

static const size_t parcel_bytes = 512 * ZD_KIB;
static const int64_t wait_timeout = 2 * ZD_SECOND, settle_timeout = 30 * ZD_SECOND;

typedef struct {
    zd_router *router;
    int shards;
    size_t parcel_bytes;
    bool more_follows;
    bool removals, has_removals; /* of dead letters: whether it is their turn, and there are any */
} sending;

/* The caller holds the router's lock. */
static bool send_parcel(zd_router *router, int shard, zd_error *err)
{
    zd_buf *parcel = &router->parcels[shard];
    bool ok =
        parcel->len == 0 || zd_producer_send(router->producer, shard, zd_buf_slice(parcel), err);
    parcel->len = 0;
    if (parcel->capacity > 4 * parcel_bytes)
        zd_buf_free(parcel);
    return ok;
}

static bool send_to_all(zd_cluster *cluster, const zd_buf *parcel, zd_error *err)
{
    for (int shard = 0; shard < cluster->charter.shards; shard++)
        if (!zd_producer_send(cluster->router.producer, shard, zd_buf_slice(parcel), err))
            return false;
    return true;
}

static bool pack_for(const sending *work, int shard, const zd_item *item, zd_error *err)
{
    zd_buf *parcel = &work->router->parcels[shard];
    if (parcel->len + item->value.len > work->parcel_bytes &&
        !send_parcel(work->router, shard, err))
        return false;
    if (parcel->len == 0)
        zd_parcel_start(parcel, work->more_follows);
    zd_parcel_put_item(parcel, item);
    return true;
}

static bool pack_item(void *context, const zd_item *item, zd_error *err)
{
    sending *work = context;
    work->has_removals |= zd_item_removes_letter(item);
    if (zd_item_removes_letter(item) != work->removals)
        return true;
    zd_slice subject = zd_item_subject(item);
    if (subject.data != NULL)
        return pack_for(work, zd_shard_of(subject, work->shards), item, err);
    for (int shard = 0; shard < work->shards; shard++)
        if (!pack_for(work, shard, item, err))
            return false;
    return true;
}

/* A failure between this and the sending is the producer's, after which it sends no mark. */
static void note_cursor(void *context, const zd_cursor *cursor)
{
    zd_book_note(&((const sending *)context)->router->written, cursor);
}

static bool send_items(sending *work, const zd_writes *writes, zd_error *err)
{
    ZD_LOCK(&work->router->lock);
    bool ok = zd_writes_list(writes, &(zd_item_sink){work, pack_item, note_cursor}, err);
    for (int shard = 0; ok && shard < work->shards; shard++)
        ok = send_parcel(work->router, shard, err);
    return ok;
}

static bool write_parcels(zd_relay *relay, const zd_writes *writes, bool more_follows,
                          zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    sending work = {&cluster->router, cluster->charter.shards,
                    ZD_MIN(parcel_bytes, zd_topic_message_bytes_max(cluster->config) / 2),
                    .more_follows = more_follows};
    if (!send_items(&work, writes, err))
        return false;
    /* A letter goes only once its changes are safe, since they may be for other shards. */
    work.removals = true;
    return !work.has_removals || (zd_producer_settle(work.router->producer, settle_timeout, err) &&
                                  send_items(&work, writes, err));
}

static zd_producer *open_producer(zd_cluster *cluster, zd_error *err)
{
    zd_router *router = &cluster->router;
    ZD_LOCK(&router->lock);
    if (router->producer == NULL && zd_topic_ensure(&cluster->topic, err))
        router->producer =
            zd_producer_open(cluster->config, cluster->charter.topic, cluster->charter.shards,
                             zd_topic_message_bytes_max(cluster->config), err);
    return router->producer;
}

static bool wait_for_room(zd_relay *relay, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    zd_producer *producer = open_producer(cluster, err);
    if (producer == NULL && err->busy)
        poll(NULL, 0, wait_timeout / ZD_MILLISECOND);
    return producer != NULL && zd_producer_wait_for_room(producer, wait_timeout, err);
}

static bool has_moved(const zd_cursor *cursor, const zd_cursor *earlier)
{
    return earlier == NULL || earlier->source != cursor->source || earlier->next != cursor->next;
}

/* Lists all that has been marked so far. *producer is NULL if nothing was ever sent. */
static bool send_marks(zd_cluster *cluster, zd_cursors *marked, zd_producer **producer,
                       zd_error *err)
{
    zd_router *router = &cluster->router;
    ZD_LOCK(&router->lock);
    *producer = router->producer;
    ZD_SCOPED(zd_buf_free) zd_buf parcel = {0};
    ZD_EACH (cursor, router->written.cursors) {
        ZD_PUSH(*marked, *cursor);
        if (!has_moved(cursor, zd_book_find(&router->marked, cursor)))
            continue;
        if (parcel.len == 0)
            zd_parcel_start(&parcel, false);
        zd_cursor safe = *cursor;
        cluster->relay.read_cursor(&cluster->relay, &safe);
        zd_parcel_put_mark(&parcel, zd_book_note(&router->marked, cursor), safe.next);
    }
    return parcel.len == 0 || send_to_all(cluster, &parcel, err);
}

static bool drain(zd_relay *relay, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    zd_cursors marked = {0};
    zd_producer *producer;
    bool ok = send_marks(cluster, &marked, &producer, err) &&
              (producer == NULL || zd_producer_settle(producer, wait_timeout, err));
    if (ok)
        zd_intake_note_safe(&cluster->intake, &marked);
    free(marked.items);
    return ok;
}

static bool note_load(zd_relay *relay, uint32_t table_id, int64_t logged, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    ZD_SCOPED(zd_buf_free) zd_buf parcel = {0};
    zd_parcel_start(&parcel, false);
    zd_parcel_put_load(&parcel, table_id, logged);
    return open_producer(cluster, err) != NULL && send_to_all(cluster, &parcel, err);
}

void zd_router_init(zd_cluster *cluster)
{
    cluster->router =
        (zd_router){.lock = PTHREAD_MUTEX_INITIALIZER,
                    .parcels = zd_alloc((size_t)cluster->charter.shards, sizeof(zd_buf))};
    cluster->relay.wait_for_room = wait_for_room;
    cluster->relay.drain = drain;
    cluster->relay.write = write_parcels;
    cluster->relay.note_load = note_load;
}

void zd_router_free(zd_cluster *cluster)
{
    zd_router *router = &cluster->router;
    zd_producer_close(router->producer);
    for (int shard = 0; shard < cluster->charter.shards; shard++)
        zd_buf_free(&router->parcels[shard]);
    free(router->parcels);
    zd_book_free(&router->written);
    zd_book_free(&router->marked);
}
