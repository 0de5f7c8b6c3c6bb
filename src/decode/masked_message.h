/* Writes a rejected message again, without the values that a mask covers. */
#pragma once

#include "envelope.h"

/* Whether a table that may read the message has a mask, whichever source table it is of. */
bool zd_may_be_masked(const zd_config *config, const zd_rejection *rejection);
/* The value and the key are unwrapped. The payload of each is NULL if it could not
 * be read. `documents_key` is the key as a message from MongoDB would have it. */
void zd_mask_contents(const zd_config *config, const zd_rejection *rejection, zd_contents value,
                      zd_contents key, zd_contents documents_key, zd_masked_message *out);
