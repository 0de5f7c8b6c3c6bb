/* The commands that need the shards' states. For each there is the part that a shard's owner runs,
 * and then the part that sends the requests and combines the answers. A request may run twice, so
 * each must be safe to repeat. */
#include "parts.h"

#include "zipperd/clock.h"
#include "zipperd/text.h"

static const int64_t drain_timeout = 30 * ZD_SECOND;

typedef struct {
    zd_cluster *cluster;
    zd_service *service;
    zd_shard *shard;
    const json_t *request;
    const zd_table *table; /* or NULL */
    zd_console *console;
} handler;

static json_t *request_for(const char *command, const zd_table *table)
{
    return json_pack("{ss ss*}", "command", command, "table", table ? table->name : NULL);
}

static json_t *bytes_to_json(zd_slice bytes)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_base64(&text, bytes);
    return json_string(zd_buf_text(&text));
}

static bool bytes_from_json(const json_t *object, const char *name, zd_buf *out, zd_error *err)
{
    return zd_put_from_base64(out, zd_slice_of(zd_member_text(object, name))) ||
           zd_fail(err, "the \"%s\" of a command between nodes is damaged", name);
}

static bool flag(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static uint64_t sum_of(const json_t *answers, const char *name)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(answers); i++)
        sum += (uint64_t)zd_member_long(json_array_get(answers, i), name);
    return sum;
}

static bool run_on_all_shards(zd_cluster *cluster, const char *command, zd_console *console,
                              zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(
        cluster, (zd_owner_request){request_for(command, NULL), -1, true}, console, err);
    return answers != NULL;
}

static json_t *flush_shard(const handler *work, zd_error *err)
{
    return zd_service_flush(work->service, NULL, err) ? json_object() : NULL;
}

static bool flush(zd_relay *relay, zd_console *console, zd_error *err)
{
    for (int64_t since = zd_uptime(); !relay->drain(relay, err);)
        if (!err->busy || zd_stop_requested() || zd_uptime() - since > drain_timeout)
            return zd_fail(err, "%s", err->text);
    return run_on_all_shards(zd_cluster_of(relay), "flush", console, err);
}

static bool list_version(void *versions, const zd_version *version, zd_error *err)
{
    (void)err;
    json_array_append_new(
        versions, json_pack("{so sI sI sb sb si}", "row", bytes_to_json(version->row), "start",
                            (json_int_t)version->start, "end", (json_int_t)version->end, "open",
                            version->open, "deleted", version->deleted, "number", version->number));
    return true;
}

static json_t *fold_chain(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    ZD_SCOPED(zd_document_free) json_t *versions = json_array();
    zd_chain chain;
    if (!bytes_from_json(work->request, "key", &key, err) ||
        !zd_shard_history(work->shard, work->table, zd_buf_slice(&key), &chain,
                          &(zd_fold_sink){.context = versions, .version = list_version}, err))
        return NULL;
    return json_pack("{sb sb sb si sO}", "exists", chain.exists, "closed", chain.closed, "live",
                     chain.live, "day", chain.day, "versions", versions);
}

static bool give_version(const json_t *listed, const zd_fold_sink *sink, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    return bytes_from_json(listed, "row", &row, err) &&
           sink->version(sink->context,
                         &(zd_version){zd_buf_slice(&row), zd_member_long(listed, "start"),
                                       zd_member_long(listed, "end"), flag(listed, "open"),
                                       flag(listed, "deleted"),
                                       (int32_t)zd_member_long(listed, "number")},
                         err);
}

bool zd_cluster_history(zd_cluster *cluster, const zd_table *table, zd_slice key,
                        zd_console *console, zd_chain *chain, const zd_fold_sink *sink,
                        zd_error *err)
{
    zd_owner_request owner_request = {request_for("history", table),
                                      zd_shard_of(key, cluster->config->cluster.shards), false};
    json_object_set_new(owner_request.request, "key", bytes_to_json(key));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    const json_t *answer = json_array_get(answers, 0), *version;
    *chain = (zd_chain){flag(answer, "exists"), flag(answer, "closed"), flag(answer, "live"),
                        .day = (int32_t)zd_member_long(answer, "day")};
    size_t index;
    json_array_foreach (json_object_get(answer, "versions"), index, version)
        if (!give_version(version, sink, err))
            return false;
    return answers != NULL;
}

