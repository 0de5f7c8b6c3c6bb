/* An outlet is where a service writes: the store of its shard or, in a cluster, the relay that
 * sends the writes on to the shards. */
#pragma once

#include "zipperd/relay.h"

#include <pthread.h>

typedef struct {
    zd_store *store; /* NULL with a relay, and for a reader where there is no state yet */
    zd_relay *relay;

    /* With a relay, documents last only as long as the process. */
    pthread_mutex_t lock;
    json_t *documents;
} zd_outlet;

/* These two functions may fail with err->busy, and may then be called again. */
bool zd_outlet_wait_for_room(zd_outlet *outlet, zd_error *err);
bool zd_outlet_drain(zd_outlet *outlet, zd_error *err);

/* These functions behave like the matching functions of the store. */
bool zd_outlet_write(zd_outlet *outlet, zd_writes *writes, bool more_follows, zd_error *err);
bool zd_outlet_get(zd_outlet *outlet, const char *name, json_t **out, zd_error *err);
bool zd_outlet_put(zd_outlet *outlet, const char *name, const json_t *document, zd_error *err);
bool zd_outlet_file_source(zd_outlet *outlet, const char *name, uint64_t *source, zd_error *err);
bool zd_outlet_partition_source(zd_outlet *outlet, const char *topic, int32_t partition,
                                bool new_incarnation, uint64_t *source, zd_error *err);
bool zd_outlet_read_cursor(zd_outlet *outlet, zd_cursor *cursor, zd_error *err);

typedef struct {
    zd_cursors cursors;
    zd_view *view; /* the cursors borrow from it; may be NULL */
} zd_saved_cursors;

bool zd_outlet_list_cursors(zd_outlet *outlet, zd_saved_cursors *out, zd_error *err);
void zd_saved_cursors_free(zd_saved_cursors *saved);

/* Has the relay fetch how far the partitions have been read. Call it before fetching the end
 * offsets, so that no saved offset is ahead of an end offset. */
bool zd_outlet_locate(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *offsets,
                      zd_error *err);
bool zd_outlet_owns(zd_outlet *outlet, const char *topic, int32_t partition);
