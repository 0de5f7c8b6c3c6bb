/* The commands that need the shards' states. Each sends requests to the shards' owners, and
 * combines their answers. command_handlers.c has the owners' side. */
#include "internal.h"
#include "shard_purge.h"

#include "zipperd/base/clock.h"
#include "zipperd/service/erase.h"

static const int64_t drain_timeout = 30 * ZD_SECOND;

static json_t *request_for(const char *command, const zd_table *table)
{
    return json_pack("{ss ss*}", "command", command, "table", table ? table->name : NULL);
}

static uint64_t sum_of(const json_t *answers, const char *name)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(answers); i++)
        sum += zd_member_unsigned(json_array_get(answers, i), name);
    return sum;
}

static bool run_on_all_shards(zd_cluster *cluster, const char *command, zd_console *console,
                              zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(
        cluster, (zd_owner_request){request_for(command, NULL), .shard = ZD_ALL_SHARDS}, console,
        err);
    return answers != NULL;
}

bool zd_cluster_drain(zd_cluster *cluster, zd_error *err)
{
    for (int64_t since = zd_uptime(); !cluster->sink.drain(cluster, err);)
        if (err->kind != ZD_ERROR_RETRY || zd_stop_requested() ||
            zd_uptime() - since > drain_timeout)
            return false;
    return true;
}

bool zd_cluster_flush(zd_service *service, zd_console *console, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    return zd_ingest_review(service->ingest, console, err) && zd_cluster_drain(cluster, err) &&
           run_on_all_shards(cluster, "flush", console, err);
}

/* A node deletes its own old copies, but this machine may run none. */
static bool drop_purged_states(zd_cluster *cluster, zd_error *err)
{
    ZD_LOCK(&cluster->lock);
    return cluster->node != NULL || zd_drop_purged_states(cluster->config, &cluster->log, err);
}

/* Earlier requests and replies may have had the keys, or their rows. */
static bool finish_purge(zd_cluster *cluster, zd_error *err)
{
    return cluster->metadata.token == 0 || (drop_purged_states(cluster, err) &&
                                            zd_control_topic_trim(cluster->requests.topic, err));
}

json_t *zd_cluster_on_shards(zd_service *service, const zd_shard_command *command,
                             const zd_table *table, json_t *arguments, zd_console *console,
                             zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    if (service->ingest != NULL && !zd_cluster_drain(cluster, err))
        return NULL;
    json_t *request = request_for(command->name, table);
    json_object_set(request, "arguments", arguments);
    json_t *answers =
        zd_ask_owners(cluster, (zd_owner_request){request, .shard = ZD_ALL_SHARDS}, console, err);
    if (answers == NULL || command != &zd_purge_shard || finish_purge(cluster, err))
        return answers;
    json_decref(answers);
    return NULL;
}

static bool give_version(const json_t *listed, const zd_fold_sink *sink, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    return zd_bytes_from_json(listed, "row", &row, err) &&
           sink->version(sink->context,
                         &(zd_version){zd_buf_slice(&row), zd_member_long(listed, "start"),
                                       zd_member_long(listed, "end"),
                                       zd_member_is_true(listed, "open"),
                                       zd_member_is_true(listed, "deleted"),
                                       (int32_t)zd_member_long(listed, "number")},
                         err);
}

bool zd_cluster_history(zd_service *service, const zd_table *table, zd_slice key,
                        zd_console *console, zd_chain *chain, const zd_fold_sink *sink,
                        zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    int shard = zd_shard_of_key(key, zd_cluster_schema(cluster, table)->id, table->shards,
                                cluster->config->cluster.shards);
    zd_owner_request owner_request = {request_for("history", table), .shard = shard};
    json_object_set_new(owner_request.request, "key", zd_bytes_to_json(key));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    const json_t *answer = json_array_get(answers, 0), *version;
    *chain = (zd_chain){zd_member_is_true(answer, "exists"), zd_member_is_true(answer, "closed"),
                        zd_member_is_true(answer, "live"),
                        .day = (int32_t)zd_member_long(answer, "day")};
    size_t index;
    json_array_foreach (json_object_get(answer, "versions"), index, version)
        if (!give_version(version, sink, err))
            return false;
    return answers != NULL;
}

bool zd_cluster_snapshot(zd_service *service, const zd_table *table, int32_t day,
                         zd_console *console, uint64_t *rows, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    zd_owner_request owner_request = {request_for("snapshot", table), .shard = ZD_ALL_SHARDS};
    json_object_set_new(owner_request.request, "day", json_integer(day));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    *rows = sum_of(answers, "rows");
    return answers != NULL ||
           zd_fail_within(err,
                          "until this is run again, the day may have rows twice or not at all");
}

