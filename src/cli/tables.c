/* `tables` lists the tables, with the columns that they have now. */
#include "command.h"

#include <ctype.h>
#include <strings.h>

static const char *state_of(const zd_report *report, const zd_table *table)
{
    if (!zd_table_has_key(table))
        return table->columns.count > 0 && table->learns_key ? "needs_key" : "waiting";
    ZD_EACH (problem, report->problems)
        if (problem->code == ZD_PROBLEM_FLUSH_FAILING &&
            (problem->table == NULL || strcmp(problem->table, table->name) == 0))
            return "failing";
    return "active";
}

static json_t *column_to_json(const zd_column *column)
{
    json_t *from = json_array();
    ZD_EACH (field, column->from)
        json_array_append_new(from, zd_document_text(*field));
    return json_pack("{ss ss so so* ss*}", "name", column->name, "type",
                     zd_type_name(column->type).text, "from", from, "path",
                     zd_document_text(column->path), "mask",
                     column->mask != ZD_UNMASKED ? zd_mask_names[column->mask] : NULL);
}

static json_t *table_to_json(const zd_table *table, const char *state)
{
    json_t *key = json_array(), *columns = json_array();
    ZD_EACH (index, table->key)
        json_array_append_new(key, json_string(table->columns.items[*index].name));
    ZD_EACH (column, table->columns)
        json_array_append_new(columns, column_to_json(column));
    ZD_SCOPED(zd_text_free) char *origin = zd_source_name_text(table->origin);
    const char *source = zd_table_is_discovered(table) ? origin : table->source;
    return json_pack("{ss so? sb sb ss so so}", "name", table->name, "source",
                     source && *source ? zd_document_text(source) : NULL, "discovered",
                     zd_table_is_discovered(table), "evolve", table->evolve, "state", state, "key",
                     key, "columns", columns);
}

static bool is_listed(const json_t *tables, const char *name)
{
    size_t index;
    const json_t *table;
    json_array_foreach (tables, index, table)
        if (strcasecmp(zd_member_text(table, "name"), name) == 0)
            return true;
    return false;
}

/* An addition that no table has taken is listed too, since its name may be misspelt. */
static json_t *list_tables(const zd_report *report)
{
    json_t *tables = json_array();
    ZD_EACH (each, report->tables)
        json_array_append_new(tables, table_to_json(each->table, state_of(report, each->table)));
    ZD_EACH (database, report->config->tables)
        ZD_EACH (addition, database->additions)
            if (!is_listed(tables, addition->name))
                json_array_append_new(tables, table_to_json(addition, "waiting"));
    return tables;
}

/* A name from the source must not break the line or drive the terminal. */
static void put_printable(zd_buf *out, const char *text)
{
    for (; *text != '\0'; text++)
        zd_put_byte(out, iscntrl((unsigned char)*text) ? ' ' : *text);
}

static void print_table(zd_buf *out, const json_t *table)
{
    size_t index;
    const json_t *item;
    const char *source = zd_member_text(table, "source");
    zd_buf_printf(out, "%s%s: %s\n  source   ", out->len > 0 ? "\n" : "",
                  zd_member_text(table, "name"), zd_member_text(table, "state"));
    put_printable(out, *source ? source : "-");
    zd_buf_printf(out, "\n  key      %s",
                  json_array_size(json_object_get(table, "key")) ? "" : "-");
    json_array_foreach (json_object_get(table, "key"), index, item)
        zd_buf_printf(out, "%s%s", index > 0 ? ", " : "", json_string_value(item));
    zd_buf_printf(out, "\n  columns  ");
    json_array_foreach (json_object_get(table, "columns"), index, item)
        zd_buf_printf(out, "%s%s %s", index > 0 ? ", " : "", zd_member_text(item, "name"),
                      zd_member_text(item, "type"));
    zd_put_byte(out, '\n');
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_report_free) zd_report report;
    call->service->ops->report(call->service, ZD_REPORT_ALL, &report);
    ZD_SCOPED(zd_document_free) json_t *tables = list_tables(&report);
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    if (call->options[ZD_OPTION_JSON] != NULL) {
        zd_document_print(&out, tables, JSON_INDENT(2));
        zd_put_byte(&out, '\n');
    } else {
        size_t index;
        const json_t *table;
        json_array_foreach (tables, index, table)
            print_table(&out, table);
        zd_console_log(call->console, ZD_INFO, "%s",
                       zd_count_of(json_array_size(tables), "table").text);
    }
    return call->console->write(call->console, zd_buf_slice(&out), err);
}

const zd_command zd_tables_command = {
    .name = "tables",
    .synopsis = "-c FILE [--json]",
    .summary = "List the tables, with their sources, keys and columns",
    .help =
        "It includes the tables that were discovered. Each has one of these states:\n"
        "  active     Its rows are stored and published\n"
        "  failing    Its last flush failed; see `zipperd status`\n"
        "  needs_key  Its messages name no key, so its rows are dead letters until `key` is set\n"
        "  waiting    No row has arrived for it yet\n\n"
        "  --json  As a JSON array\n\n"
        "Example:\n"
        "  zipperd tables -c shop.conf\n",
    .options = ZD_TAKES(JSON),
    .needs = ZD_NEEDS_TO_READ,
    .run = run,
};
