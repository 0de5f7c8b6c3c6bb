/* One text as a value of each type. What zipperd prints of a value must read back as that value. */
#include "fuzzing.h"
#include "ingestion.h"

#include "zipperd/json/json.h"
#include "zipperd/schema/cell.h"

static const char *const types[] = {"string",   "int",          "long",          "double",
                                    "boolean",  "bytes",        "date",          "timestamp",
                                    "datetime", "decimal(5,2)", "decimal(38,0)", "decimal(38,38)"};

static zd_config *table_of_each_type(void)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_buf_printf(&text, "timezone = \"Asia/Kathmandu\"; tables = (");
    for (size_t i = 0; i < ZD_COUNT(types); i++)
        zd_buf_printf(&text,
                      "%s{ name = \"t%zu\"; key = [\"id\"]; time = \"at\"; columns = ("
                      "{ name = \"v\"; type = \"%s\"; }, { name = \"id\"; type = \"int\"; },"
                      "{ name = \"at\"; type = \"timestamp\"; }); }",
                      i > 0 ? "," : "", i, types[i]);
    zd_buf_printf(&text, ");");
    return config_of(zd_buf_text(&text));
}

/* The cell that the table makes of the text, or an empty slice if it refuses it. */
static zd_slice convert(ingestion *in, const ingestion_table *table, zd_slice text)
{
    ZD_SCOPED(zd_buf_free) zd_buf row = {0};
    zd_buf_printf(&row, "{\"id\":1,\"at\":\"2024-10-04\",\"v\":");
    zd_json_print_string(&row, text);
    zd_put_byte(&row, '}');

    size_t known = table->changes.count;
    ingestion_offer_to(in, table, (zd_message){.value = zd_buf_slice(&row), .csv_row = true});
    if (table->changes.count == known)
        return zd_slice_of("");
    zd_scan body = zd_scan_of(table->changes.items[known].body);
    zd_take_sized(&body);
    return zd_cell_take(&body, table->schema.table->columns.items->type.kind);
}

void fuzz(zd_slice input)
{
    static zd_config *config;
    config = config ? config : table_of_each_type();
    ZD_SCOPED(ingestion_close) ingestion in = ingestion_open(config);
    ZD_EACH (table, in.tables) {
        zd_type type = table->schema.table->columns.items->type;
        zd_slice cell = convert(&in, table, input);
        if (cell.len == 0 || !zd_cell_has_value(cell))
            continue;
        ZD_SCOPED(zd_buf_free) zd_buf printed = {0};
        zd_cell_print(&printed, cell, type, config->zone);
        assert(zd_slice_equal(convert(&in, table, zd_buf_slice(&printed)), cell));
    }
}
