/* Merges rows by key into new files of bounded size. A block is copied unchanged if no insert,
 * delete or row of another file falls into its range of keys. */
#include "fold_task.h"

#include "zipperd/schema/cell.h"

#include <stdlib.h>

/* One input of the merge: an old file, or the inserts. */
typedef struct {
    zd_avro_reader *reader;
    zd_stream_reader inserts;
    zd_data_file file; /* for the inserts, only the codec and the widest row are set */
    bool has_deletes;

    zd_avro_block block; /* its row_count is 0 at the end of the input */
    zd_buf key;          /* of the current row, or the first key of a block that is still packed */
    bool packed;
    zd_buf bound; /* while the block is packed: an upper bound of its keys */
    zd_buf unpacked;
    zd_scan unread; /* of the block */
    zd_slice row;
} input;

typedef struct {
    zd_partition_update *update;
    const zd_publisher *publisher;
    ZD_LIST(input) inputs;
    zd_stream_reader deletes;
    zd_slice delete; /* the next key to delete; data is NULL after the last */
    zd_slice *cells;

    zd_avro_writer *writer;
    zd_data_file file; /* the file that is being written */
    zd_buf last_key;
} merger;

static zd_slice take_row(const merger *merge, zd_scan *rows)
{
    const char *start = rows->at;
    ZD_EACH (field, merge->update->shape->fields)
        zd_cell_take(rows, field->type.kind);
    return (zd_slice){start, (size_t)(rows->at - start)};
}

/* Returns false if the row ends before its key is complete. */
static bool key_of(merger *merge, zd_slice row, zd_buf *key)
{
    const zd_file_shape *shape = merge->update->shape;
    zd_scan scan = zd_scan_of(row);
    for (size_t i = 0; i < shape->fields_to_key; i++)
        merge->cells[i] = zd_cell_take(&scan, shape->fields.items[i].type.kind);
    key->len = 0;
    ZD_EACH (column, shape->table->key)
        if (zd_cell_has_value(merge->cells[*column]))
            zd_key_put(key, merge->cells[*column], shape->fields.items[*column].type.kind);
    return !scan.broken;
}

static bool fail_damaged(const merger *merge, const input *in, zd_error *err)
{
    return in->reader ? zd_avro_fail_damaged(in->reader, err)
                      : zd_fail(err, "a temporary file in %s was damaged",
                                merge->publisher->config->state_dir);
}

static bool next_row(merger *merge, input *in, zd_error *err)
{
    in->row = take_row(merge, &in->unread);
    key_of(merge, in->row, &in->key);
    return !in->unread.broken || fail_damaged(merge, in, err);
}

static bool unpack(merger *merge, input *in, zd_error *err)
{
    if (in->block.rows.data == NULL &&
        !zd_avro_unpack(&in->block, in->file.codec, in->file.widest_row, &in->unpacked))
        return fail_damaged(merge, in, err);
    in->packed = false;
    in->unread = zd_scan_of(in->block.rows);
    return next_row(merge, in, err);
}

static bool next_insert_block(merger *merge, input *in, zd_error *err)
{
    zd_slice record;
    if (!zd_stream_next(&in->inserts, &record, err))
        return false;
    zd_insert_block insert_block = zd_insert_block_read(record);
    in->block = insert_block.block;
    in->packed = true;
    zd_buf_set(&in->key, insert_block.first_key);
    zd_buf_set(&in->bound, insert_block.last_key);
    return in->block.row_count == 0 || in->block.stored.data != NULL || unpack(merge, in, err);
}

static bool peek_at_key(merger *merge, input *in, zd_slice stored, zd_buf *key, size_t *row_bytes)
{
    return key_of(
        merge, zd_avro_peek(stored, in->file.codec, in->file.widest_row, &in->unpacked, row_bytes),
        key);
}

