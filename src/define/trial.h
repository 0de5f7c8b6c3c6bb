/* Reads a sample with the config that was drafted from it, to find the rows that it would lose. */
#pragma once

#include "draft.h"

#include "zipperd/decode/decode.h"

/* Zero is an empty sample. */
typedef struct {
    ZD_LIST(zd_message) messages; /* origin.place is each message's line number */
    zd_arena bytes;
} zd_trial;

void zd_trial_free(zd_trial *trial);
/* Copies the message. Once the copies fill their share of memory, it takes no more. */
void zd_trial_add(zd_trial *trial, zd_slice message, uint64_t line);
/* Removes each guessed key that the sample contradicts, and warns about messages that would be
 * rejected. */
bool zd_trial_run(const zd_trial *trial, zd_draft *draft, zd_error *err);
