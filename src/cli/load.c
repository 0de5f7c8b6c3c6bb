/* The options and help of `load`. The work is in ingest/load.c and ingest/retry.c. */
#include "command.h"

#include "zipperd/base/text.h"

static bool read_columns(const char *list, zd_arena *arena, zd_texts *out, zd_error *err)
{
    out->items = zd_arena_alloc(arena, strlen(list) + 1, sizeof(char *));
    for (const char *at = list;; at++) {
        size_t len = strcspn(at, ",");
        zd_slice name = zd_trim((zd_slice){at, len});
        if (name.len == 0)
            return zd_fail_usage(
                err, "--columns takes a name for each field, with commas between, not \"%s\"",
                list);
        out->items[out->count++] = zd_arena_copy(arena, name.data, name.len);
        at += len;
        if (*at == '\0')
            return true;
    }
}

static bool read_notation(const zd_call *call, zd_notation *out, zd_error *err)
{
    const char *order = call->options[ZD_OPTION_DATE_ORDER];
    bool comma = call->options[ZD_OPTION_DECIMAL_COMMA] != NULL,
         point = call->options[ZD_OPTION_DECIMAL_POINT] != NULL;
    if (order != NULL && strcmp(order, "dmy") != 0 && strcmp(order, "mdy") != 0)
        return zd_fail_usage(
            err,
            "--date-order takes dmy or mdy, not \"%s\"; dates with the year first need no option",
            order);
    if (comma && point)
        return zd_fail_usage(err, "give either --decimal-comma or --decimal-point");
    if (order != NULL)
        out->date_order = order[0] == 'd' ? ZD_DAY_FIRST : ZD_MONTH_FIRST;
    if (comma || point)
        out->decimal_mark = comma ? ZD_DECIMAL_COMMA : ZD_DECIMAL_POINT;
    return true;
}

bool zd_read_load_options(const zd_call *call, zd_arena *arena, zd_load_options *out, zd_error *err)
{
    const char *format = call->options[ZD_OPTION_FORMAT],
               *columns = call->options[ZD_OPTION_COLUMNS];
    *out =
        (zd_load_options){.files = call->operands, .encoding = call->options[ZD_OPTION_ENCODING]};
    if (format != NULL && (strcmp(format, "csv") == 0 || strcmp(format, "tsv") == 0))
        out->format = ZD_CSV;
    else if (format != NULL && strcmp(format, "jsonl") == 0)
        out->format = ZD_EVENTS;
    else if (format != NULL)
        return zd_fail_usage(
            err,
            "--format takes csv, tsv or jsonl, not \"%s\"; the producer is the table's `format` setting",
            format);
    if (columns != NULL && out->format == ZD_EVENTS)
        return zd_fail_usage(err, "--columns is for CSV, not for --format jsonl");
    return zd_call_table(call, &out->table, err) && read_notation(call, &out->notation, err) &&
           (columns == NULL || read_columns(columns, arena, &out->columns, err));
}

static bool check(const zd_call *call, zd_error *err)
{
    if ((call->options[ZD_OPTION_REJECTED] != NULL) == (call->operands.count > 0))
        return zd_fail_usage(err, "load takes either files (- for stdin) or --rejected");
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_load_options options;
    return zd_read_load_options(call, &arena, &options, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_load_options options;
    if (!zd_read_load_options(call, &arena, &options, err))
        return false;
    return call->options[ZD_OPTION_REJECTED]
               ? zd_service_retry(call->service, &options, call->console, err)
               : zd_service_load(call->service, &options, call->console, err);
}

const zd_command zd_load_command = {
    .name = "load",
    .synopsis = "-c FILE [OPTIONS] FILE... | --rejected",
    .summary = "Apply events or rows from files",
    .help =
        "A file holds events, one a line, or rows of CSV or TSV. - is stdin. Loading a file twice does no harm.\n\n"
        "  --table T        Only this table; the default is each whose `source` matches\n"
        "  --format F       csv, tsv or jsonl; the default goes by the extension\n"
        "  --columns a,b    The fields of CSV that has no header\n"
        "  --encoding E     Such as GBK; the default is UTF-8\n"
        "  --date-order O   dmy or mdy, for dates in CSV such as 04/10/2024\n"
        "  --decimal-comma  CSV writes 1.234,5, so 1.234 is above a thousand\n"
        "  --decimal-point  CSV writes 1,234.5, so 1,234 is above a thousand\n"
        "  --rejected       Try the dead letters again, and remove those that go through\n\n"
        "Examples:\n"
        "  zipperd load -c orders.conf events.jsonl\n"
        "  zcat events.jsonl.gz | zipperd load -c orders.conf -\n"
        "  zipperd load -c orders.conf --encoding GBK dump.csv\n"
        "  zipperd load -c orders.conf --date-order dmy --decimal-comma dump.csv\n",
    .options = ZD_TAKES(TABLE) | ZD_FILE_OPTIONS | ZD_TAKES(REJECTED),
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_WRITE,
    .memory.sixteenths = 1,
    .check = check,
    .run = run,
};
