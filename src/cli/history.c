/* `history` prints the chain of one key, as text or as JSON. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/decode/decode.h"
#include "zipperd/schema/cell.h"

#include <math.h>
#include <stdlib.h>

static const size_t output_chunk_bytes = 64 * ZD_KIB;

typedef struct {
    const zd_call *call;
    const zd_table *table;
    zd_buf key;
    bool at_one_time;
    int64_t at;

    zd_chain chain;
    zd_fields fields;
    zd_slice *cells;
    zd_buf row, previous_row, folder, text, out;
    size_t shown;
} query;

static void query_free(query *asked)
{
    free(asked->fields.items);
    free(asked->cells);
    zd_buf *buffers[] = {&asked->key,    &asked->row,  &asked->previous_row,
                         &asked->folder, &asked->text, &asked->out};
    for (size_t i = 0; i < ZD_COUNT(buffers); i++)
        zd_buf_free(buffers[i]);
}

static bool read_query(const zd_call *call, query *asked, zd_error *err)
{
    if (!zd_call_find_keyed_table(call, call->operands.items[0], &asked->table, err))
        return false;
    const zd_table *table = asked->table;
    if (table == NULL)
        return true;
    if (call->operands.count - 1 != table->key.count) {
        ZD_EACH (column, table->key)
            zd_buf_printf(&asked->text, " %s", table->columns.items[*column].name);
        return zd_fail_usage(err, "give one value for each column of the key of \"%s\":%s",
                             table->name, zd_buf_text(&asked->text));
    }
    if (!zd_key_from_texts(table, call->operands.items + 1, &asked->key, err))
        return zd_fail_usage(err, "%s", err->text);

    const char *at = call->options[ZD_OPTION_AT];
    asked->at_one_time = at != NULL;
    if (at == NULL)
        return true;
    if (!zd_instant_parse(zd_slice_of(at), table->zone, &asked->at, err))
        return zd_fail_usage(err, "--at \"%s\": %s", at, err->text);
    /* Where the bounds are dates, the files give a whole day to its last version. */
    if (zd_bound_kind(table) == ZD_DATE) {
        int32_t day = zd_day_of(zd_zone_wall(table->zone, asked->at));
        asked->at = zd_zone_instant(table->zone, (day + 1) * ZD_DAY) - 1;
    }
    return true;
}

/* Prints the value as JSON, which also keeps control characters from reaching a terminal. */
static void print_value(query *asked, zd_slice cell, zd_type type)
{
    if (!zd_cell_has_value(cell)) {
        zd_buf_printf(&asked->out, "null");
    } else if (type.kind == ZD_INT || type.kind == ZD_LONG || type.kind == ZD_BOOLEAN ||
               (type.kind == ZD_DOUBLE && isfinite(zd_cell_double(cell)))) {
        zd_cell_print(&asked->out, cell, type, asked->table->zone);
    } else {
        asked->text.len = 0;
        zd_cell_print(&asked->text, cell, type, asked->table->zone);
        ZD_SCOPED(zd_document_free)
        json_t *text = json_stringn(zd_buf_slice(&asked->text).data, asked->text.len);
        zd_document_print(&asked->out, text, 0);
    }
}

static void print_as_json(query *asked)
{
    zd_buf_printf(&asked->out, "%s\n  {", asked->shown ? "," : "");
    for (size_t i = 0; i < asked->fields.count; i++) {
        zd_buf_printf(&asked->out, "%s\"%s\": ", i ? ", " : "", asked->fields.items[i].name);
        print_value(asked, asked->cells[i], asked->fields.items[i].type);
    }
    zd_put_byte(&asked->out, '}');
}

static void print_heading(query *asked, const zd_version *version)
{
    const zd_zone *zone = asked->table->zone;
    if (asked->shown == 0)
        zd_buf_printf(&asked->out, "%s chain of %s, in %s\n",
                      asked->chain.closed ? "A closed" : "An open", asked->table->name,
                      zd_buf_text(&asked->folder));
    zd_buf_printf(&asked->out, "\nVersion %d, from %s", version->number,
                  zd_wall_text(zd_zone_wall(zone, version->start)).text);
    if (!version->open)
        zd_buf_printf(&asked->out, " to %s", zd_wall_text(zd_zone_wall(zone, version->end)).text);
    zd_buf_printf(&asked->out, "%s%s\n", version->open ? " on" : "",
                  version->deleted ? ", deleted" : "");
}

