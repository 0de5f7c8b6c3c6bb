/* What a shard's owner does for each request of commands.c. A request may run twice, so each must
 * be safe to repeat. */
#include "config_confirmation.h"
#include "internal.h"

typedef struct handler {
    zd_cluster *cluster;
    zd_engine *engine;
    zd_store *store;
    const json_t *request;
    const zd_table *table; /* or NULL */
    zd_console *console;
    json_t *(*execute)(const struct handler *work, zd_error *err);
    const zd_shard_command *command; /* or NULL */
    zd_memory_need memory;
    json_t *answer;
} handler;

static json_t *flush_shard(const handler *work, zd_error *err)
{
    return zd_engine_flush(work->engine, NULL, err) && zd_engine_await_catalog(work->engine, err)
               ? json_object()
               : NULL;
}

static bool list_version(void *versions, const zd_version *version, zd_error *err)
{
    (void)err;
    json_array_append_new(
        versions, json_pack("{so sI sI sb sb si}", "row", zd_bytes_to_json(version->row), "start",
                            (json_int_t)version->start, "end", (json_int_t)version->end, "open",
                            version->open, "deleted", version->deleted, "number", version->number));
    return true;
}

static json_t *fold_chain(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    ZD_SCOPED(zd_document_free) json_t *versions = json_array();
    zd_chain chain;
    if (!zd_bytes_from_json(work->request, "key", &key, err) ||
        !zd_engine_history(work->engine, work->table, zd_buf_slice(&key), &chain,
                           &(zd_fold_sink){.context = versions, .version = list_version}, err))
        return NULL;
    return json_pack("{sb sb sb si sO}", "exists", chain.exists, "closed", chain.closed, "live",
                     chain.live, "day", chain.day, "versions", versions);
}

static json_t *snapshot_shard(const handler *work, zd_error *err)
{
    uint64_t rows;
    return zd_engine_snapshot(work->engine, work->table,
                              (int32_t)zd_member_long(work->request, "day"), NULL, &rows, err) &&
                   zd_engine_await_catalog(work->engine, err)
               ? json_pack("{sI}", "rows", (json_int_t)rows)
               : NULL;
}

static json_t *verify_shard(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    if (!zd_engine_verify(work->engine, NULL, &findings, err))
        return NULL;
    json_t *listed = json_array();
    ZD_EACH (finding, findings)
        json_array_append_new(
            listed, json_pack("{si si so ss* sb}", "kind", finding->kind - ZD_MISSING, "output",
                              finding->output, "path", zd_document_text(finding->path), "lost",
                              finding->lost, "backup", finding->is_backup));
    return json_pack("{so}", "findings", listed);
}

static json_t *repair_shard(const handler *work, zd_error *err)
{
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    return zd_engine_verify(work->engine, NULL, &findings, err) &&
                   zd_engine_repair(work->engine, &findings, NULL, err) &&
                   zd_engine_await_catalog(work->engine, err)
               ? json_object()
               : NULL;
}

/* The changes from the retried dead letters go through the internal topic, like all others. */
static json_t *retry_letters(const handler *work, zd_error *err)
{
    zd_job_result done;
    zd_load_options options = {work->table, .notation = zd_notation_unpack((uint8_t)zd_member_long(
                                                work->request, "notation"))};
    if (!zd_retry_dead_letters(work->cluster->service.ingest, work->store, &options, work->console,
                               &done, err))
        return NULL;
    return json_pack("{sI sI sI sI sI sI sI sI so}", "imported", (json_int_t)done.imported,
                     "letters", (json_int_t)done.letters, "left_alone", (json_int_t)done.left_alone,
                     "resolved", (json_int_t)done.resolved, "messages", (json_int_t)done.messages,
                     "changes", (json_int_t)done.changes, "skipped", (json_int_t)done.skipped,
                     "rejected", (json_int_t)done.rejected, "first_rejection",
                     zd_document_text(done.first_rejection.text));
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
    return zd_list_dead_letters_page(work->store, &filter, &next,
                                     &(zd_dead_letter_sink){letters, append_letter}, err)
               ? json_pack("{sO sI}", "letters", letters, "next", (json_int_t)next)
               : NULL;
}

/* The removals go by way of the internal topic, so that a later owner applies them too. */
static json_t *discard_letters(const handler *work, zd_error *err)
{
    zd_dead_letter_filter filter = filter_of(work);
    uint64_t discarded;
    return zd_discard_dead_letters(work->cluster->service.ingest, work->store, &filter,
                                   work->console, &discarded, err)
               ? json_pack("{sI}", "discarded", (json_int_t)discarded)
               : NULL;
}

static json_t *confirm_outline(const handler *work, zd_error *err)
{
    return zd_confirmation_answer(work->request, work->cluster->config, err);
}

static json_t *run_shard_command(const handler *work, zd_error *err)
{
    return work->command->run(&(zd_shard_call){&work->cluster->service, work->engine, work->table,
                                               json_object_get(work->request, "arguments"),
                                               work->console},
                              err);
}

static const struct {
    const char *name;
    bool needs_table;
    json_t *(*execute)(const handler *work, zd_error *err);
    zd_memory_need memory;
} commands[] = {
    {"flush", false, flush_shard, {0}},
    {"history", true, fold_chain, {.is_lookup = true}},
    {"snapshot", true, snapshot_shard, {.sixteenths = 1}},
    {"verify", false, verify_shard, {.sixteenths = 1}},
    {"repair", false, repair_shard, {.sixteenths = 1}},
    {"retry", false, retry_letters, {.sixteenths = 1}},
    {"list_letters", false, list_letters, {0}},
    {"discard_letters", false, discard_letters, {0}},
    {"confirm_outline", false, confirm_outline, {0}},
};

static const zd_shard_command *find_shard_command(const char *name)
{
    static const zd_shard_command *const own[] = {&zd_survey_rebuild, &zd_summarize_rebuild,
                                                  &zd_compare_rebuild};
    for (size_t i = 0; i < ZD_COUNT(own); i++)
        if (strcmp(own[i]->name, name) == 0)
            return own[i];
    return zd_find_shard_command(name);
}

static bool find_command(handler *work, const char *name, zd_error *err)
{
    for (size_t i = 0; i < ZD_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0 &&
            (work->table != NULL || !commands[i].needs_table)) {
            work->execute = commands[i].execute;
            work->memory = commands[i].memory;
            return true;
        }
    if ((work->command = find_shard_command(name)) == NULL)
        return zd_fail(err, "its owner has no command \"%s\"; upgrade that node", name);
    work->execute = run_shard_command;
    work->memory = work->command->memory;
    return true;
}

static bool run_admitted(void *context, zd_console *console, zd_error *err)
{
    handler *work = context;
    work->console = console;
    return (work->answer = work->execute(work, err)) != NULL;
}

json_t *zd_execute_request(zd_cluster *cluster, zd_engine *engine, zd_command_queue *queue,
                           const json_t *request, zd_console *console, zd_error *err)
{
    const char *table = zd_member_text(request, "table");
    handler work = {cluster, engine, zd_engine_setup_of(engine)->store, .request = request};
    if (*table != '\0' &&
        (work.table = zd_catalog_table(cluster->service.state.catalog, table, err)) == NULL)
        return NULL;
    return find_command(&work, zd_member_text(request, "command"), err) &&
                   zd_command_queue_run(queue, work.memory, console, run_admitted, &work, err)
               ? work.answer
               : NULL;
}
