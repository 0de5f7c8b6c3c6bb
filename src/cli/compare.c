/* The options of `compare`, its result, and when --fix may act. The work is in service/compare.c.
 */
#include "command.h"
#include "compare_report.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

static bool fixes(const zd_call *call)
{
    return call->options[ZD_OPTION_FIX] != NULL;
}

static bool read_time(const zd_call *call, const zd_table *table, int64_t *at, zd_error *err)
{
    const char *text = call->options[ZD_OPTION_AT];
    if (!zd_instant_parse(zd_slice_of(text), table->zone, at, err))
        return zd_fail_usage(err, "--at \"%s\": %s", text, err->text);
    if (fixes(call) && zd_is_in_future(*at, zd_now()))
        return zd_fail_usage(err,
                             "--at \"%s\" is in the future; give the time at which the dump began, "
                             "with its zone if that is not the table's",
                             text);
    return !fixes(call) || table->open_end_null || *at < table->open_end ||
           zd_fail_usage(err, "--at \"%s\" is not before the table's 'open_end'", text);
}

/* The table is NULL while the state is not open. */
static bool read_options(const zd_call *call, zd_arena *arena, zd_compare_options *out,
                         zd_error *err)
{
    const char *name = call->operands.items[0], *format = call->options[ZD_OPTION_FORMAT];
    if (call->options[ZD_OPTION_AT] == NULL)
        return zd_fail_usage(err, "compare needs the time at which the dump began: add --at TIME");
    if (call->options[ZD_OPTION_FORCE] != NULL && !fixes(call))
        return zd_fail_usage(err, "compare takes --force only with --fix");
    *out = (zd_compare_options){.has_no_escapes = format != NULL && strcmp(format, "csv") == 0,
                                .keeps_corrections = fixes(call)};
    zd_table settings;
    if (!zd_read_load_options(call, arena, &out->load, err) ||
        !zd_call_find_keyed_table(call, name, &out->load.table, err) ||
        (out->load.table == NULL && !zd_config_settings(call->config, name, &settings, err)))
        return false;
    out->load.files = (zd_texts){call->operands.items + 1, call->operands.count - 1};
    return read_time(call, out->load.table ? out->load.table : &settings, &out->at, err);
}

static bool check(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_compare_options options;
    return read_options(call, &arena, &options, err);
}

static void warn_of_doubts(const zd_call *call, const zd_compare_result *result)
{
    const zd_table *table = result->corrections.schema->table;
    if (zd_is_in_future(result->corrections.at, zd_now()))
        zd_console_log(call->console, ZD_WARNING,
                       "--at is in the future, so no key counts as changed later");
    else if (result->watermark < result->corrections.at)
        zd_console_log(call->console, ZD_WARNING,
                       "the watermark of \"%s\" is before --at; unless the source was quiet until "
                       "then, changes that are not read yet show as differences",
                       table->name);
    if (result->dump.replaced_values > 0)
        zd_console_log(call->console, ZD_WARNING,
                       "%s became null or the nearest value, as 'invalid' allows",
                       zd_count_of(result->dump.replaced_values, "value").text);
}

static bool check_dump(const zd_call *call, const zd_compare_result *result, zd_error *err)
{
    const char *outcome = fixes(call) ? "nothing was changed" : "the comparison is incomplete";
    if (result->dump.unreadable > 0)
        return zd_fail(err,
                       "%s of the dump can't be read, and such a key counts as extra, so %s. The "
                       "first is %s",
                       zd_count_of(result->dump.unreadable, "row").text, outcome,
                       result->dump.first_unreadable.text);
    if (result->keys[ZD_KEY_DUPLICATE] > 0)
        return zd_fail(err,
                       "the dump has different rows for %s, so %s; check that the table's 'key' is "
                       "unique, and that the files are of one dump",
                       zd_count_of(result->keys[ZD_KEY_DUPLICATE], "key").text, outcome);
    if (fixes(call) && result->dump.rows == 0 && result->keys[ZD_KEY_EXTRA] > 0 &&
        call->options[ZD_OPTION_FORCE] == NULL)
        return zd_fail(err,
                       "the dump is empty, so nothing was changed; if the source has no rows, add "
                       "--force to close %s",
                       zd_count_of(result->keys[ZD_KEY_EXTRA], "key").text);
    return true;
}