bool zd_cluster_verify(zd_service *service, zd_console *console, zd_findings *out, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(
        cluster, (zd_owner_request){request_for("verify", NULL), .shard = ZD_ALL_SHARDS}, console,
        err);
    size_t shard, index;
    const json_t *answer, *finding;
    json_array_foreach (answers, shard, answer) {
        json_array_foreach (json_object_get(answer, "findings"), index, finding) {
            const char *lost = zd_member_text(finding, "lost");
            ZD_PUSH(*out, (zd_finding){ZD_MISSING + (int)zd_member_long(finding, "kind"),
                                       (zd_output)zd_member_long(finding, "output"),
                                       zd_format("%s", zd_member_text(finding, "path")),
                                       *lost ? zd_format("%s", lost) : NULL,
                                       .is_backup = zd_member_is_true(finding, "backup")});
        }
    }
    return answers != NULL &&
           (cluster->metadata.token == 0 ||
            zd_verify_cluster_tables(cluster->config, &cluster->metadata, out, err));
}

bool zd_cluster_repair(zd_service *service, const zd_findings *findings, zd_console *console,
                       zd_error *err)
{
    (void)findings; /* each owner finds its own again */
    return run_on_all_shards(zd_cluster_of(service), "repair", console, err);
}

bool zd_cluster_retry_dead_letters(zd_service *service, const zd_load_options *options,
                                   zd_console *console, zd_job_result *out, zd_error *err)
{
    /* The letters would be gone, and their changes in a table that the rebuild then replaces. */
    if (!zd_definitions_check_undisturbed(&zd_cluster_of(service)->definitions, err))
        return false;
    json_t *request = request_for("retry", options->table);
    json_object_set_new(request, "notation", json_integer(zd_notation_pack(options->notation)));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(
        zd_cluster_of(service), (zd_owner_request){request, .shard = ZD_ALL_SHARDS}, console, err);
    *out = (zd_job_result){.messages = sum_of(answers, "messages"),
                           .changes = sum_of(answers, "changes"),
                           .skipped = sum_of(answers, "skipped"),
                           .rejected = sum_of(answers, "rejected"),
                           .letters = sum_of(answers, "letters"),
                           .left_alone = sum_of(answers, "left_alone"),
                           .resolved = sum_of(answers, "resolved"),
                           .imported = sum_of(answers, "imported")};
    for (size_t i = 0; i < json_array_size(answers) && *out->first_rejection.text == '\0'; i++)
        zd_fail(&out->first_rejection, "%s",
                zd_member_text(json_array_get(answers, i), "first_rejection"));
    return answers != NULL;
}

/* The table is sent as "only_table", because a "table" must be in the config and this need not. */
static json_t *request_with_filter(const char *command, const zd_dead_letter_filter *filter)
{
    return json_pack("{ss so* ss*}", "command", command, "only_table",
                     filter->table ? zd_document_text(filter->table) : NULL, "only_cause",
                     filter->cause);
}

static bool ask_for_letters(zd_cluster *cluster, zd_owner_request owner_request, int64_t *next,
                            zd_console *console, const zd_dead_letter_sink *sink, zd_error *err)
{
    json_object_set_new(owner_request.request, "next", json_integer(*next));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    const json_t *answer = json_array_get(answers, 0);
    *next = answer ? zd_member_long(answer, "next") : ZD_NO_MORE_DEAD_LETTERS;
    size_t index;
    json_t *letter;
    json_array_foreach (json_object_get(answer, "letters"), index, letter)
        if (!sink->take(sink->context, letter, err))
            return false;
    return answers != NULL;
}

bool zd_cluster_list_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                                  zd_console *console, const zd_dead_letter_sink *sink,
                                  zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    for (int shard = 0; shard < cluster->metadata.shards; shard++) {
        for (int64_t next = 0; next != ZD_NO_MORE_DEAD_LETTERS;) {
            zd_owner_request owner_request = {request_with_filter("list_letters", filter),
                                              .shard = shard};
            if (!ask_for_letters(cluster, owner_request, &next, console, sink, err))
                return false;
        }
    }
    return true;
}

bool zd_cluster_discard_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                                     zd_console *console, uint64_t *discarded, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    zd_owner_request owner_request = {request_with_filter("discard_letters", filter),
                                      .shard = ZD_ALL_SHARDS};
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    *discarded = sum_of(answers, "discarded");
    return answers != NULL;
}
