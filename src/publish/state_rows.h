/* Gets the rows of a data file from the state, so that the file need not be downloaded. */
#pragma once

#include "commit.h"

/* Adds the rows that are not deleted to `out`, and freezes it. file->deleted must be set. It fails
 * if the file's key index is lost, or one of its keys can't be folded. */
bool zd_state_rows(const zd_partition_update *update, const zd_partition_file *file,
                   zd_spool *spool, zd_row_blocks *out, zd_error *err);