static json_t *snapshot_shard(const handler *work, zd_error *err)
{
    uint64_t rows;
    return zd_shard_snapshot(work->shard, work->table,
                             (int32_t)zd_member_long(work->request, "day"), NULL, &rows, err)
               ? json_pack("{sI}", "rows", (json_int_t)rows)
               : NULL;
}

bool zd_cluster_snapshot(zd_cluster *cluster, const zd_table *table, int32_t day,
                         zd_console *console, uint64_t *rows, zd_error *err)
{
    zd_owner_request owner_request = {request_for("snapshot", table), -1, true};
    json_object_set_new(owner_request.request, "day", json_integer(day));
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    *rows = sum_of(answers, "rows");
    return answers != NULL ||
           zd_fail_within(err,
                          "until this is run again, the day may have rows twice or not at all");
}

static json_t *verify_shard(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    if (!zd_shard_verify(work->shard, NULL, &findings, err))
        return NULL;
    json_t *listed = json_array();
    ZD_EACH (finding, findings)
        json_array_append_new(listed,
                              json_pack("{si si so ss* sb}", "kind", finding->kind, "output",
                                        finding->output, "path", zd_document_text(finding->path),
                                        "lost", finding->lost, "backup", finding->is_backup));
    return json_pack("{so}", "findings", listed);
}

bool zd_cluster_verify(zd_cluster *cluster, zd_console *console, zd_findings *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(
        cluster, (zd_owner_request){request_for("verify", NULL), -1, false}, console, err);
    size_t shard, index;
    const json_t *answer, *finding;
    json_array_foreach (answers, shard, answer) {
        json_array_foreach (json_object_get(answer, "findings"), index, finding) {
            const char *lost = zd_member_text(finding, "lost");
            ZD_PUSH(*out, (zd_finding){(int)zd_member_long(finding, "kind"),
                                       (zd_output)zd_member_long(finding, "output"),
                                       zd_format("%s", zd_member_text(finding, "path")),
                                       *lost ? zd_format("%s", lost) : NULL,
                                       .is_backup = flag(finding, "backup")});
        }
    }
    return answers != NULL && (cluster->metadata.token == 0 ||
                               zd_iceberg_committer_verify(cluster->iceberg_committer, out, err));
}

static json_t *repair_shard(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    return zd_iceberg_committer_repair(work->cluster->iceberg_committer, err) &&
                   zd_shard_verify(work->shard, NULL, &findings, err) &&
                   zd_shard_repair(work->shard, &findings, NULL, err)
               ? json_object()
               : NULL;
}

bool zd_cluster_repair(zd_cluster *cluster, zd_console *console, zd_error *err)
{
    return run_on_all_shards(cluster, "repair", console, err);
}

/* The changes from the retried dead letters go through the internal topic, like all others. */
static json_t *retry_letters(const handler *work, zd_error *err)
{
    zd_retry_result done;
    zd_notation notation = zd_notation_unpack((uint8_t)zd_member_long(work->request, "notation"));
    if (!zd_service_retry(work->cluster->service, zd_shard_store(work->shard), work->table,
                          notation, work->console, &done, err))
        return NULL;
    return json_pack("{sI sI sI sI sI sI sI so}", "letters", (json_int_t)done.letters, "left_alone",
                     (json_int_t)done.left_alone, "resolved", (json_int_t)done.resolved, "messages",
                     (json_int_t)done.messages, "changes", (json_int_t)done.changes, "skipped",
                     (json_int_t)done.skipped, "rejected", (json_int_t)done.rejected,
                     "first_rejection", zd_document_text(done.first_rejection.text));
}

