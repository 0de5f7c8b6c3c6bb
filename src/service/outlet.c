/* Sends each call to the relay or to the store. */
#include "outlet.h"

#include "zipperd/thread.h"

#include <stdlib.h>

bool zd_outlet_wait_for_room(zd_outlet *outlet, zd_error *err)
{
    return outlet->relay == NULL || outlet->relay->wait_for_room(outlet->relay, err);
}

bool zd_outlet_drain(zd_outlet *outlet, zd_error *err)
{
    zd_relay *relay = outlet->relay;
    return relay ? relay->drain(relay, err) : zd_store_drain(outlet->store, err);
}

bool zd_outlet_write(zd_outlet *outlet, zd_writes *writes, bool more_follows, zd_error *err)
{
    zd_relay *relay = outlet->relay;
    return relay ? relay->write(relay, writes, more_follows, err)
                 : zd_writes_apply(writes, more_follows, err);
}

bool zd_outlet_get(zd_outlet *outlet, const char *name, json_t **out, zd_error *err)
{
    if (outlet->store != NULL)
        return zd_store_get(outlet->store, name, out, err);
    ZD_LOCK(&outlet->lock);
    *out = json_deep_copy(json_object_get(outlet->documents, name));
    return true;
}

bool zd_outlet_put(zd_outlet *outlet, const char *name, const json_t *document, zd_error *err)
{
    if (outlet->store != NULL)
        return zd_store_put(outlet->store, name, document, err);
    ZD_LOCK(&outlet->lock);
    json_object_set_new(outlet->documents, name, json_deep_copy(document));
    return true;
}

bool zd_outlet_file_source(zd_outlet *outlet, const char *name, uint64_t *source, zd_error *err)
{
    zd_relay *relay = outlet->relay;
    return relay ? relay->file_source(relay, name, source, err)
                 : zd_store_new_file_source(outlet->store, name, source, err);
}

bool zd_outlet_partition_source(zd_outlet *outlet, const char *topic, int32_t partition,
                                bool new_incarnation, uint64_t *source, zd_error *err)
{
    zd_relay *relay = outlet->relay;
    return relay ? relay->partition_source(relay, topic, partition, new_incarnation, source, err)
                 : zd_store_partition_source(outlet->store, topic, partition, new_incarnation,
                                             source, err);
}

bool zd_outlet_read_cursor(zd_outlet *outlet, zd_cursor *cursor, zd_error *err)
{
    if (outlet->relay == NULL)
        return zd_store_read_cursor(outlet->store, cursor, err);
    outlet->relay->read_cursor(outlet->relay, cursor);
    return true;
}

bool zd_outlet_list_cursors(zd_outlet *outlet, zd_saved_cursors *out, zd_error *err)
{
    if (outlet->relay != NULL)
        outlet->relay->list_cursors(outlet->relay, &out->cursors);
    out->view = outlet->store ? zd_store_view(outlet->store) : NULL;
    return out->view == NULL || zd_view_cursors(out->view, &out->cursors, err);
}

void zd_saved_cursors_free(zd_saved_cursors *saved)
{
    free(saved->cursors.items);
    zd_view_free(saved->view);
}

bool zd_outlet_locate(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *offsets,
                      zd_error *err)
{
    return outlet->relay == NULL || outlet->relay->locate(outlet->relay, kafka, offsets, err);
}

bool zd_outlet_owns(zd_outlet *outlet, const char *topic, int32_t partition)
{
    return outlet->relay == NULL || outlet->relay->owns(outlet->relay, topic, partition);
}
