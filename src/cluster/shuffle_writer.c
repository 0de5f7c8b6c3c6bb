/* The end of the first stage: sends each write to its shard in a shuffle batch. About once a
 * second, offset markers go to all shards, to say which source offsets the earlier batches
 * cover.
 *
 * On a steady stream, small batches cost far more than their changes. So there, a batch that is
 * not full waits for the next markers, and goes in one message with them. */
#include "internal.h"
#include "shuffle_batch.h"

#include "zipperd/base/clock.h"

#include <assert.h>
#include <poll.h>
#include <stdlib.h>

static const size_t shuffle_batch_bytes = 512 * ZD_KIB;
static const int64_t wait_timeout = 2 * ZD_SECOND, delivery_timeout = 30 * ZD_SECOND;

static const int retry_delay_ms = 100, steady_rounds_min = 3;

typedef struct {
    zd_shuffle_writer *writer;
    size_t shuffle_batch_bytes;
    bool more_follows;
    bool has_cursors;
    bool removals;     /* this pass sends only the removals of dead letters */
    bool has_removals; /* the writes include such a removal */
} sending;

/* The caller holds the writer's lock. */
static bool send_shuffle_batch(zd_shuffle_writer *writer, int shard, zd_error *err)
{
    zd_buf *batch = &writer->batches[shard];
    if (batch->len == 0)
        return true;
    zd_shuffle_batch_seal(batch);
    bool ok = zd_producer_send(writer->producer, shard, zd_buf_slice(batch), err);
    batch->len = 0;
    if (batch->capacity > 4 * shuffle_batch_bytes)
        zd_buf_free(batch);
    return ok;
}

static bool send_all(zd_shuffle_writer *writer, zd_error *err)
{
    for (int shard = 0; shard < writer->router.shards; shard++)
        if (!send_shuffle_batch(writer, shard, err))
            return false;
    return true;
}

/* Call it before entries are added, since a batch has these two in its head. */
static bool set_head(zd_cluster *cluster, bool more_follows, zd_error *err)
{
    zd_shuffle_writer *writer = &cluster->writer;
    uint64_t revision = cluster->log.revision;
    if ((revision != writer->revision || more_follows != writer->more_follows) &&
        !send_all(writer, err))
        return false;
    writer->revision = revision;
    writer->more_follows = more_follows;
    return true;
}

static zd_buf *open_batch(zd_shuffle_writer *writer, int shard)
{
    zd_buf *batch = &writer->batches[shard];
    if (batch->len == 0)
        zd_shuffle_batch_start(batch, writer->revision, writer->more_follows);
    return batch;
}

static bool pack_for(const sending *work, int shard, const zd_item *item, zd_error *err)
{
    zd_buf *batch = &work->writer->batches[shard];
    if (batch->len + item->value.len > work->shuffle_batch_bytes &&
        !send_shuffle_batch(work->writer, shard, err))
        return false;
    zd_shuffle_batch_put_item(open_batch(work->writer, shard), item);
    return true;
}

static bool pack_item(void *context, const zd_item *item, zd_error *err)
{
    sending *work = context;
    work->has_removals |= zd_item_removes_dead_letter(item);
    if (zd_item_removes_dead_letter(item) != work->removals)
        return true;
    zd_shard_range shards = zd_shards_of_item(&work->writer->router, item);
    assert(shards.first < shards.end);
    for (int shard = shards.first; shard < shards.end; shard++)
        if (!pack_for(work, shard, item, err))
            return false;
    return true;
}

/* It is safe to note the cursor before the items are sent, because a producer that fails to send
 * them sends no marker afterwards. */
static void note_cursor(void *context, const zd_cursor *cursor)
{
    sending *work = context;
    work->has_cursors = true;
    zd_offset_map_note(&work->writer->written, cursor);
}

static bool send_items(zd_cluster *cluster, sending *work, const zd_writes *writes, zd_error *err)
{
    zd_shuffle_writer *writer = work->writer;
    ZD_LOCK(&writer->lock);
    zd_router_update(&writer->router);
    if (!set_head(cluster, work->more_follows, err) ||
        !zd_writes_list(writes, &(zd_item_sink){work, pack_item, note_cursor}, err))
        return false;
    bool may_wait = writer->steady_rounds >= steady_rounds_min && work->has_cursors &&
                    !work->more_follows && !work->has_removals;
    return may_wait || send_all(writer, err);
}