/* It flushes even if there is no correction, since a run that was killed may have stored them. */
static bool fix(const zd_call *call, const zd_compare_result *result, zd_error *err)
{
    zd_service *service = call->service;
    const zd_corrections *corrections = &result->corrections;
    const char *at = call->options[ZD_OPTION_AT];
    if (corrections->count > 0)
        zd_console_log(
            call->console, ZD_INFO,
            "correcting %s of \"%s\" at %s: %s to add, %s to close and %s to update",
            zd_count_of(corrections->count, "key").text, corrections->schema->table->name, at,
            zd_count(result->keys[ZD_KEY_MISSING]).text, zd_count(result->keys[ZD_KEY_EXTRA]).text,
            zd_count(result->keys[ZD_KEY_DIFFERING]).text);
    if (!zd_store_corrections(service->ingest, corrections, at, &result->dump, call->console,
                              err) ||
        !service->ops->finalize(service, call->console, err))
        return false;
    zd_console_log(call->console, ZD_INFO, "corrected %s",
                   zd_count_of(corrections->count, "key").text);
    return true;
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_compare_options options;
    if (!read_options(call, &arena, &options, err))
        return false;
    ZD_SCOPED(zd_compare_result_free) zd_compare_result result;
    if (!zd_service_compare(call->service, &options, call->console, &result, err) ||
        !zd_print_comparison(&result, call->options[ZD_OPTION_JSON] != NULL, call->console, err))
        return false;
    warn_of_doubts(call, &result);
    if (!check_dump(call, &result, err))
        return false;
    if (fixes(call))
        return fix(call, &result, err);
    uint64_t keys =
        result.keys[ZD_KEY_MISSING] + result.keys[ZD_KEY_EXTRA] + result.keys[ZD_KEY_DIFFERING];
    return keys == 0 ||
           zd_fail(err, "the table and the dump disagree on %s; --fix corrects the table",
                   zd_count_of(keys, "key").text);
}

const zd_command zd_compare_command = {
    .name = "compare",
    .synopsis = "-c FILE TABLE FILE... --at TIME [--fix] [--json] [OPTIONS]",
    .summary = "Compare a table with a full dump of its source",
    .help =
        "It lists the missing, extra and differing keys, and exits 1 if there are any. It passes over the\n"
        "keys that changed later. A file holds rows of CSV or TSV, or a JSON object on each line. - is stdin.\n\n"
        "  --at TIME        When the dump began\n"
        "  --fix            Store the corrections as changes at that time, and exit 0\n"
        "  --force          Fix even if the dump is empty\n"
        "  --json           Print the report as JSON\n"
        "  --format F       csv, tsv or jsonl; the default goes by the extension. Unless it is csv, fields\n"
        "                   between tabs have backslash escapes, as MySQL and PostgreSQL write them\n"
        "  --columns a,b    The fields of a file that has no header\n"
        "  --encoding E, --date-order O, --decimal-comma, --decimal-point\n"
        "                   As for `zipperd load`\n\n"
        "Examples:\n"
        "  zipperd compare -c orders.conf orders orders.tsv --at \"2024-10-05 03:00:00\"\n"
        "  zipperd compare -c orders.conf orders part-*.csv --at 2024-10-04T19:00:00Z --fix\n",
    .options = ZD_TAKES(AT) | ZD_TAKES(FIX) | ZD_TAKES(FORCE) | ZD_TAKES(JSON) | ZD_FILE_OPTIONS,
    .operands_min = 2,
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_READ,
    .memory.sixteenths = 3,
    .writes = fixes,
    .check = check,
    .run = run,
};
