/* A line with the writer's schema, then a message in Confluent's framing. */
#include "fuzzing.h"
#include "ingestion.h"
#include "registry.h"

void fuzz(zd_slice input)
{
    registered_schema = take_until(&input, '\n');
    ZD_SCOPED(ingestion_close) ingestion in = ingestion_open(sample_config());
    /* The second time, the schema is known and the tree's memory is used again. */
    for (int time = 0; time < 2; time++)
        ingestion_offer(&in, (zd_message){.value = input, .key = input});

    /* The same bytes are then a header's contents, and the datum that follows a framed id. */
    zd_header_ids ids = {0};
    zd_header_ids_take(&ids, "__value_schema_id", input);
    zd_header_ids_take(&ids, "__key_schema_id", input);
    zd_slice datum = zd_slice_from(input, ZD_MIN(input.len, 1 + sizeof(uint32_t)));
    ingestion_offer(&in, (zd_message){.value = datum, .key = datum, .header_ids = ids});
    ingestion_fold(&in);
}
