/* One thread's share of a revision: a range of keys,
 * and the rows that they send to each partition. */
#pragma once

#include "commit.h"

#include "zipperd/avro_file.h"

/* What one portion adds to one edit. */
typedef struct {
    zd_edit *edit;
    zd_stream departures, arrivals;
    uint64_t arriving_bytes;
    size_t widest_arrival;

    /* The parcel being filled. */
    zd_buf rows, first_key, last_key;
    uint64_t row_count;
} zd_lane;

typedef struct {
    zd_partition partition;
    uint64_t commit, digest; /* when the key's rows were put there, and of what they were */
    zd_lane *lane;           /* set where those rows must be written */
} zd_placement;

typedef ZD_LIST(zd_placement) zd_placements;

struct zd_portion {
    zd_revision *revision;
    ZD_LIST(zd_lane *) lanes; /* by partition */
    size_t held, held_max;    /* bytes, by the lanes' buffers */
    zd_avro_packer *packer;
    zd_buf record;
    int64_t active_chains, history_chains, key_conflicts; /* gained */
    int64_t resnapshot_time;                              /* the greatest of its chains' */
    bool differs, finished;

    /* The chain in hand. Where its rows belong is known only at its end, so they wait here. */
    zd_spool waiting_room;
    zd_stream waiting;
    zd_placements placed, wanted;
};

zd_lane *zd_portion_lane(zd_portion *portion, zd_partition partition);
/* The row is short of the partition's cells. */
bool zd_lane_add_row(zd_portion *portion, zd_lane *lane, zd_slice key, zd_slice row, zd_error *err);
bool zd_lane_add_departure(zd_portion *portion, zd_lane *lane, zd_slice key, zd_error *err);
void zd_portion_free(zd_portion *portion);

/* A record of an edit's arrivals. A full block is compressed at once, while it is in the cache,
 * and mostly goes to its file as it is. It has no `rows` then, and a thin one nothing `stored`. */
typedef struct {
    zd_slice first_key, last_key;
    zd_avro_block block;
} zd_parcel;

zd_parcel zd_parcel_read(zd_slice record);
