/* `check` tries the config, the broker and a sample of each topic, and prints what it found. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"
#include "zipperd/base/text.h"
#include "zipperd/config/masks.h"
#include "zipperd/ingest/sample.h"
#include "zipperd/schema/cell.h"
#include "zipperd/views/catalog_follower.h"

#include <stdio.h>

enum { value_bytes_shown = 60, names_shown = 8 };

typedef struct {
    zd_buf text;
    const char *missing_topic; /* the first */
    uint64_t rejected, warnings;
} findings;

static void findings_free(findings *found)
{
    zd_buf_free(&found->text);
}

/* Escapes the ASCII control characters, and the C1 control characters U+0080 to U+009F. */
static void put_printable(zd_buf *out, zd_slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = text.data[i], next = i + 1 < text.len ? text.data[i + 1] : 0;
        if (c == 0xc2 && next >= 0x80 && next < 0xa0)
            zd_buf_printf(out, "\\u%04x", (unsigned char)text.data[++i]);
        else if (c < ' ' || c == 0x7f)
            zd_buf_printf(out, "\\x%02x", c);
        else
            zd_put_byte(out, c);
    }
}

/* Adds one line, with control characters escaped, since much of the text comes from messages. */
ZD_PRINTF(2, 3) static void add_line(findings *found, const char *format, ...)
{
    ZD_SCOPED(zd_buf_free) zd_buf line = {0};
    va_list args;
    va_start(args, format);
    zd_buf_vprintf(&line, format, args);
    va_end(args);
    put_printable(&found->text, zd_buf_slice(&line));
    zd_put_byte(&found->text, '\n');
}

/* Returns the sum of the counts. */
static uint64_t add_counts(findings *found, const char *label, zd_named_counts counts)
{
    ZD_SCOPED(zd_buf_free) zd_buf list = {0};
    uint64_t sum = 0;
    ZD_EACH (each, counts) {
        sum += each->count;
        if (each < counts.items + names_shown)
            zd_buf_printf(&list, "%s%s (%s)", list.len ? ", " : "", each->name,
                          zd_count(each->count).text);
    }
    if (counts.count > names_shown)
        zd_buf_printf(&list, " and %zu more", counts.count - names_shown);
    if (counts.count > 0)
        add_line(found, "  %-9s %s", label, zd_buf_text(&list));
    return sum;
}

static void add_topic(findings *found, const zd_sampled_topic *topic)
{
    zd_put_byte(&found->text, '\n');
    add_line(found, "Topic %s: %s, %s", topic->name,
             zd_count_of(topic->partitions, "partition").text,
             topic->messages ? zd_count_of(topic->messages, "message").text : "empty so far");
    if (topic->messages > 0)
        add_line(found, "  %-9s %s", "sampled", zd_count(topic->sampled).text);
    add_counts(found, "formats", topic->formats);
    add_counts(found, "sources", topic->sources);
    add_counts(found, "skipped", topic->skipped);
    found->rejected += add_counts(found, "rejected", topic->rejected);
    ZD_EACH (rejection, topic->rejections)
        add_line(found, "    %s", *rejection);
}

/* A binlog gives each statement's start in whole seconds. Producers that send a commit time send it
 * in milliseconds. */
static void add_statement_times(findings *found, const zd_sample *sample)
{
    const char *first = NULL;
    size_t count = 0;
    ZD_EACH (topic, sample->topics)
        if (topic->has_whole_seconds && !topic->has_subseconds && count++ == 0)
            first = topic->name;
    if (count == 0)
        return;
    zd_put_byte(&found->text, '\n');
    add_line(found, "Note: the log times in %s%s%s are whole seconds.", first,
             count > 1 ? " and " : "", count > 1 ? zd_count_of(count - 1, "other topic").text : "");
    add_line(found, "  Such times are usually those of statements, not of commits, so an");
    add_line(
        found,
        "  as-of join of two tables can see half a transaction. Current rows are not affected.");
    add_line(found, "  See \"Joins across tables\" in docs/getting-started/connectors.md.");
}

static void put_value(zd_buf *out, zd_slice cell, zd_type type, const zd_zone *zone)
{
    if (!zd_cell_has_value(cell)) {
        zd_buf_printf(out, "%s", zd_cell_is_absent(cell) ? "(not in the message)" : "null");
        return;
    }
    ZD_SCOPED(zd_buf_free) zd_buf whole = {0};
    zd_cell_print(&whole, cell, type, zone);
    zd_slice shown = zd_clip(zd_buf_slice(&whole), value_bytes_shown);
    const char *quote = type.kind == ZD_STRING ? "\"" : "";
    zd_buf_printf(out, "%s", quote);
    put_printable(out, shown); /* ahead of printf, which would stop at a NUL */
    zd_buf_printf(out, "%s%s", shown.len < whole.len ? "..." : "", quote);
}

