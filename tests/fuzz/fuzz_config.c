/* A config is refused as bad usage, or else gives outputs whose schemas Avro takes. */
#include "fuzzing.h"

#include "zipperd/define/define.h"
#include "zipperd/format/output.h"

#include <avro.h>

static void check_outputs(const zd_config *config, const zd_table *table)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_schema schema = schema_of(table, &arena);
    for (zd_output output = 0; output < ZD_OUTPUTS; output++) {
        ZD_SCOPED(zd_text_free) char *text = zd_output_avro_schema(&schema, output, false);
        avro_schema_t avro;
        assert(avro_schema_from_json_length(text, strlen(text), &avro) == 0);
        avro_schema_decref(avro);
    }
    ZD_SCOPED(zd_buf_free) zd_buf ddl = {0};
    zd_error err;
    for (zd_dialect dialect = 0; zd_dialect_names[dialect] != NULL; dialect++)
        if (!zd_print_ddl(config, &schema, dialect, table->outputs, &ddl, &err))
            check_message(err.text);
}

void fuzz(zd_slice input)
{
    zd_error err;
    zd_config *config = zd_config_parse("fuzz.conf", input, &err);
    if (config == NULL) {
        assert(err.kind == ZD_ERROR_INVALID &&
               zd_slice_starts(zd_slice_of(err.text), zd_slice_of("fuzz.conf")));
        return;
    }
    ZD_EACH (table, config->tables)
        if (!table->is_database)
            check_outputs(config, table);
    zd_config_free(config);
}
