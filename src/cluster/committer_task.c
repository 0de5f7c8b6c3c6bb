#include "committer_task.h"

#include "config_confirmation.h"

#include <stdlib.h>

static const int64_t tick = 100 * ZD_MILLISECOND, linger_max = ZD_SECOND,
                     retry_delay = 2 * ZD_SECOND, repair_interval = 600 * ZD_SECOND;

struct zd_committer_task {
    zd_cluster *cluster;
    zd_wakeup *changed;
    pthread_t thread;
    zd_request_server server;
    atomic_bool stopping, shows_all, has_ended;

    zd_iceberg_committer *committer;
    bool sees_other;
    int64_t repaired_at; /* an uptime */

    pthread_mutex_t lock; /* guards the rest */
    bool is_serving;
    zd_error failure;
};

static void set_failure(zd_committer_task *task, const zd_error *failure)
{
    ZD_LOCK(&task->lock);
    if (failure != NULL && strcmp(failure->text, task->failure.text) != 0)
        zd_log(ZD_WARNING, "%s", failure->text);
    task->failure = failure ? *failure : (zd_error){0};
}

static bool show(zd_committer_task *task, zd_show_options options)
{
    zd_error err;
    bool ok = zd_iceberg_committer_show(task->committer, options, &err) ||
              zd_fail_within(&err, "cannot commit the Iceberg tables");
    set_failure(task, ok ? NULL : &err);
    return ok;
}

static json_t *execute_request(void *context, const json_t *request, zd_console *console,
                               zd_error *err)
{
    (void)console;
    zd_committer_task *task = context;
    if (json_object_get(request, "outline") != NULL)
        return zd_confirmation_answer(request, task->cluster->config, err);
    return zd_iceberg_committer_show(task->committer, zd_show_options_from_json(request), err)
               ? zd_iceberg_committer_released(task->committer)
               : NULL;
}

static int count_shards_ahead(const zd_committer_task *task)
{
    ZD_SCOPED(zd_document_free) json_t *released = zd_iceberg_committer_released(task->committer);
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&task->cluster->registry);
    int count = 0;
    for (int shard = 0; shard < task->cluster->metadata.shards; shard++) {
        const zd_node_status *owner = zd_nodes_owner(&nodes, shard);
        count += owner != NULL && owner->shards[shard].commit > zd_shown_commit(released, shard);
    }
    return count;
}

static bool sees_other_committer(const zd_committer_task *task)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&task->cluster->registry);
    ZD_EACH (node, nodes)
        if (node->status->committer != 0 && node->status->committer != task->server.epoch)
            return true;
    return false;
}

/* A former committer that was paused can still write an old version into a table's hint. */
static bool is_repair_due(zd_committer_task *task)
{
    bool saw_other = task->sees_other;
    task->sees_other = sees_other_committer(task);
    if (!(saw_other && !task->sees_other) && zd_uptime() - task->repaired_at < repair_interval)
        return false;
    task->repaired_at = zd_uptime();
    return true;
}

/* The shards flush at about the same time, and one snapshot should have them all. */
static void follow_commits(zd_committer_task *task)
{
    zd_cluster *cluster = task->cluster;
    int64_t interval = cluster->config->flush.interval_s * ZD_SECOND,
            linger = ZD_MIN(interval / 4, linger_max);
    int64_t due = 0, ahead_since = 0;
    for (bool is_current = false; !task->stopping;) {
        int ahead = is_current ? count_shards_ahead(task) : 0;
        int64_t now = zd_uptime();
        ahead_since = ahead == 0 ? 0 : ahead_since ? ahead_since : now;
        bool repairs = is_repair_due(task);
        if (repairs || ahead == cluster->metadata.shards ||
            (ahead > 0 && now - ahead_since >= linger) || now >= due) {
            is_current =
                show(task, (zd_show_options){.only_expires = is_current && ahead == 0 && !repairs,
                                             .repairs = repairs});
            due = zd_uptime() + (is_current ? interval + linger_max : retry_delay);
            ahead_since = 0;
        }
        zd_wakeup_wait(&cluster->has_heartbeat, ahead > 0 ? tick : retry_delay);
    }
}

static void set_serving(zd_committer_task *task, bool is_serving)
{
    ZD_LOCK(&task->lock);
    task->is_serving = is_serving;
    zd_wakeup_raise(task->changed);
}

static void serve(zd_committer_task *task)
{
    /* The time only has to tell this committer from the one before, and mostly to be later. */
    task->server =
        (zd_request_server){ZD_THE_COMMITTER, (uint64_t)zd_now(), task, .execute = execute_request};
    zd_request_server_start(&task->server, &task->cluster->requests);
    set_serving(task, true);
    follow_commits(task);
    set_serving(task, false);
    zd_request_server_stop(&task->server);
    if (task->shows_all)
        show(task, (zd_show_options){0});
}

static void *run_task(void *argument)
{
    zd_committer_task *task = argument;
    zd_error err;
    task->committer =
        zd_iceberg_committer_new(task->cluster->config, &task->cluster->metadata, &err);
    if (task->committer != NULL)
        serve(task);
    else
        set_failure(task, &err);
    zd_iceberg_committer_free(task->committer);
    /* One that could not start stays, with its failure, until it is stopped. */
    while (!task->stopping)
        zd_wakeup_wait(&task->cluster->has_heartbeat, retry_delay);
    task->has_ended = true;
    zd_wakeup_raise(task->changed);
    return NULL;
}

zd_committer_task *zd_committer_task_start(zd_cluster *cluster, zd_wakeup *changed)
{
    zd_committer_task *task = zd_alloc(1, sizeof *task);
    *task = (zd_committer_task){cluster, changed, .repaired_at = zd_uptime(),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    task->thread = zd_thread_start("iceberg", run_task, task);
    return task;
}

void zd_committer_task_request_stop(zd_committer_task *task, bool shows_all)
{
    if (task->stopping)
        return;
    task->shows_all = shows_all;
    task->stopping = true;
    zd_wakeup_raise(&task->cluster->has_heartbeat);
}

bool zd_committer_task_is_stopping(const zd_committer_task *task)
{
    return task->stopping;
}

bool zd_committer_task_has_ended(const zd_committer_task *task)
{
    return task->has_ended;
}

bool zd_committer_task_wait(zd_committer_task *task, zd_error *err)
{
    pthread_join(task->thread, NULL);
    *err = task->failure;
    return *err->text == '\0';
}

void zd_committer_task_free(zd_committer_task *task)
{
    free(task);
}

void zd_committer_task_describe(zd_committer_task *task, zd_node_status *status)
{
    ZD_LOCK(&task->lock);
    if (!task->is_serving)
        return;
    status->committer = task->server.epoch;
    status->released = zd_iceberg_committer_released(task->committer);
}

zd_error zd_committer_task_failure(zd_committer_task *task)
{
    ZD_LOCK(&task->lock);
    return task->failure;
}