/* Prints every column of the first version, and only the changed columns of later versions. */
static void print_as_text(query *asked, const zd_version *version)
{
    int width = 0;
    ZD_EACH (column, asked->table->columns)
        width = ZD_MAX(width, (int)strlen(column->name));
    print_heading(asked, version);

    zd_scan previous = zd_scan_of(zd_buf_slice(&asked->previous_row));
    for (size_t i = 0; i < asked->table->columns.count; i++) {
        const zd_column *column = &asked->table->columns.items[i];
        zd_slice old = zd_cell_take(&previous, column->type.kind);
        if (asked->shown > 0 && zd_slice_equal(old, asked->cells[i]))
            continue;
        zd_buf_printf(&asked->out, "  %-*s  ", width, column->name);
        if (asked->shown > 0) {
            print_value(asked, old, column->type);
            zd_buf_printf(&asked->out, " -> ");
        }
        print_value(asked, asked->cells[i], column->type);
        zd_put_byte(&asked->out, '\n');
    }
    asked->previous_row.len = 0;
    zd_put(&asked->previous_row, version->row);
}

static bool send_output(query *asked, zd_error *err)
{
    zd_slice text = zd_buf_slice(&asked->out);
    asked->out.len = 0;
    return asked->call->console->write(asked->call->console, text, err);
}

static bool take_version(void *context, const zd_version *version, zd_error *err)
{
    query *asked = context;
    if (asked->at_one_time &&
        (asked->at < version->start || (!version->open && asked->at >= version->end)))
        return true;
    asked->row.len = asked->folder.len = 0;
    zd_output_put_version(&asked->row, asked->table, version);
    zd_partition_describe(
        asked->table,
        zd_partition_of(asked->table, ZD_ZIPPER, asked->chain.day, asked->chain.closed),
        &asked->folder, &asked->row);
    zd_scan row = zd_scan_of(zd_buf_slice(&asked->row));
    for (size_t i = 0; i < asked->fields.count; i++)
        asked->cells[i] = zd_cell_take(&row, asked->fields.items[i].type.kind);

    if (asked->call->options[ZD_OPTION_JSON] != NULL)
        print_as_json(asked);
    else
        print_as_text(asked, version);
    asked->shown++;
    return asked->out.len < output_chunk_bytes || send_output(asked, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(query_free) query asked = {.call = call};
    if (!read_query(call, &asked, err))
        return false;
    zd_service *service = call->service;
    asked.fields =
        zd_output_fields(zd_catalog_schema(service->state.catalog, asked.table), ZD_ZIPPER);
    asked.cells = zd_alloc(asked.fields.count, sizeof(zd_slice));

    bool as_json = call->options[ZD_OPTION_JSON] != NULL;
    if (as_json)
        zd_put_byte(&asked.out, '[');
    zd_fold_sink sink = {.context = &asked, .version = take_version};
    zd_slice key = zd_buf_slice(&asked.key);
    if (!service->ops->history(service, asked.table, key, call->console, &asked.chain, &sink, err))
        return false;
    if (as_json)
        zd_buf_printf(&asked.out, "%s]\n", asked.shown ? "\n" : "");
    else if (asked.shown == 0)
        zd_console_log(call->console, ZD_INFO, "that key has no version in \"%s\"%s",
                       asked.table->name, asked.chain.exists ? " at that time" : "");
    return send_output(&asked, err);
}

const zd_command zd_history_command = {
    .name = "history",
    .synopsis = "-c FILE TABLE KEY... [--at TIME] [--json]",
    .summary = "Show one key's chain",
    .help = "It reads the state, so it includes changes that are not flushed yet.\n\n"
            "  --at TIME  Only the version that held at that time\n"
            "  --json     An array of rows, with decimals and times as text\n\n"
            "Examples:\n"
            "  zipperd history -c orders.conf orders 1001\n"
            "  zipperd history -c orders.conf orders 1001 --at \"2024-10-05 12:00:00\" --json\n",
    .options = ZD_TAKES(AT) | ZD_TAKES(JSON),
    .operands_min = 2,
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_READ,
    .memory.is_lookup = true,
    .run = run,
};