/* A block is bounded by the first key of the next, so most need not be unpacked. */
static bool peek_at_bounds(merger *merge, input *in, size_t *row_bytes)
{
    zd_slice following = in->block.following;
    if (following.len == 0)
        zd_buf_set(&in->bound, in->file.last_key);
    return (following.len == 0 || peek_at_key(merge, in, following, &in->bound, row_bytes)) &&
           peek_at_key(merge, in, in->block.stored, &in->key, row_bytes);
}

static bool read_bounds(merger *merge, input *in, size_t *row_bytes, zd_error *err)
{
    if (!unpack(merge, in, err))
        return false;
    zd_slice last_row = in->row;
    while (!zd_scan_done(&in->unread))
        last_row = take_row(merge, &in->unread);
    key_of(merge, last_row, &in->bound);
    *row_bytes = in->block.rows.len;
    return true;
}

static bool next_block(merger *merge, input *in, zd_error *err)
{
    size_t row_bytes;
    if (!zd_avro_next_block(in->reader, &in->block, err))
        return false;
    if (in->block.row_count == 0)
        return true;
    if (!peek_at_bounds(merge, in, &row_bytes) && !read_bounds(merge, in, &row_bytes, err))
        return false;
    /* Small blocks are unpacked, so that their rows join larger blocks. */
    in->packed = in->file.codec == merge->file.codec && !zd_avro_is_small_block(row_bytes);
    return in->packed || unpack(merge, in, err);
}

static bool advance(merger *merge, input *in, zd_error *err)
{
    return (!zd_scan_done(&in->unread) ? next_row
            : in->reader               ? next_block
                                       : next_insert_block)(merge, in, err);
}

static bool finish_file(merger *merge, zd_error *err)
{
    zd_avro_writer *writer = merge->writer;
    merge->writer = NULL;
    if (writer == NULL)
        return true;
    if (!zd_avro_finish(writer, &merge->file, err))
        return false;
    merge->file.last_key =
        (zd_slice){zd_arena_copy(&merge->update->arena, merge->last_key.data, merge->last_key.len),
                   merge->last_key.len};
    ZD_PUSH(merge->update->files, (zd_partition_file){.file = merge->file});
    return true;
}

/* Makes sure that a file with room for more rows is open, and extends its range of keys. */
static bool make_room(merger *merge, const zd_buf *first_key, zd_slice last_key, zd_error *err)
{
    zd_partition_update *update = merge->update;
    bool full = merge->writer && zd_avro_size(merge->writer) + 2 * (uint64_t)ZD_BLOCK_BYTES >
                                     merge->publisher->config->flush.file_bytes;
    if (full && !finish_file(merge, err))
        return false;
    zd_buf_set(&merge->last_key, last_key);
    if (merge->writer != NULL)
        return true;

    ZD_SCOPED(zd_text_free)
    char *path = zd_new_file_path(merge->publisher->shard, zd_buf_text(&update->folder),
                                  update->table_update->commit->next.number, ZD_FORMAT_AVRO);
    merge->file.path = zd_arena_text(&update->arena, path);
    merge->file.first_key =
        (zd_slice){zd_arena_copy(&update->arena, first_key->data, first_key->len), first_key->len};
    const char *full_path =
        *ZD_PUSH(update->created, zd_format("%s%s", update->shape->store, path));
    merge->writer = zd_avro_create(merge->publisher->storage, full_path, update->shape->avro_schema,
                                   merge->file.codec, err);
    return merge->writer != NULL;
}

/* Whether no other input and no delete has a key less than or equal to `key`. */
static bool is_clear_until(const merger *merge, const input *in, zd_slice key)
{
    ZD_EACH (other, merge->inputs)
        if (other != in && other->block.row_count > 0 &&
            zd_slice_compare(zd_buf_slice(&other->key), key) <= 0)
            return false;
    return !in->has_deletes || merge->delete.data == NULL ||
           zd_slice_compare(merge->delete, key) > 0;
}

