/* The options and help of `import`. The work is in ingest/import.c and ingest/overlaps.c. */
#include "command.h"

static bool read_options(const zd_call *call, zd_arena *arena, zd_import_options *out,
                         zd_error *err)
{
    zd_import_bounds bounds = {call->options[ZD_OPTION_START], call->options[ZD_OPTION_END],
                               call->options[ZD_OPTION_END_INCLUSIVE] != NULL};
    if (bounds.start == NULL || bounds.end == NULL || *bounds.start == '\0' || *bounds.end == '\0')
        return zd_fail_usage(err, "import needs --start and --end, which name the fields that hold "
                                  "each version's bounds");
    if (zd_is_word(zd_slice_of(bounds.start), bounds.end))
        return zd_fail_usage(err, "--start and --end name the same field; for rows that have no "
                                  "end, use `zipperd load`");
    const char *format = call->options[ZD_OPTION_FORMAT];
    if (format != NULL && strcmp(format, "csv") != 0 && strcmp(format, "tsv") != 0)
        return zd_fail_usage(err, "import tells CSV, Hive's text, Avro and Parquet apart by their "
                                  "contents, and reads no other format; leave out --format");
    out->bounds = bounds;
    if (!zd_read_load_options(call, arena, &out->load, err))
        return false;
    out->load.files = (zd_texts){call->operands.items + 1, call->operands.count - 1};
    return zd_call_find_table(call, call->operands.items[0], &out->load.table, err);
}

static bool check(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_import_options options;
    return read_options(call, &arena, &options, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_import_options options;
    return read_options(call, &arena, &options, err) &&
           zd_service_import(call->service, &options, call->console, err);
}

const zd_command zd_import_command = {
    .name = "import",
    .synopsis = "-c FILE TABLE FILE... --start COLUMN --end COLUMN [OPTIONS]",
    .summary = "Take over the history in an existing zipper table",
    .help =
        "Each row becomes a version with its own bounds. A file is CSV, TSV, Hive's text, Avro or Parquet,\n"
        "or a directory of them. Importing it twice does no harm.\n\n"
        "  --start C        The field or partition column that has each version's start\n"
        "  --end C          The one that has its end; null, and 2099 or later, mean that it is open\n"
        "  --end-inclusive  The end is the version's last day or second, as BETWEEN needs\n"
        "  --columns a,b    The fields of text that has no header\n"
        "  --format F       csv or tsv; it is not needed, since the contents tell the format\n"
        "  --encoding E     Such as GBK; the default is UTF-8\n"
        "  --date-order O   dmy or mdy, for dates such as 04/10/2024\n"
        "  --decimal-comma  Text writes 1.234,5, so 1.234 is above a thousand\n"
        "  --decimal-point  Text writes 1,234.5, so 1,234 is above a thousand\n\n"
        "Examples:\n"
        "  zipperd import -c orders.conf orders dim_orders/ --start start_date --end end_date --end-inclusive\n"
        "  zipperd import -c orders.conf orders history.csv --start valid_from --end valid_to\n",
    .options = ZD_TAKES(START) | ZD_TAKES(END) | ZD_TAKES(END_INCLUSIVE) | ZD_FILE_OPTIONS,
    .operands_min = 2,
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_WRITE,
    .memory.sixteenths = 4,
    .check = check,
    .run = run,
};
