/* Folds each key that a file's key index lists, and picks out the rows that the file has.
 *
 * The commit has already deleted every row that its state's fold no longer gives. So folding the
 * same state again gives each of the other rows unchanged. */
#include "state_rows.h"

#include "chain_rows.h"
#include "deleted_rows.h"
#include "key_index.h"

typedef struct {
    const zd_partition_update *update;
    const zd_partition_file *file;
    zd_key_index_reader index;
    zd_key_run run;     /* the next one that has a row that is not deleted */
    uint64_t remaining; /* how many such rows of it have not been found yet */
    zd_fold *fold;
    zd_chain_rows rows;
    zd_block_encoder encoder;
    zd_row_blocks *out;
} row_search;

static bool is_deleted(const row_search *work, uint64_t row_in_run)
{
    return zd_row_set_has(&work->file->deleted->all, work->run.position + row_in_run);
}

static bool next_run(row_search *work, zd_error *err)
{
    do {
        if (!zd_key_index_next(&work->index, (zd_slice){0}, &work->run, err))
            return false;
        for (uint64_t i = 0; i < work->run.rows; i++)
            work->remaining += !is_deleted(work, i);
    } while (work->run.rows > 0 && work->remaining == 0);
    return true;
}

static bool add_if_in_run(void *context, const zd_placement *placement, zd_keyed_row row,
                          zd_error *err)
{
    row_search *work = context;
    const zd_partition_update *update = work->update;
    /* Rows that have no version are deleted all together, so the first of the run stands for all.
     */
    uint64_t row_in_run = (uint64_t)((int64_t)row.version - work->run.version);
    if (placement->partition != update->partition || row_in_run >= work->run.rows ||
        is_deleted(work, row_in_run))
        return true;
    work->remaining--;
    row.key = work->run.key;
    return zd_row_blocks_add(work->out, &work->encoder, update->shape, row,
                             zd_buf_slice(&update->partition_cells), err);
}

static bool take_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    row_search *work = context;
    if (!zd_chain_rows_fold(&work->rows, work->fold, stored->history, &(zd_chain){0}, err))
        return false;
    while (work->run.rows > 0 && zd_slice_equal(work->run.key, stored->key)) {
        if (!zd_chain_rows_visit(&work->rows, add_if_in_run, work, err))
            return false;
        if (work->remaining != 0)
            return zd_fail(err,
                           "the state gives another number of rows for a key than the file has");
        if (!next_run(work, err))
            return false;
    }
    return true;
}

static bool next_key(void *context, zd_slice *key)
{
    const row_search *work = context;
    *key = work->run.key;
    return work->run.rows > 0;
}

bool zd_state_rows(const zd_partition_update *update, const zd_partition_file *file,
                   zd_spool *spool, zd_row_blocks *out, zd_error *err)
{
    const zd_config *config = zd_publisher_of(update)->config;
    const zd_schema *schema = update->table_update->schema;
    zd_view *state = update->table_update->commit->state;
    row_search work = {
        .update = update,
        .file = file,
        .index = zd_key_index_open(config, &file->file),
        .fold = zd_view_new_fold(state, schema, err),
        .rows = zd_chain_rows_new(config, schema->table),
        .encoder = zd_block_encoder_new(schema->table, spool),
        .out = out,
    };
    zd_walk walk = {.table_id = schema->id,
                    .which = ZD_CHOSEN_KEYS,
                    .context = &work,
                    .take = take_key,
                    .next_key = next_key};
    bool ok = work.fold != NULL && next_run(&work, err) && zd_view_walk(state, &walk, err) &&
              zd_row_blocks_freeze(out, &work.encoder, err);

    zd_key_index_close(&work.index);
    zd_fold_free(work.fold);
    zd_chain_rows_free(&work.rows);
    zd_block_encoder_free(&work.encoder);
    return ok;
}
