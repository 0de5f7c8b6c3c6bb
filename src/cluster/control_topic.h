/* The control topic carries the nodes' heartbeats, and the requests and replies of commands. Every
 * process reads all of it. Nothing in it needs to last, since a sender repeats what was lost. Its
 * times are the broker's, so the clocks of the nodes do not matter. Any thread may use it. */
#pragma once

#include "internal_topic.h"

#include "zipperd/base/clock.h"

/* A process that connects first reads the heartbeats of this long before. */
#define ZD_HEARTBEAT_LIFETIME (10 * ZD_SECOND)

typedef struct {
    /* These values are sent between machines, so add new ones only at the end. */
    enum { ZD_PING, ZD_HEARTBEAT, ZD_REQUEST, ZD_REPLY } kind;
    uint64_t id; /* of a request and its reply, or of a ping */
    /* A request is for the owner that has this epoch of this shard. */
    int32_t shard;
    uint64_t epoch;
    uint64_t revision; /* of the sender's metadata log, in a ping or a heartbeat; or 0 */
    zd_slice body;
    int64_t time; /* when the broker took it; set only in a record that was read */
} zd_control_record;

void zd_control_record_put(zd_buf *out, const zd_control_record *record);
/* Returns false unless the message is an intact record. *out borrows from it. */
bool zd_control_record_read(zd_slice message, zd_control_record *out);

/* It is called on the topic's own thread, and should not wait. */
typedef void zd_control_listener(void *context, const zd_control_record *record);

typedef struct zd_control_topic zd_control_topic;

/* Contacts no broker yet. It borrows the internal topic, for its client and its name. */
zd_control_topic *zd_control_topic_new(zd_internal_topic *internal, zd_control_listener *listener,
                                       void *context);
/* Accepts NULL. */
void zd_control_topic_free(zd_control_topic *topic);
/* The caller frees the name. */
char *zd_control_topic_name(const char *internal_topic);

/* Connects, if it has not yet, and returns once the listener has had every heartbeat that was sent
 * before the call. It creates the topic if that is missing. */
bool zd_control_topic_sync(zd_control_topic *topic, zd_error *err);
/* Does that only if nothing has come lately. */
bool zd_control_topic_connect(zd_control_topic *topic, zd_error *err);
/* These two are as in zd_sender. The first needs a connection, and the second does nothing without
 * one. */
bool zd_control_topic_send(zd_control_topic *topic, const zd_control_record *record, zd_error *err);
void zd_control_topic_post(zd_control_topic *topic, const zd_control_record *record);
/* Deletes all requests and replies so far, which may have row data. */
bool zd_control_topic_trim(zd_control_topic *topic, zd_error *err);
