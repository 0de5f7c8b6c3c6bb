#include "overlaps.h"

enum { shown_keys_max = 20 };

static json_t *withdraw_in_shard(const zd_shard_call *call, zd_error *err)
{
    zd_overlap_report report = {0};
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(zd_engine_catalog(call->engine));
    bool ok = true;
    ZD_EACH (table, tables)
        if (ok && zd_table_has_key(*table) &&
            (call->table == NULL || strcmp(call->table->name, (*table)->name) == 0))
            ok = zd_withdraw_overlaps(call->service->ingest, call->engine, *table,
                                      zd_member_hex(call->arguments, "source"), call->console,
                                      &report, err);
    ZD_SCOPED(zd_document_free) json_t *examples = json_array();
    ZD_EACH (example, report.examples)
        json_array_append_new(examples, zd_document_text(*example));
    zd_names_free(&report.examples);
    return ok ? json_pack("{sI sI sI sI sO}", "rows", (json_int_t)report.rows, "keys",
                          (json_int_t)report.keys, "long_chains", (json_int_t)report.long_chains,
                          "gapped_chains", (json_int_t)report.gapped_chains, "examples", examples)
              : NULL;
}

const zd_shard_command zd_withdraw_overlaps_command = {"withdraw_overlaps",
                                                       .run = withdraw_in_shard};

static void add_answer(zd_overlap_report *report, const json_t *answer)
{
    report->rows += zd_member_unsigned(answer, "rows");
    report->keys += zd_member_unsigned(answer, "keys");
    report->long_chains += zd_member_unsigned(answer, "long_chains");
    report->gapped_chains += zd_member_unsigned(answer, "gapped_chains");
    size_t index;
    const json_t *example;
    json_array_foreach (json_object_get(answer, "examples"), index, example)
        if (json_is_string(example) && report->examples.count < shown_keys_max)
            ZD_PUSH(report->examples, zd_format("%s", json_string_value(example)));
}

static bool ask_shards(zd_service *service, const zd_table *table, uint64_t source,
                       zd_console *console, zd_overlap_report *report, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *arguments = json_pack("{so}", "source", zd_document_hex(source));
    ZD_SCOPED(zd_document_free)
    json_t *answers = service->ops->on_shards(service, &zd_withdraw_overlaps_command, table,
                                              arguments, console, err);
    for (size_t i = 0; i < json_array_size(answers); i++)
        add_answer(report, json_array_get(answers, i));
    return answers != NULL;
}

static void print_overlaps(const zd_overlap_report *report, zd_console *console)
{
    ZD_EACH (example, report->examples)
        zd_console_log(console, ZD_WARNING, "%s", *example);
    zd_console_log(console, ZD_WARNING,
                   "%s of %s overlap, and none of them counts; `zipperd rejected list --cause "
                   "overlap` names them all. Correct the export and import it again, and then "
                   "discard these dead letters",
                   zd_count_of(report->rows, "version").text,
                   zd_count_of(report->keys, "key").text);
}

bool zd_service_withdraw_overlaps(zd_service *service, const zd_table *table, uint64_t source,
                                  zd_console *console, zd_job_result *result, zd_error *err)
{
    zd_overlap_report report = {0};
    bool ok = ask_shards(service, table, source, console, &report, err);
    if (ok && source != 0 && report.gapped_chains > report.long_chains / 2)
        zd_console_log(console, ZD_WARNING,
                       "in %s of the %s with several versions, each ends a day or a second before "
                       "the next starts, which counts as a delete. If the ends are inclusive, run "
                       "this again with --end-inclusive, which corrects them",
                       zd_count(report.gapped_chains).text,
                       zd_count_of(report.long_chains, "chain").text);
    for (uint64_t known = 0; ok && known < report.rows;) {
        known = report.rows;
        ok = ask_shards(service, table, 0, console, &report, err);
    }
    if (report.rows > 0)
        print_overlaps(&report, console);
    if (result->rejected == 0 && report.examples.count > 0)
        zd_fail(&result->first_rejection, "import: %s", report.examples.items[0]);
    result->rejected += report.rows;
    zd_names_free(&report.examples);
    return ok;
}
