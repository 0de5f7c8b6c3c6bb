/* The rows that one key's fold gives in all outputs. They wait in a spool, because their partitions
 * are known only when the fold ends. */
#pragma once

#include "file_shape.h"
#include "zipperd/publish/spool.h"

/* The rows of one key in one partition. */
typedef struct {
    zd_partition partition;
    uint64_t commit; /* that wrote the first of the rows */
    uint64_t digest; /* of the rows, or 0 if there are none */
    /* In the zipper output: the number of the last version, and the digest of those before it. */
    int32_t last_version;
    uint64_t earlier_digest;

    /* These two are not stored. If the rows change, `buffer` takes the inserts or the delete, and
     * the versions before `first_changed` stay where they are. */
    struct zd_partition_buffer *buffer;
    int32_t first_changed;
} zd_placement;

typedef ZD_LIST(zd_placement) zd_placements;

typedef struct {
    const zd_table *table;
    zd_placements placements;
    /* The caller may set the appended_columns of each output, which the digests depend on. */
    size_t appended_columns[ZD_OUTPUTS];
    /* The caller may set the number of the last version that the files have. The fold then sets the
     * digest of the versions before that one, or 0 if the chain no longer has it. */
    int32_t previous_last_version;
    uint64_t digest_before_previous_last;

    zd_spool spool;
    zd_stream stream;
    zd_buf record, original_row;
} zd_chain_rows;

zd_chain_rows zd_chain_rows_new(const zd_config *config, const zd_table *table);
/* It is safe to call this twice. */
void zd_chain_rows_free(zd_chain_rows *rows);
/* Replaces the rows and the placements with those of another key. */
bool zd_chain_rows_fold(zd_chain_rows *rows, zd_fold *fold, const zd_history *history,
                        zd_chain *chain, zd_error *err);

/* The same in steps, between which the caller folds into the sink. The digest is that of the
 * versions that this fold will leave out, or 0. */
zd_fold_sink zd_chain_rows_start(zd_chain_rows *rows, uint64_t earlier_digest);
bool zd_chain_rows_finish(zd_chain_rows *rows, const zd_chain *chain, zd_error *err);
const zd_placement *zd_chain_rows_zipper(const zd_chain_rows *rows);

/* The row has neither its key nor its partition's cells. */
typedef bool zd_take_chain_row(void *context, const zd_placement *placement, zd_keyed_row row,
                               zd_error *err);

bool zd_chain_rows_visit(const zd_chain_rows *rows, zd_take_chain_row *take, void *context,
                         zd_error *err);
