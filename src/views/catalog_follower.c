/* The follower's thread works in rounds. A round takes the latest offer, and delivers the tables
 * that the catalog does not have yet. Now and then, and whenever a command waits for it, a round
 * checks all the tables, since another client may have dropped or changed one. */
#include "catalog_table.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"
#include "zipperd/commit_log/layout.h"
#include "zipperd/problems/saved_problems.h"

#include <stdlib.h>

static const int64_t retry_delay = 5 * ZD_SECOND, longest_check_interval = 60 * ZD_SECOND;
static const int64_t stop_grace = 10 * ZD_SECOND;

struct zd_catalog_follower {
    zd_delivery_context context;
    zd_documents *problems;
    pthread_t thread;
    atomic_bool cancelled;

    zd_offer *taken; /* the thread replaces it with the lock held, and reads it without */

    /* Only the thread uses these. */
    json_t *delivered; /* for each name in the catalog, the mark of the offer that it shows */
    zd_throttle throttle;

    pthread_mutex_t lock; /* guards the rest, and is taken before the lock of the pins */
    pthread_cond_t changed;
    zd_offer *latest; /* NULL once it is taken */
    uint64_t latest_digest;
    bool is_stopping, is_idle;
    uint64_t checks_wanted, checks_done;
    zd_error failure; /* of the last round; its text is empty after a success */
};

/* With `table` NULL, the problem is about the catalog as a whole. With `why` NULL, it has ended. */
static void note_problem(zd_catalog_follower *follower, zd_problem_code code,
                         const zd_offered_table *table, const zd_error *why)
{
    const char *action =
        code == ZD_PROBLEM_CATALOG_CONFLICT
            ? "Drop that table from the catalog without purging its files, and zipperd creates it again. "
              "Or choose another catalog.namespace."
            : "Fix the cause. Flushes go on, and the catalog catches up by itself. Until then, the files "
              "that it names are not deleted.";
    const char *name = table ? table->table : NULL, *subject = table ? table->name : "";
    zd_error err;
    if (!(why ? zd_problem_save(follower->problems, (zd_problem){code, name, why->text, action},
                                subject, &err)
              : zd_problem_clear(follower->problems, code, name, subject, &err)))
        zd_log(ZD_WARNING, "cannot save the status of the catalog: %s", err.text);
}

static json_t *mark_of(const zd_offered_table *table)
{
    return json_pack("[oI]", zd_document_hex(table->contents), (json_int_t)table->version.number);
}

/* Returns the first failure. Its text is empty if every table is delivered. */
static zd_error deliver(zd_catalog_follower *follower, bool checks_all)
{
    if (checks_all)
        json_object_clear(follower->delivered);
    zd_error first = {0}, err;
    ZD_EACH (each, follower->taken->parts) {
        zd_offer_part *part = *each;
        if (part == NULL || part->is_moved)
            continue;
        zd_offered_table current = part->table, *table = &current;
        current.commit = follower->taken->commit;
        ZD_SCOPED(zd_document_free) json_t *mark = mark_of(table);
        if (json_equal(json_object_get(follower->delivered, table->name), mark))
            continue;
        json_object_del(follower->delivered, table->name);
        zd_delivery_result result = zd_deliver_table(&follower->context, table, &err);
        bool is_down = result == ZD_UNDELIVERED && err.kind == ZD_ERROR_RETRY;
        note_problem(follower, ZD_PROBLEM_CATALOG_FAILING, NULL, is_down ? &err : NULL);
        if (is_down)
            return err;
        note_problem(follower, ZD_PROBLEM_CATALOG_FAILING, table,
                     result == ZD_UNDELIVERED ? &err : NULL);
        note_problem(follower, ZD_PROBLEM_CATALOG_CONFLICT, table,
                     result == ZD_LEFT_ALONE ? &err : NULL);
        if (result == ZD_DELIVERED)
            json_object_set(follower->delivered, table->name, mark);
        else if (*first.text == '\0')
            first = err;
    }
    return first;
}

/* Waits until there is work, and takes the latest offer. Sets *check to the number of the last
 * check that was asked for. Returns false once the follower has stopped. */
static bool begin_round(zd_catalog_follower *follower, int64_t due, uint64_t *check)
{
    ZD_LOCK(&follower->lock);
    while (follower->latest == NULL && follower->checks_done == follower->checks_wanted &&
           !follower->is_stopping && zd_uptime() < due)
        zd_wait_for(&follower->changed, &follower->lock, due - zd_uptime());
    if (follower->cancelled || (follower->is_stopping && follower->latest == NULL))
        return false;
    if (follower->latest != NULL) {
        zd_offer_free(follower->taken);
        follower->taken = follower->latest;
        follower->latest = NULL;
        zd_pins_taken(follower->context.pins);
    }
    follower->is_idle = false;
    *check = follower->checks_wanted;
    return true;
}

