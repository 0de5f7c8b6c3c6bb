/* `ddl` prints the definitions of a table's outputs for a query engine. */
#include "command.h"

#include "zipperd/define/define.h"

static bool run(const zd_call *call, zd_error *err)
{
    const char *name = call->options[ZD_OPTION_DIALECT], *only = call->options[ZD_OPTION_OUTPUT];
    int dialect = name ? zd_name_index(zd_dialect_names, name) : -1;
    if (dialect < 0)
        return zd_fail_usage(err, "ddl needs --dialect hive, spark, trino or avro");
    const zd_table *table;
    zd_output chosen = ZD_ZIPPER;
    if (!zd_call_find_keyed_table(call, call->operands.items[0], &table, err) ||
        (only != NULL && !zd_parse_output(only, &chosen, err)))
        return false;
    bool outputs[ZD_OUTPUTS];
    for (zd_output output = 0; output < ZD_OUTPUTS; output++)
        outputs[output] = only ? output == chosen : table->outputs[output];

    /* The column ids come from the state, so that they match those in the files. */
    const zd_schema *schema = zd_catalog_schema(call->service->state.catalog, table);
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    return zd_print_ddl(call->config, schema, (zd_dialect)dialect, outputs, &out, err) &&
           call->console->write(call->console, zd_buf_slice(&out), err);
}

const zd_command zd_ddl_command = {
    .name = "ddl",
    .synopsis = "-c FILE TABLE --dialect hive|spark|trino|avro [--output OUTPUT]",
    .summary = "Print the outputs' definitions for a query engine",
    .help =
        "  --dialect D  hive, spark or trino for SQL, with the partition statements; avro for the schema\n"
        "  --output O   Only zipper, latest, changes or snapshot; the default is the table's `outputs`\n\n"
        "Example:\n"
        "  zipperd ddl -c orders.conf orders --dialect spark\n",
    .options = ZD_TAKES(DIALECT) | ZD_TAKES(OUTPUT),
    .operands_min = 1,
    .operands_max = 1,
    .needs = ZD_NEEDS_TO_READ,
    .run = run,
};