static bool write_next(merger *merge, input *in, zd_error *err)
{
    while (merge->delete.data != NULL &&
           zd_slice_compare(merge->delete, zd_buf_slice(&in->key)) < 0)
        if (!zd_stream_next(&merge->deletes, &merge->delete, err))
            return false;

    zd_slice bound = zd_buf_slice(&in->bound);
    if (in->packed && is_clear_until(merge, in, bound))
        return make_room(merge, &in->key, bound, err) &&
               zd_avro_append_block(merge->writer, &in->block, err);
    if (in->packed && !unpack(merge, in, err))
        return false;
    zd_slice key = zd_buf_slice(&in->key);
    if (in->has_deletes && merge->delete.data != NULL && zd_slice_equal(merge->delete, key))
        return true;
    return make_room(merge, &in->key, key, err) && zd_avro_append(merge->writer, in->row, err);
}

static input *lowest_input(merger *merge)
{
    input *lowest = NULL;
    ZD_EACH (in, merge->inputs)
        if (in->block.row_count > 0 &&
            (lowest == NULL ||
             zd_slice_compare(zd_buf_slice(&in->key), zd_buf_slice(&lowest->key)) < 0))
            lowest = in;
    return lowest;
}

static void extend_ranges(zd_data_file *file, uint64_t oldest, uint64_t newest, uint64_t widest_row)
{
    file->oldest = ZD_MIN(file->oldest, oldest);
    file->newest = ZD_MAX(file->newest, newest);
    file->widest_row = ZD_MAX(file->widest_row, widest_row);
}

static bool open_inputs(merger *merge, const zd_partition_file *files, size_t count,
                        bool with_inserts, zd_error *err)
{
    zd_partition_update *update = merge->update;
    const zd_commit *commit = update->table_update->commit;
    for (const zd_partition_file *old = files; old < files + count; old++) {
        ZD_SCOPED(zd_text_free)
        char *path = zd_format("%s%s", update->shape->store, old->file.path);
        zd_avro_reader *reader = zd_avro_open(merge->publisher->storage, path, &old->file, err);
        if (reader == NULL)
            return false;
        ZD_PUSH(merge->inputs,
                (input){.reader = reader, .file = old->file, .has_deletes = old->has_deletes});
        extend_ranges(&merge->file, old->file.oldest, old->file.newest, old->file.widest_row);
    }
    if (with_inserts) {
        ZD_PUSH(merge->inputs,
                (input){.inserts = {.spool = &commit->spool, .stream = &update->inserts},
                        .file = {.codec = merge->file.codec, .widest_row = update->widest_insert}});
        extend_ranges(&merge->file, commit->next.number, commit->next.number,
                      update->widest_insert);
    }
    ZD_EACH (in, merge->inputs)
        if (!advance(merge, in, err))
            return false;
    return zd_stream_next(&merge->deletes, &merge->delete, err);
}

static void merger_free(merger *merge)
{
    ZD_EACH (in, merge->inputs) {
        zd_buf_free(&in->key);
        zd_avro_close(in->reader);
        zd_stream_reader_free(&in->inserts);
        zd_buf_free(&in->bound);
        zd_buf_free(&in->unpacked);
    }
    free(merge->inputs.items);
    zd_stream_reader_free(&merge->deletes);
    free(merge->cells);

    zd_avro_abandon(merge->writer);
    zd_buf_free(&merge->last_key);
}

bool zd_merge_files(zd_partition_update *update, const zd_partition_file *files, size_t count,
                    bool with_inserts, zd_error *err)
{
    const zd_commit *commit = update->table_update->commit;

    ZD_SCOPED(merger_free)
    merger merge = {
        .update = update,
        .publisher = commit->publisher,
        .deletes = {.spool = &commit->spool, .stream = &update->deletes},
        .cells = zd_alloc(update->shape->fields_to_key, sizeof(zd_slice)),
        .file = {.codec = update->shape->table->flush.codec, .oldest = UINT64_MAX},
    };
    if (!open_inputs(&merge, files, count, with_inserts, err))
        return false;
    for (input *in; (in = lowest_input(&merge)) != NULL;)
        if (!write_next(&merge, in, err) || !advance(&merge, in, err))
            return false;
    return finish_file(&merge, err);
}