static void end_round(zd_catalog_follower *follower, uint64_t check, const zd_error *failure)
{
    ZD_LOCK(&follower->lock);
    /* A command that waits for the round reports its failure itself. */
    if (*failure->text != '\0' && follower->checks_done == follower->checks_wanted &&
        zd_throttle_allows(&follower->throttle, 1))
        zd_log(ZD_WARNING, "the catalog is behind the files: %s", failure->text);
    if (*failure->text == '\0' && *follower->failure.text != '\0')
        zd_log(ZD_INFO, "the catalog has caught up");
    follower->failure = *failure;
    follower->checks_done = check;
    follower->is_idle = true;
    pthread_cond_broadcast(&follower->changed);
}

static void *follow(void *argument)
{
    zd_catalog_follower *follower = argument;
    int64_t interval = follower->context.config->flush.interval_s * ZD_SECOND;
    interval = ZD_MIN(ZD_MAX(interval, retry_delay), longest_check_interval);
    int64_t next_check = zd_uptime() + interval, due = next_check;
    for (uint64_t check, last_check = 0; begin_round(follower, due, &check); last_check = check) {
        bool checks_all = check != last_check || zd_uptime() >= next_check;
        zd_error failure = follower->taken ? deliver(follower, checks_all) : (zd_error){0};
        if (checks_all)
            next_check = zd_uptime() + interval;
        due = *failure.text != '\0' ? zd_uptime() + retry_delay : next_check;
        end_round(follower, check, &failure);
    }
    return NULL;
}

zd_catalog_follower *zd_catalog_follower_start(const zd_config *config, zd_iceberg *iceberg,
                                               zd_documents *problems)
{
    if (config->catalog.uri == NULL)
        return NULL;
    zd_catalog_follower *follower = zd_alloc(1, sizeof *follower);
    *follower =
        (zd_catalog_follower){.context = {config, zd_metastore_open(config, &follower->cancelled),
                                          zd_iceberg_storage(iceberg), zd_pins_new()},
                              .problems = problems,
                              .delivered = json_object(),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .is_idle = true};
    zd_iceberg_keep_pinned(iceberg, zd_pins_oldest_version, follower->context.pins);
    follower->thread = zd_thread_start("catalog", follow, follower);
    return follower;
}

void zd_catalog_follower_drain(zd_catalog_follower *follower)
{
    ZD_LOCK(&follower->lock);
    follower->is_stopping = true;
    pthread_cond_broadcast(&follower->changed);
    int64_t deadline = zd_uptime() + stop_grace;
    while ((follower->latest != NULL || !follower->is_idle) && !follower->cancelled &&
           zd_uptime() < deadline)
        zd_wait_for(&follower->changed, &follower->lock, deadline - zd_uptime());
    follower->cancelled = true;
}

void zd_catalog_follower_stop(zd_catalog_follower *follower)
{
    if (follower == NULL)
        return;
    zd_catalog_follower_drain(follower);
    pthread_join(follower->thread, NULL);
    zd_metastore_close(&follower->context.catalog);
    zd_pins_free(follower->context.pins);
    zd_offer_free(follower->latest);
    zd_offer_free(follower->taken);
    json_decref(follower->delivered);
    free(follower);
}

void zd_catalog_follower_offer(zd_catalog_follower *follower, const zd_manifest *manifest,
                               const zd_iceberg *iceberg)
{
    uint64_t digest = zd_offer_digest(manifest, iceberg);
    ZD_LOCK(&follower->lock);
    if (digest == follower->latest_digest)
        return;
    zd_offer *offer = zd_offer_new(follower->context.config, manifest, iceberg,
                                   follower->latest ? follower->latest : follower->taken);
    zd_offer_free(follower->latest);
    follower->latest = offer;
    follower->latest_digest = digest;
    zd_pins_offered(follower->context.pins, follower->latest);
    pthread_cond_broadcast(&follower->changed);
}

bool zd_catalog_follower_await(zd_catalog_follower *follower, zd_error *err)
{
    ZD_LOCK(&follower->lock);
    uint64_t check = ++follower->checks_wanted;
    pthread_cond_broadcast(&follower->changed);
    while (follower->checks_done < check)
        pthread_cond_wait(&follower->changed, &follower->lock);
    /* The kind is dropped, because the caller's work is done and must not be tried again. */
    return *follower->failure.text == '\0' || zd_fail(err, "%s", follower->failure.text);
}

bool zd_catalog_follower_pins(zd_catalog_follower *follower, const char *path, uint64_t replaced_by)
{
    return zd_pins_hold_file(follower->context.pins, path, zd_commit_of_file(path), replaced_by);
}

void zd_catalog_follower_limit(zd_catalog_follower *follower, const char *table, zd_output output,
                               zd_shard_commits commits)
{
    zd_pins_limit(follower->context.pins, table, output, commits);
}
