#include "shard_follower.h"

void zd_shard_follower_free(zd_shard_follower *follower)
{
    json_decref(follower->released);
    follower->released = NULL;
}

void zd_shard_follower_note_released(zd_shard_follower *follower, json_t *released)
{
    ZD_LOCK(&follower->lock);
    if (released == NULL || json_equal(released, follower->released))
        return;
    json_decref(follower->released);
    follower->released = json_deep_copy(released);
}

static bool follow(void *context, zd_commit_log *log, zd_error *err)
{
    (void)context;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_commit_log_sync(log, &unsynced, err);
}

static void forget(void *context)
{
    zd_shard_follower *follower = context;
    ZD_LOCK(&follower->lock);
    follower->next.repairs = true;
}

static void start_purge(void *context)
{
    zd_shard_follower *follower = context;
    ZD_LOCK(&follower->lock);
    follower->next.purges = true;
}

static bool offer(void *context, zd_commit_log *log, zd_error *err)
{
    (void)err;
    zd_shard_follower *follower = context;
    uint64_t commit = zd_commit_log_newest(log)->number;
    if (atomic_exchange(&follower->commit, commit) != commit && follower->has_commit != NULL)
        zd_wakeup_raise(follower->has_commit);
    return true;
}

/* Another thread may be waiting too, so an option stays until it has been carried out. */
static zd_show_options exchange_options(zd_shard_follower *follower, zd_show_options done)
{
    ZD_LOCK(&follower->lock);
    follower->next.repairs &= !done.repairs;
    follower->next.purges &= !done.purges;
    return follower->next;
}

static bool await(void *context, zd_error *err)
{
    zd_shard_follower *follower = context;
    zd_show_options options = exchange_options(follower, (zd_show_options){0});
    options.awaits_catalog = true;
    ZD_SCOPED(zd_document_free) json_t *released = follower->show(follower->context, options, err);
    zd_shard_follower_note_released(follower, released);
    if (released != NULL)
        exchange_options(follower, options);
    return released != NULL;
}

static bool pins(void *context, const char *path, uint64_t replaced_by)
{
    zd_shard_follower *follower = context;
    ZD_SCOPED(zd_text_free) char *table = zd_table_of_path(path);
    ZD_LOCK(&follower->lock);
    return replaced_by > zd_released_commit(follower->released, table, follower->shard);
}

zd_follower zd_shard_follower_of(zd_shard_follower *follower)
{
    return (zd_follower){follower, follow, forget, start_purge, NULL, offer, await, pins};
}
