#include "portion.h"

#include "zipperd/thread.h"

#include <stdlib.h>

zd_portion *zd_revision_portion(zd_revision *revision)
{
    const zd_config *config = revision->commit->publisher->config;
    zd_portion *portion = zd_alloc(1, sizeof *portion);
    *portion = (zd_portion){
        .revision = revision,
        .held_max = config->memory_bytes / 8 / zd_flush_threads(config),
        .packer = zd_avro_packer_new(config->flush.codec),
        .waiting_room = zd_spool_new(config->state_dir, config->memory_bytes / 256),
    };
    return *ZD_PUSH(revision->portions, portion);
}

zd_lane *zd_portion_lane(zd_portion *portion, zd_partition partition)
{
    size_t at = 0;
    for (size_t above = portion->lanes.count; at < above;) {
        size_t middle = (at + above) / 2;
        if (portion->lanes.items[middle]->edit->partition == partition)
            return portion->lanes.items[middle];
        if (portion->lanes.items[middle]->edit->partition < partition)
            at = middle + 1;
        else
            above = middle;
    }
    zd_lane *lane = zd_alloc(1, sizeof *lane);
    lane->edit = zd_revision_edit(portion->revision, partition);
    return *ZD_PUSH_AT(portion->lanes, at, lane);
}

zd_parcel zd_parcel_read(zd_slice record)
{
    zd_scan scan = zd_scan_of(record);
    zd_parcel parcel = {.first_key = zd_take_sized(&scan)};
    parcel.last_key = zd_take_sized(&scan);
    parcel.block.row_count = (uint64_t)zd_take_long(&scan);
    zd_slice *contents = zd_take_byte(&scan) ? &parcel.block.stored : &parcel.block.rows;
    *contents = zd_scan_rest(&scan);
    return parcel;
}

static bool send_parcel(zd_portion *portion, zd_lane *lane, zd_error *err)
{
    zd_avro_block block = {.row_count = lane->row_count, .rows = zd_buf_slice(&lane->rows)};
    bool packs = !zd_avro_is_thin(block.rows.len);
    if (block.row_count == 0)
        return true;
    if (packs && !zd_avro_pack(portion->packer, &block, err))
        return false;
    lane->rows.len = lane->row_count = 0;

    zd_buf *record = &portion->record;
    record->len = 0;
    zd_put_sized(record, zd_buf_slice(&lane->first_key));
    zd_put_sized(record, zd_buf_slice(&lane->last_key));
    zd_put_long(record, (int64_t)block.row_count);
    zd_put_byte(record, packs);
    zd_put(record, packs ? block.stored : block.rows);
    return zd_stream_append(&lane->arrivals, &portion->revision->commit->spool,
                            zd_buf_slice(record), err);
}

static void free_parcel(zd_lane *lane)
{
    zd_buf_free(&lane->rows);
    zd_buf_free(&lane->first_key);
    zd_buf_free(&lane->last_key);
}

static bool empty_lanes(zd_portion *portion, zd_error *err)
{
    zd_spool *spool = &portion->revision->commit->spool;
    ZD_EACH (each, portion->lanes) {
        zd_lane *lane = *each;
        if (!send_parcel(portion, lane, err) || !zd_stream_seal(&lane->arrivals, spool, err) ||
            !zd_stream_seal(&lane->departures, spool, err))
            return false;
        free_parcel(lane);
    }
    portion->held = 0;
    return true;
}

static size_t held_by(const zd_lane *lane)
{
    return lane->rows.capacity + lane->arrivals.tail.capacity + lane->departures.tail.capacity;
}

static bool stay_in_budget(zd_portion *portion, size_t growth, zd_error *err)
{
    portion->held += growth;
    return portion->held <= portion->held_max || empty_lanes(portion, err);
}

bool zd_lane_add_row(zd_portion *portion, zd_lane *lane, zd_slice key, zd_slice row, zd_error *err)
{
    size_t held = held_by(lane);
    zd_slice last_cells = zd_buf_slice(&lane->edit->last_cells);
    if (lane->row_count++ == 0)
        zd_buf_set(&lane->first_key, key);
    zd_buf_set(&lane->last_key, key);
    zd_put(&lane->rows, row);
    zd_put(&lane->rows, last_cells);
    lane->arriving_bytes += row.len + last_cells.len;
    lane->widest_arrival = ZD_MAX(lane->widest_arrival, row.len + last_cells.len);
    return (lane->rows.len < ZD_BLOCK_BYTES || send_parcel(portion, lane, err)) &&
           stay_in_budget(portion, held_by(lane) - held, err);
}

bool zd_lane_add_departure(zd_portion *portion, zd_lane *lane, zd_slice key, zd_error *err)
{
    size_t held = held_by(lane);
    return zd_stream_append(&lane->departures, &portion->revision->commit->spool, key, err) &&
           stay_in_budget(portion, held_by(lane) - held, err);
}

bool zd_portion_snapshot_row(zd_portion *portion, zd_slice key, zd_slice row, zd_error *err)
{
    return zd_lane_add_row(portion, zd_portion_lane(portion, portion->revision->snapshot), key, row,
                           err);
}

static void free_working_memory(zd_portion *portion)
{
    zd_avro_packer_free(portion->packer);
    portion->packer = NULL;
    zd_buf_free(&portion->record);
    zd_stream_free(&portion->waiting);
    zd_spool_free(&portion->waiting_room);
}

static void add_to_edit(const zd_lane *lane)
{
    zd_edit *edit = lane->edit;
    zd_stream_join(&edit->departures, &lane->departures);
    zd_stream_join(&edit->arrivals, &lane->arrivals);
    edit->arriving_bytes += lane->arriving_bytes;
    edit->widest_arrival = ZD_MAX(edit->widest_arrival, lane->widest_arrival);
}

/* In key order, so as far as they are finished without a gap. */
static void gather(zd_revision *revision)
{
    zd_table_listing *listing = zd_revision_listing(revision);
    for (; revision->gathered < revision->portions.count &&
           revision->portions.items[revision->gathered]->finished;
         revision->gathered++) {
        zd_portion *portion = revision->portions.items[revision->gathered];
        ZD_EACH (lane, portion->lanes)
            add_to_edit(*lane);
        listing->active_chains += portion->active_chains;
        listing->history_chains += portion->history_chains;
        listing->key_conflicts += portion->key_conflicts;
        /* A snapshot that finds every row as it was changes no file, but must still be recorded. */
        revision->commit->differs |=
            portion->differs || portion->resnapshot_time > listing->resnapshot_time;
        listing->resnapshot_time = ZD_MAX(listing->resnapshot_time, portion->resnapshot_time);
        zd_portion_free(portion);
    }
}

bool zd_portion_finish(zd_portion *portion, zd_error *err)
{
    if (!empty_lanes(portion, err))
        return false;
    free_working_memory(portion);
    zd_revision *revision = portion->revision;
    ZD_LOCK(&revision->lock);
    portion->finished = true;
    gather(revision);
    return true;
}

void zd_portion_free(zd_portion *portion)
{
    ZD_EACH (lane, portion->lanes) {
        zd_stream_free(&(*lane)->departures);
        zd_stream_free(&(*lane)->arrivals);
        free_parcel(*lane);
        free(*lane);
    }
    free(portion->lanes.items);
    free_working_memory(portion);
    free(portion->placed.items);
    free(portion->wanted.items);
    free(portion);
}
