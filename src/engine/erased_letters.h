/* Takes the rows that erasures cover out of a dead letter. */
#pragma once

#include "suppression.h"

/* Sets *verdict. For ZD_LETTER_CHANGED, it also changes *letter, whose message is then in the
 * buffer. The shard is the one that will store the result. It fails only if the schema registry is
 * needed, and is out of reach. */
bool zd_suppress_in_letter(zd_suppression *suppression, zd_shard shard, zd_dead_letter *letter,
                           zd_buf *message, zd_letter_verdict *verdict, zd_error *err);
