/* Stores the marks that the engine finds complete snapshots by. They are stored whatever a table's
 * `snapshots` setting is, so that a later change of it applies to the stored history. */
#pragma once

#include "pipeline.h"

/* One worker's memory of the marks that it need not write again. Zero is empty. */
typedef struct {
    struct zd_written_mark *written; /* a hash table with open addressing, or NULL */
    size_t written_count;
    uint32_t last_table_id, last_server;
    uint64_t last_source_table;
    zd_table_marks ends; /* of the current batch, if it is from a file */
} zd_marker;

/* Call it if a batch has not reached the sink. */
void zd_marker_forget(zd_marker *marker);
void zd_marker_free(zd_marker *marker);

/* Notes which source table the table has a change from. */
void zd_marker_note_source(zd_marker *marker, zd_writes *writes, const zd_schema *schema,
                           const zd_change *change);
/* Takes a mark from the feed, for the first `tables` of its tables. */
void zd_marker_take(zd_marker *marker, zd_writes *writes, const zd_config *config,
                    const zd_feed *feed, size_t tables, const zd_change *mark);
