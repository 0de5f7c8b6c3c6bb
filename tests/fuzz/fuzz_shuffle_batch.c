/* A message of a cluster's internal topic, or of its control topic. */
#include "../../src/cluster/control_topic.h"
#include "../../src/cluster/node_status.h"
#include "../../src/cluster/shuffle_batch.h"
#include "fuzzing.h"

/* Its sound entries, as zipperd would write them. */
static zd_buf rewrite(zd_slice message, zd_writes *writes)
{
    zd_shuffle_batch batch = zd_shuffle_batch_open(message);
    zd_buf copy = {0};
    zd_shuffle_batch_start(&copy, batch.revision, batch.more_follows);
    for (zd_shuffle_entry entry; zd_shuffle_batch_next(&batch, &entry);) {
        if (entry.kind == ZD_SHUFFLE_OFFSET_MARKER)
            zd_shuffle_batch_put_marker(&copy, &entry.cursor, entry.marked_before);
        else if (entry.kind == ZD_SHUFFLE_LOAD)
            zd_shuffle_batch_put_load(&copy, entry.cursor.table_id, entry.cursor.logged);
        else if (zd_writes_add_item(writes, &entry.item))
            zd_shuffle_batch_put_item(&copy, &entry.item);
    }
    zd_shuffle_batch_seal(&copy);
    return copy;
}

static bool check_routable(void *context, const zd_item *item, zd_error *err)
{
    (void)context, (void)err;
    bool has_subject = item->kind == ZD_ITEM_CHANGE || item->kind == ZD_ITEM_DEAD_LETTER;
    assert((zd_item_subject(item).len > 0) == has_subject);
    return true;
}

/* The input is the body, since the fuzzer would not find a record's checksum. */
static void check_heartbeat(zd_slice input)
{
    ZD_SCOPED(zd_buf_free) zd_buf message = {0}, body = {0};
    zd_control_record record;
    zd_control_record_read(input, &record);
    zd_control_record_put(&message, &(zd_control_record){ZD_HEARTBEAT, .body = input});
    assert(zd_control_record_read(zd_buf_slice(&message), &record));
    assert(zd_slice_equal(record.body, input));
    ZD_SCOPED(zd_node_status_release) zd_node_status *status = zd_node_status_read(input, 2);
    if (status == NULL)
        return;
    zd_node_status_put(&body, status);
    ZD_SCOPED(zd_node_status_release)
    zd_node_status *again = zd_node_status_read(zd_buf_slice(&body), 2);
    assert(again != NULL && strcmp(again->name, status->name) == 0);
}

void fuzz(zd_slice input)
{
    check_heartbeat(input);
    zd_writes *writes = zd_writes_new();
    ZD_SCOPED(zd_buf_free)
    zd_buf once = rewrite(input, writes), twice = rewrite(zd_buf_slice(&once), writes);
    assert(zd_slice_equal(zd_buf_slice(&once), zd_buf_slice(&twice)));
    zd_error err;
    assert(zd_writes_list(writes, &(zd_item_sink){.item = check_routable}, &err));
    zd_writes_free(writes);
}