static char *describe_from(const zd_column *column)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    ZD_EACH (name, column->from)
        zd_buf_printf(&text, "%s%s%s", name > column->from.items ? " or " : "", *name,
                      column->path ? column->path + 1 : "");
    return zd_format("%s", zd_buf_text(&text));
}

static void add_row(findings *found, const zd_sampled_row *row)
{
    const zd_table *table = row->table;
    int name_width = (int)strlen("COLUMN"), type_width = (int)strlen("TYPE"),
        field_width = (int)strlen("FROM");
    ZD_SCOPED(zd_names_free) zd_names fields = {0};
    ZD_EACH (column, table->columns) {
        const char *field = *ZD_PUSH(fields, describe_from(column));
        name_width = ZD_MAX(name_width, (int)strlen(column->name));
        type_width = ZD_MAX(type_width, (int)strlen(zd_type_name(column->type).text));
        field_width = ZD_MAX(field_width, (int)strlen(field));
    }
    zd_put_byte(&found->text, '\n');
    add_line(found, "  The %s at %s, logged %s:", zd_op_names[row->op], row->origin,
             zd_wall_text(zd_zone_wall(table->zone, row->log_time)).text);
    add_line(found, "    %-*s  %-*s  %-*s  VALUE", name_width, "COLUMN", type_width, "TYPE",
             field_width, "FROM");
    zd_scan cells = zd_scan_of(row->cells);
    for (size_t i = 0; i < fields.count; i++) {
        const zd_column *column = &table->columns.items[i];
        ZD_SCOPED(zd_buf_free) zd_buf value = {0};
        put_value(&value, zd_cell_take(&cells, column->type.kind), column->type, table->zone);
        add_line(found, "    %-*s  %-*s  %-*s  %s", name_width, column->name, type_width,
                 zd_type_name(column->type).text, field_width, fields.items[i],
                 zd_buf_text(&value));
    }
}

/* Whether the table's topics hold rows, and its `source` takes none of them. */
static bool misses_every_row(const zd_table *table, const zd_sampled_table *noted,
                             const zd_sample *sample)
{
    bool has_rows = false, has_rejections = false;
    ZD_EACH (topic, sample->topics) {
        if (zd_table_reads_topic(table, topic->name)) {
            has_rows |= topic->sources.count > 0;
            has_rejections |= topic->rejected.count > 0;
        }
    }
    return table->source != NULL && noted->changes == 0 && has_rows && !has_rejections;
}

static void add_table(findings *found, const zd_table *table, const zd_sampled_table *noted,
                      const zd_sample *sample)
{
    zd_put_byte(&found->text, '\n');
    const char *kind = table->is_database ? "Entry" : "Table";
    if (table->topics.count == 0)
        add_line(found, "%s %s: no topics, so only `zipperd load` fills it", kind, table->name);
    else
        add_line(found, "%s %s: %s in the sample", kind, table->name,
                 zd_count_of(noted->changes, "change").text);

    ZD_EACH (topic, noted->missing_topics) {
        add_line(found, "  missing: Kafka has no topic %s", *topic);
        if (found->missing_topic == NULL)
            found->missing_topic = *topic;
    }
    ZD_EACH (warning, noted->warnings)
        add_line(found, "  warning: %s", *warning);
    found->warnings += noted->warnings.count;
    if (misses_every_row(table, noted, sample)) {
        add_line(found, "  warning: source = \"%s\" takes none of the sampled rows", table->source);
        found->warnings++;
    }
    ZD_EACH (row, noted->rows)
        add_row(found, row);
}

static bool send_text(findings *found, zd_console *console, zd_error *err)
{
    zd_slice text = zd_buf_slice(&found->text);
    found->text.len = 0;
    return console->write(console, text, err);
}

static bool probe(const zd_config *config, const char *location, zd_error *err)
{
    if (location == NULL)
        return true;
    ZD_SCOPED(zd_storage_close) zd_storage *storage = zd_storage_open(config, location, err);
    return storage != NULL && zd_storage_probe(storage, location, err);
}

static void add_probed(findings *found, const char *label, const char *location)
{
    if (location != NULL && zd_scheme_of(location) != ZD_LOCAL)
        add_line(found, "%-7s %s can be written, and has conditional writes", label, location);
}

