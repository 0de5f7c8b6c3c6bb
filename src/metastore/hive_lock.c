/* Takes and releases a table's lock. A lock outlives its connection, and a metastore may never
 * expire it. So zipperd marks its locks, and releases those that a crash or a lost reply left. */
#include "hive_lock.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"

#include <unistd.h>

/* From the enums LockType, LockLevel, DataOperationType and LockState. */
enum { type_exclusive = 3, level_table = 2, operation_no_transaction = 6, state_acquired = 1 };

static const char agent[] = "zipperd";

/* A commit holds the lock for two calls, so a lock of zipperd's that lasts this long is stale. */
static const int64_t wait_max = 2 * ZD_SECOND, check_interval = 100 * ZD_MILLISECOND;

static json_t *request_for(int64_t lock)
{
    return json_pack("{s{sI}}", "rqst", "lockid", (json_int_t)lock);
}

bool zd_hive_unlock(zd_hive_client *client, int64_t lock, zd_error *err)
{
    return lock == 0 || zd_hive_call(client, ZD_HIVE_UNLOCK, request_for(lock), NULL, err);
}

static bool request_lock(zd_hive_client *client, const char *table, json_t **response,
                         zd_error *err)
{
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    json_t *component =
        json_pack("{si si ss ss si}", "type", type_exclusive, "level", level_table, "dbname",
                  client->database, "tablename", table, "operationType", operation_no_transaction);
    return zd_hive_call(client, ZD_HIVE_LOCK,
                        json_pack("{s{s[o] so so ss}}", "rqst", "component", component, "user",
                                  zd_document_text(client->user), "hostname",
                                  zd_document_text(host), "agentInfo", agent),
                        response, err);
}

static bool wait_for_lock(zd_hive_client *client, int64_t lock, zd_error *err)
{
    for (int64_t deadline = zd_uptime() + wait_max; zd_uptime() < deadline;) {
        usleep((useconds_t)check_interval);
        ZD_SCOPED(zd_document_free) json_t *response = NULL;
        if (!zd_hive_call(client, ZD_HIVE_CHECK_LOCK, request_for(lock), &response, err))
            return false;
        if (zd_member_long(response, "state") == state_acquired)
            return true;
    }
    return zd_fail_as(err, ZD_ERROR_LOCKED,
                      "another client holds the table's lock in Hive Metastore; "
                      "SHOW LOCKS in Hive says which");
}

static bool show_locks(zd_hive_client *client, const char *table, json_t **response, zd_error *err)
{
    return zd_hive_call(
        client, ZD_HIVE_SHOW_LOCKS,
        json_pack("{s{ss ss}}", "rqst", "dbname", client->database, "tablename", table), response,
        err);
}

/* Locks are granted in the order of their ids, so only lower ones can be in the way. */
static bool release_stale_locks(zd_hive_client *client, const char *table, int64_t own,
                                zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *response = NULL;
    if (!show_locks(client, table, &response, err))
        return false;
    const json_t *locks = json_object_get(response, "locks"), *lock;
    size_t index;
    json_array_foreach (locks, index, lock)
        if (zd_member_long(lock, "lockid") < own &&
            strcmp(zd_member_text(lock, "agentInfo"), agent) == 0 &&
            strcmp(zd_member_text(lock, "tablename"), table) == 0 &&
            !zd_hive_unlock(client, zd_member_long(lock, "lockid"), err))
            return false;
    return true;
}

bool zd_hive_lock(zd_hive_client *client, const char *table, int64_t *lock, zd_error *err)
{
    *lock = 0;
    ZD_SCOPED(zd_document_free) json_t *response = NULL;
    zd_error later_failure;
    if (!request_lock(client, table, &response, err)) {
        /* A metastore that is not set up for locks reports an internal error or just hangs up. It
         * can't list locks either, which tells that case from a lost reply. */
        if (show_locks(client, table, NULL, &later_failure))
            return false;
        zd_log(ZD_DEBUG, "committing %s without a lock: %s", table, err->text);
        return true;
    }
    int64_t id = zd_member_long(response, "lockid");
    if (zd_member_long(response, "state") == state_acquired || wait_for_lock(client, id, err) ||
        (err->kind == ZD_ERROR_LOCKED && release_stale_locks(client, table, id, err) &&
         wait_for_lock(client, id, err))) {
        *lock = id;
        return true;
    }
    /* If this fails too, the next attempt finds the lock stale. */
    zd_hive_unlock(client, id, &later_failure);
    return false;
}