static bool write_shuffle_batches(void *context, zd_writes *writes, bool more_follows,
                                  zd_error *err)
{
    zd_cluster *cluster = context;
    sending work = {
        &cluster->writer,
        ZD_MIN(shuffle_batch_bytes, zd_internal_topic_message_bytes_max(cluster->config) / 2),
        .more_follows = more_follows};
    if (!send_items(cluster, &work, writes, err))
        return false;
    /* Remove a dead letter only once its changes are safe, since they may go to other shards. */
    work.removals = true;
    return !work.has_removals || (zd_producer_flush(work.writer->producer, delivery_timeout, err) &&
                                  send_items(cluster, &work, writes, err));
}

static zd_producer *open_producer(zd_cluster *cluster, zd_error *err)
{
    zd_shuffle_writer *writer = &cluster->writer;
    ZD_LOCK(&writer->lock);
    if (writer->producer == NULL && zd_internal_topic_ensure(&cluster->topic, err))
        writer->producer =
            zd_producer_open(cluster->config, cluster->metadata.topic, cluster->metadata.shards,
                             zd_internal_topic_message_bytes_max(cluster->config), err);
    return writer->producer;
}

static bool wait_for_room(void *context, zd_error *err)
{
    zd_cluster *cluster = context;
    zd_producer *producer = zd_definitions_check_current(&cluster->definitions, err)
                                ? open_producer(cluster, err)
                                : NULL;
    if (producer == NULL && err->kind == ZD_ERROR_RETRY)
        poll(NULL, 0, retry_delay_ms);
    return producer != NULL && zd_producer_wait_for_room(producer, wait_timeout, err);
}

static bool has_moved(const zd_cursor *cursor, const zd_cursor *earlier)
{
    return earlier == NULL || earlier->source != cursor->source || earlier->next != cursor->next;
}

/* Lists every cursor that has been marked so far. *producer is NULL if nothing was ever sent. */
static bool send_markers(zd_cluster *cluster, zd_cursors *marked, zd_producer **producer,
                         zd_error *err)
{
    zd_shuffle_writer *writer = &cluster->writer;
    ZD_LOCK(&writer->lock);
    *producer = writer->producer;
    if (!set_head(cluster, false, err))
        return false;
    bool has_news = false;
    ZD_EACH (cursor, writer->written.cursors) {
        ZD_PUSH(*marked, *cursor);
        if (!has_moved(cursor, zd_offset_map_find(&writer->marked, cursor)))
            continue;
        has_news = true;
        zd_cursor safe = *cursor;
        zd_source_offsets_read_safe(&cluster->ingestion, &safe);
        const zd_cursor *marker = zd_offset_map_note(&writer->marked, cursor);
        for (int shard = 0; shard < writer->router.shards; shard++)
            zd_shuffle_batch_put_marker(open_batch(writer, shard), marker, safe.next);
    }
    writer->steady_rounds = has_news ? ZD_MIN(writer->steady_rounds + 1, steady_rounds_min) : 0;
    return send_all(writer, err);
}

static bool drain(void *context, zd_error *err)
{
    zd_cluster *cluster = context;
    zd_cursors marked = {0};
    zd_producer *producer;
    bool ok = send_markers(cluster, &marked, &producer, err) &&
              (producer == NULL || zd_producer_flush(producer, wait_timeout, err));
    if (ok)
        zd_source_offsets_note_safe(&cluster->ingestion, &marked);
    free(marked.items);
    return ok;
}

static bool note_load(void *context, uint32_t table_id, int64_t logged, zd_error *err)
{
    zd_cluster *cluster = context;
    zd_shuffle_writer *writer = &cluster->writer;
    if (open_producer(cluster, err) == NULL)
        return false;
    ZD_LOCK(&writer->lock);
    if (!set_head(cluster, false, err))
        return false;
    for (int shard = 0; shard < writer->router.shards; shard++)
        zd_shuffle_batch_put_load(open_batch(writer, shard), table_id, logged);
    return send_all(writer, err);
}

void zd_shuffle_writer_init(zd_cluster *cluster)
{
    cluster->writer = (zd_shuffle_writer){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .router = {cluster->definitions.catalog, .shards = cluster->metadata.shards},
        .batches = zd_alloc((size_t)cluster->metadata.shards, sizeof(zd_buf))};
    cluster->sink = (zd_sink){cluster,   wait_for_room,
                              drain,     write_shuffle_batches,
                              note_load, zd_source_offsets_note_ends,
                              NULL};
}

void zd_shuffle_writer_free(zd_cluster *cluster)
{
    zd_shuffle_writer *writer = &cluster->writer;
    zd_producer_close(writer->producer);
    for (int shard = 0; writer->batches != NULL && shard < cluster->metadata.shards; shard++)
        zd_buf_free(&writer->batches[shard]);
    free(writer->batches);
    zd_router_free(&writer->router);
    zd_offset_map_free(&writer->written);
    zd_offset_map_free(&writer->marked);
}