static bool report_result(findings *found, const zd_call *call, zd_error *err)
{
    if (found->missing_topic == NULL && found->rejected == 0) {
        zd_put_byte(&found->text, '\n');
        if (found->warnings > 0)
            add_line(found, "It would run, but see the %s.",
                     zd_count_of(found->warnings, "warning").text);
        else
            add_line(found, "All is well.");
    }
    if (!send_text(found, call->console, err))
        return false;
    if (found->missing_topic != NULL)
        return zd_fail(err, "Kafka at %s has no topic %s; create it, or correct `topics` in %s",
                       call->config->kafka.brokers, found->missing_topic, call->config->path);
    return found->rejected == 0 || zd_fail_as(err, ZD_ERROR_REJECTED, "the sample would give %s",
                                              zd_count_of(found->rejected, "dead letter").text);
}

static bool check_catalog(findings *found, const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    if (config->catalog.uri == NULL)
        return true;
    ZD_SCOPED(zd_manifest_free) zd_manifest published = {0};
    if (!zd_read_published(config, &published, err) ||
        !zd_check_catalog(config, published.pair, err))
        return false;
    add_line(found, "Catalog %s answers, and the tables' names in %s are free or ours",
             config->catalog.uri, config->catalog.namespace_name);
    return send_text(found, call->console, err);
}

static void add_masks(findings *found, const zd_config *config, zd_catalog *catalog,
                      zd_tables tables)
{
    ZD_EACH (table, tables)
        if (zd_schema_lacks_masks(zd_catalog_schema(catalog, *table)))
            add_line(found,
                     "Masks   the stored history of %s will be masked, which can't be undone",
                     (*table)->name);
    ZD_SCOPED(zd_names_free) zd_names warnings = {0};
    zd_config_mask_warnings(config, &warnings);
    ZD_EACH (warning, warnings)
        add_line(found, "Masks   warning: %s", *warning);
    found->warnings += warnings.count;
}

static bool check_with(const zd_call *call, bool differs, zd_error *err)
{
    const zd_config *config = call->config;
    ZD_SCOPED(findings_free) findings found = {0};
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(call->service->state.catalog);
    add_line(&found, "Config  %s is valid, with %s%s", config->path,
             zd_count_of(tables.count, "table").text,
             zd_config_has_databases(config) ? " so far" : "");
    found.warnings += differs;
    add_probed(&found, "Output", config->output_dir);
    add_probed(&found, "Backups", config->backup.dir);
    if (config->cluster.shards > 0)
        add_line(&found, "Cluster %s %s", config->output_dir,
                 differs ? "can follow this config, but warning: it has another now"
                         : "takes a node with this config");
    else
        add_line(&found, "State   %s %s", config->state_dir,
                 zd_engine_setup_of(call->service->engine)->store ? "can follow this config"
                                                                  : "is not made yet");
    add_masks(&found, config, call->service->state.catalog, tables);
    if (!send_text(&found, call->console, err) || !check_catalog(&found, call, err))
        return false;

    ZD_SCOPED(zd_sample_free) zd_sample sample = {0};
    if (!zd_take_sample(&call->service->state, &sample, err))
        return false;
    if (zd_config_has_topics(config))
        add_line(&found, "Kafka   %s answers", config->kafka.brokers);
    ZD_EACH (topic, sample.topics)
        add_topic(&found, topic);
    ZD_EACH (noted, sample.tables)
        if (noted->table != NULL)
            add_table(&found, noted->table, noted, &sample);
    add_statement_times(&found, &sample);
    return report_result(&found, call, err);
}

static bool run(const zd_call *given, zd_error *err)
{
    const zd_config *config = given->config;
    if (!probe(config, config->output_dir, err) || !probe(config, config->backup.dir, err))
        return false;
    zd_call call = *given;
    zd_error difference = {0};
    call.service = zd_open_beside_service(config, &difference, err);
    bool differs = *difference.text != '\0', ok = call.service != NULL &&
                                                  zd_check_settings_fit(call.service, err) &&
                                                  check_with(&call, differs, err);
    zd_service_close(call.service);
    return ok && (!differs || zd_fail_usage(err, "%s", difference.text));
}

const zd_command zd_check_command = {
    .name = "check",
    .synopsis = "-c FILE",
    .summary = "Try the config, the broker and a sample of each topic",
    .help =
        "It decodes about 500 messages from each end of each topic, and shows what they are and\n"
        "how the first rows would convert. It also tries the config against the stored history,\n"
        "and the catalog if there is one.\n"
        "It changes nothing, so it can try an edited config beside the running service.\n\n"
        "Exit codes: 0 all is well; 1 the broker, the catalog or a topic is at fault; 2 a bad config;\n"
        "3 some of the sample would be rejected.\n\n"
        "Example:\n"
        "  zipperd check -c orders.conf\n",
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
