/* Which rows of a data file in an indexed output are deleted. */
#pragma once

#include "delete_file.h"

struct zd_deleted_rows {
    zd_row_set all; /* by the file's delete files, and by this commit */
    zd_row_set by_this_commit;
};

/* Sets file->deleted, unless it is set. If the file may have deletes, this finds their positions.
 */
bool zd_deleted_rows_find(zd_partition_update *update, zd_partition_file *file, zd_error *err);
/* Writes a delete file for the rows that this commit deletes. */
bool zd_deleted_rows_write(zd_partition_update *update, const zd_partition_file *file,
                           zd_error *err);
/* Retires all the delete files of a data file that is being replaced. */
void zd_deleted_rows_retire(zd_partition_update *update, const zd_partition_file *file);
/* Accepts NULL. */
void zd_deleted_rows_free(zd_deleted_rows *deleted);
