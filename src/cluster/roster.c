/* Each node posts its report every second. They are for `status`, and for commands to know whether
 * anyone will answer. No shard's ownership depends on them. */
#include "tally.h"

#include "zipperd/clock.h"

/* Clocks may differ by a few seconds. */
static const int64_t fresh_for = 10 * ZD_SECOND;

static char *post_path(const zd_charter *charter, const char *node, const char *ending)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("nodes/%s%s", node, ending);
    return zd_charter_path(charter, below);
}

bool zd_roster_post(const zd_charter *charter, const char *node, json_t *report, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_charter_path(charter, "nodes"), *draft = post_path(charter, node, ".tmp"),
         *path = post_path(charter, node, ".json");
    json_object_set_new(report, "posted", json_integer(zd_now()));
    return zd_folder_make(folder, err) && zd_document_post(report, draft, path, err);
}

void zd_roster_withdraw(const zd_charter *charter, const char *node)
{
    ZD_SCOPED(zd_text_free) char *path = post_path(charter, node, ".json");
    zd_file_remove(path, &(zd_error){0});
}

json_t *zd_roster_read(const zd_charter *charter)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_charter_path(charter, "nodes");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error missing; /* a post that can't be read counts as none */
    zd_folder_entries(folder, &names, &missing);
    json_t *roster = json_array();
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = post_path(charter, *name, "");
        ZD_SCOPED(zd_document_free)
        json_t *report = strstr(*name, ".json") ? zd_document_read(path, &missing) : NULL;
        if (zd_now() - zd_member_long(report, "posted") < fresh_for)
            json_array_append(roster, report);
    }
    return roster;
}

json_t *zd_roster_shard(const zd_charter *charter, const json_t *roster, int shard)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_charter_shard_folder(charter, shard);
    size_t node, index;
    const json_t *report;
    json_t *entry, *unclaimed = NULL;
    json_array_foreach (roster, node, report) {
        json_array_foreach (zd_report_part(report, "cluster", "shards"), index, entry) {
            if (zd_member_long(entry, "shard") != shard)
                continue;
            const char *owner = zd_member_text(entry, "desk");
            ZD_SCOPED(zd_text_free) char *desk = zd_format("%s/%s", folder, owner);
            if (*owner == '\0')
                unclaimed = entry;
            else if (zd_file_exists(desk))
                return entry;
        }
    }
    return unclaimed;
}

bool zd_roster_has_open(const zd_charter *charter, const json_t *roster, int shard)
{
    return json_is_true(json_object_get(zd_roster_shard(charter, roster, shard), "open"));
}

json_t *zd_roster_lag(const json_t *roster, const char *topic, int64_t partition)
{
    size_t node, index;
    json_t *report, *lag, *best = NULL;
    json_array_foreach (roster, node, report)
        json_array_foreach (zd_report_part(report, "kafka", "partitions"), index, lag)
            if (zd_member_long(lag, "partition") == partition &&
                strcmp(zd_member_text(lag, "topic"), topic) == 0 &&
                (best == NULL || zd_member_long(lag, "offset") > zd_member_long(best, "offset")))
                best = lag;
    return best;
}
