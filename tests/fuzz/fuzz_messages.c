/* Messages of any JSON format, through to chains. Each line is a value, then a tab and its key. */
#include "fuzzing.h"
#include "ingestion.h"

void fuzz(zd_slice input)
{
    ZD_SCOPED(intake_close) intake in = intake_open(sample_config());
    while (input.len > 0) {
        zd_slice line = take_until(&input, '\n'), value = take_until(&line, '\t');
        intake_offer(&in, (zd_message){.value = value, .key = line});
    }
    intake_fold(&in);
}