static bool retry(zd_relay *relay, const zd_table *table, zd_notation notation, zd_console *console,
                  zd_retry_result *out, zd_error *err)
{
    json_t *request = request_for("retry", table);
    json_object_set_new(request, "notation", json_integer(zd_notation_pack(notation)));
    ZD_SCOPED(zd_document_free)
    json_t *answers =
        zd_ask_owners(zd_cluster_of(relay), (zd_owner_request){request, -1, true}, console, err);
    *out = (zd_retry_result){sum_of(answers, "letters"),
                             sum_of(answers, "left_alone"),
                             sum_of(answers, "resolved"),
                             sum_of(answers, "messages"),
                             sum_of(answers, "changes"),
                             sum_of(answers, "skipped"),
                             .rejected = sum_of(answers, "rejected")};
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

static zd_dead_letter_filter filter_of(const handler *work)
{
    return (zd_dead_letter_filter){work->cluster->config,
                                   json_string_value(json_object_get(work->request, "only_table")),
                                   json_string_value(json_object_get(work->request, "only_cause"))};
}

static bool append_letter(void *letters, json_t *letter, zd_error *err)
{
    (void)err;
    json_array_append(letters, letter);
    return true;
}

static json_t *list_letters(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *letters = json_array();
    zd_dead_letter_filter filter = filter_of(work);
    int64_t next = zd_member_long(work->request, "next");
    return zd_list_dead_letters_page(zd_shard_store(work->shard), &filter, &next,
                                     &(zd_dead_letter_sink){letters, append_letter}, err)
               ? json_pack("{sO sI}", "letters", letters, "next", (json_int_t)next)
               : NULL;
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

bool zd_cluster_list_dead_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                                  zd_console *console, const zd_dead_letter_sink *sink,
                                  zd_error *err)
{
    for (int shard = 0; shard < cluster->metadata.shards; shard++) {
        for (int64_t next = 0; next != ZD_NO_MORE_DEAD_LETTERS;) {
            zd_owner_request owner_request = {request_with_filter("list_letters", filter), shard,
                                              false};
            if (!ask_for_letters(cluster, owner_request, &next, console, sink, err))
                return false;
        }
    }
    return true;
}

/* The removals go by way of the internal topic, so that a later owner applies them too. */
static json_t *discard_letters(const handler *work, zd_error *err)
{
    zd_dead_letter_filter filter = filter_of(work);
    uint64_t discarded;
    return zd_discard_dead_letters(work->cluster->service, zd_shard_store(work->shard), &filter,
                                   work->console, &discarded, err)
               ? json_pack("{sI}", "discarded", (json_int_t)discarded)
               : NULL;
}

bool zd_cluster_discard_dead_letters(zd_cluster *cluster, const zd_dead_letter_filter *filter,
                                     zd_console *console, uint64_t *discarded, zd_error *err)
{
    zd_owner_request owner_request = {request_with_filter("discard_letters", filter), -1, true};
    ZD_SCOPED(zd_document_free)
    json_t *answers = zd_ask_owners(cluster, owner_request, console, err);
    *discarded = sum_of(answers, "discarded");
    return answers != NULL;
}

static const struct {
    const char *name;
    bool needs_table;
    json_t *(*execute)(const handler *work, zd_error *err);
} commands[] = {
    {"flush", false, flush_shard},         {"history", true, fold_chain},
    {"snapshot", true, snapshot_shard},    {"verify", false, verify_shard},
    {"repair", false, repair_shard},       {"retry", false, retry_letters},
    {"list_letters", false, list_letters}, {"discard_letters", false, discard_letters},
};

json_t *zd_execute_request(zd_cluster *cluster, zd_service *service, const json_t *request,
                           zd_console *console, zd_error *err)
{
    const char *name = zd_member_text(request, "command"),
               *table = zd_member_text(request, "table");
    handler work = {cluster, service, zd_service_shard(service), request, NULL, console};
    for (size_t i = 0; i < ZD_COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) != 0)
            continue;
        if ((commands[i].needs_table || *table != '\0') &&
            (work.table = zd_config_table(cluster->config, table, err)) == NULL)
            return NULL;
        return commands[i].execute(&work, err);
    }
    zd_fail(err, "its owner has no command \"%s\"; upgrade that node", name);
    return NULL;
}

void zd_commands_init(zd_cluster *cluster)
{
    cluster->relay.flush = flush;
    cluster->relay.retry = retry;
}
