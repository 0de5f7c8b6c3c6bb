/* A line with a column's `path`, then the JSON that it reaches into: nested, and as text. */
#include "fuzzing.h"
#include "ingestion.h"

#include "zipperd/json/json.h"

static zd_config *config_with(zd_slice path)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_buf_printf(&text, "tables = ({ name = \"t\"; key = [\"id\"]; columns = ("
                         "{ name = \"id\"; type = \"int\"; },"
                         "{ name = \"v\"; type = \"string\"; path = \"");
    for (size_t i = 0; i < path.len; i++)
        zd_buf_printf(&text, strchr("\"\\", path.data[i]) ? "\\%c" : "%c", path.data[i]);
    zd_buf_printf(&text, "\"; }); });");
    zd_error err;
    return zd_config_parse("fuzz.conf", zd_buf_slice(&text), &err);
}

static void offer(ingestion *in, zd_slice json, void (*put)(zd_buf *, zd_slice))
{
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_buf_printf(&message, "{\"database\":\"d\",\"table\":\"t\",\"type\":\"insert\",\"ts\":1,"
                            "\"data\":{\"id\":1,\"v\":");
    put(&message, json);
    zd_buf_printf(&message, "}}");
    ingestion_offer(in, (zd_message){.value = zd_buf_slice(&message)});
}

void fuzz(zd_slice input)
{
    zd_config *config = config_with(take_until(&input, '\n'));
    if (config == NULL)
        return;
    ingestion in = ingestion_open(config);
    offer(&in, input, zd_json_print_string);
    /* Text that is not JSON, or lacks the path, gives a null. Only a limit makes a dead letter. */
    assert(in.tables.items->changes.count + in.past_a_limit == zd_json_is_utf8(input));
    offer(&in, input, zd_put);
    ingestion_close(&in);
    zd_config_free(config);
}
