/* Sends requests to the shards' owners and waits for their answers. See request_server.h. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

static const int answer_check_ms = 20;
static const int64_t node_registry_interval = ZD_SECOND, owner_timeout = 60 * ZD_SECOND;

typedef struct {
    int shard;
    char *asked, *answered; /* paths */
    json_t *answer;         /* NULL until it comes */
    int64_t owner_seen_at;  /* when its shard was last seen with a working owner */
} pending_request;

typedef struct {
    zd_storage *storage;
    pending_request *items;
    size_t count, capacity;
} pending_requests;

static void pending_requests_free(pending_requests *list)
{
    zd_error swept_later;
    ZD_EACH (each, *list) {
        if (each->answer == NULL)
            zd_storage_remove(list->storage, each->asked, &swept_later);
        zd_storage_remove(list->storage, each->answered, &swept_later);
        free(each->asked);
        free(each->answered);
        json_decref(each->answer);
    }
    free(list->items);
}

/* Leaves out the arguments that are for other shards. The caller frees the result. */
static json_t *request_of_shard(json_t *whole, int shard)
{
    json_t *all = json_object_get(json_object_get(whole, "arguments"), "by_shard");
    if (all == NULL)
        return json_incref(whole);
    json_t *request = json_copy(whole), *arguments = json_copy(json_object_get(whole, "arguments")),
           *own = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        json_array_append(own, i == (size_t)shard ? json_array_get(all, i) : json_null());
    json_object_set_new(arguments, "by_shard", own);
    json_object_set_new(request, "arguments", arguments);
    return request;
}

static bool send_requests(zd_cluster *cluster, zd_owner_request owner_request,
                          pending_requests *out, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    bool has_ends = zd_internal_topic_offsets(&cluster->topic, ZD_LATEST, &ends, err);
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_read(cluster->config, &cluster->metadata);
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(&cluster->metadata, "requests");
    if ((!has_ends && owner_request.needs_kafka) ||
        !zd_cluster_metadata_check_current(&cluster->metadata, err) ||
        !zd_storage_make_folder(out->storage, folder, true, err))
        return false;

    ZD_EACH (end, ends) {
        if (owner_request.shard >= 0 && owner_request.shard != end->partition)
            continue;
        /* Without Kafka, a shard that is not open gets no owner. */
        if (!has_ends && !zd_node_registry_has_open(&cluster->metadata, &registry, end->partition))
            return false;
        ZD_SCOPED(zd_text_free)
        char *stem = zd_format("%s/%d-%016" PRIx64, folder, end->partition, zd_random());
        const pending_request *sent =
            ZD_PUSH(*out, (pending_request){end->partition, zd_format("%s.ask", stem),
                                            zd_format("%s.answer", stem), NULL, zd_uptime()});
        json_object_set_new(owner_request.request, "after",
                            json_integer(has_ends ? end->offset : 0));
        ZD_SCOPED(zd_document_free)
        json_t *request = request_of_shard(owner_request.request, end->partition);
        if (!zd_storage_put_json(out->storage, sent->asked, request, ZD_PUT_REPLACE, err))
            return false;
    }
    return true;
}

static bool look_for_answer(zd_storage *storage, pending_request *waiting, zd_error *err)
{
    if (waiting->answer != NULL)
        return true;
    if ((waiting->answer = zd_storage_get_json(storage, waiting->answered, err)) == NULL)
        return err->kind == ZD_ERROR_NOT_FOUND;
    const char *failure = zd_member_text(waiting->answer, "failure");
    return *failure == '\0' ||
           zd_fail_as(err,
                      zd_member_is_true(waiting->answer, "damaged") ? ZD_ERROR_CORRUPT
                                                                    : ZD_ERROR_OTHER,
                      "shard %d: %s", waiting->shard, failure);
}

/* A process that has locked state_dir is about to own the shards, so that is no failure. */
static bool start_temporary_node(zd_cluster *cluster, zd_error *err)
{
    return zd_cluster_start_node(cluster, true, err) || err->kind == ZD_ERROR_LOCKED;
}

static bool check_owners(zd_cluster *cluster, pending_requests *list, zd_error *err)
{
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_read(cluster->config, &cluster->metadata);
    if (!zd_cluster_metadata_check_current(&cluster->metadata, err) ||
        (registry.count == 0 && !start_temporary_node(cluster, err)))
        return false;
    ZD_EACH (waiting, *list) {
        const zd_shard_report *shard =
            zd_node_registry_shard(&cluster->metadata, &registry, waiting->shard);
        const char *problem = shard && shard->problem ? shard->problem : "";
        if (waiting->answer != NULL || (shard != NULL && *problem == '\0'))
            waiting->owner_seen_at = zd_uptime();
        else if (zd_uptime() - waiting->owner_seen_at > owner_timeout)
            return zd_fail(err, "shard %d has had no owner for %d s: %s", waiting->shard,
                           (int)(owner_timeout / ZD_SECOND),
                           *problem ? problem : "see `zipperd status` and the nodes' logs");
    }
    return true;
}

static bool await_answers(zd_cluster *cluster, pending_requests *list, zd_console *console,
                          zd_error *err)
{
    for (int64_t next_check = 0;; poll(NULL, 0, answer_check_ms)) {
        size_t answered = 0;
        ZD_EACH (waiting, *list) {
            if (!look_for_answer(list->storage, waiting, err))
                return false;
            answered += waiting->answer != NULL;
        }
        if (answered == list->count)
            return true;
        if (console->interrupted(console))
            return zd_fail(err, "interrupted while waiting for the shards");
        if (zd_uptime() < next_check)
            continue;
        if (!check_owners(cluster, list, err))
            return false;
        ZD_SCOPED(zd_text_free)
        char *text = zd_format("waiting for %s", zd_count_of(list->count - answered, "shard").text);
        if (next_check > 0)
            console->progress(console, text);
        next_check = zd_uptime() + node_registry_interval;
    }
}

json_t *zd_ask_owners(zd_cluster *cluster, zd_owner_request owner_request, zd_console *console,
                      zd_error *err)
{
    ZD_SCOPED(pending_requests_free) pending_requests list = {.storage = cluster->metadata.storage};
    bool ok = cluster->metadata.token == 0 ||
              (send_requests(cluster, owner_request, &list, err) &&
               await_answers(cluster, &list, console ? console : zd_terminal(), err));
    json_decref(owner_request.request);
    if (!ok)
        return NULL;
    json_t *answers = json_array();
    ZD_EACH (each, list)
        json_array_append(answers, each->answer);
    return answers;
}
