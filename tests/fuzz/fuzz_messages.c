/* Messages of any JSON format, through to chains. Each line is a value, then a tab and its key. */
#include "fuzzing.h"
#include "ingestion.h"

void fuzz(zd_slice input)
{
    ZD_SCOPED(ingestion_close) ingestion in = ingestion_open(sample_config());
    while (input.len > 0) {
        zd_slice line = take_until(&input, '\n'), value = take_until(&line, '\t');
        ingestion_offer(&in, (zd_message){.value = value, .key = line});
    }
    ingestion_fold(&in);
}
