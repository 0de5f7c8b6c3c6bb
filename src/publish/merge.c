/* Merges rows by key into new files of bounded size. A block is copied unchanged if no insert,
 * delete or row of another file falls into its range of keys. */
#include "key_index.h"
#include "merge_input.h"

#include <stdlib.h>

typedef struct {
    zd_partition_update *update;
    struct {
        zd_merge_input *items;
        size_t count;
    } inputs;
    zd_spool spool; /* of the inputs */
    zd_stream_reader deletes;
    zd_delete delete; /* the next one */

    zd_data_file file; /* the file that is being written */
    zd_file_writer writer;
    zd_key_index_writer index;
    zd_buf last_key;
} merger;

static zd_slice keep(merger *merge, zd_slice bytes)
{
    return (zd_slice){zd_arena_copy(&merge->update->arena, bytes.data, bytes.len), bytes.len};
}

static bool finish_file(merger *merge, zd_error *err)
{
    const zd_file_shape *shape = merge->update->shape;
    if (!zd_file_writer_is_open(&merge->writer))
        return true;
    for (size_t i = 0; i < zd_file_shape_times(shape); i++)
        merge->file.times[i] =
            zd_file_writer_bounds(&merge->writer, shape->schema.fields,
                                  shape->table->columns.count + i, &merge->update->arena);
    if (!zd_file_writer_finish(&merge->writer, &merge->file, err))
        return false;
    merge->file.last_key = keep(merge, zd_buf_slice(&merge->last_key));
    ZD_PUSH(merge->update->files, (zd_partition_file){.file = merge->file});
    return !shape->is_indexed || zd_key_index_finish(&merge->index, err);
}

static bool start_file(merger *merge, zd_slice first_key, zd_error *err)
{
    zd_partition_update *update = merge->update;
    const zd_publisher *publisher = zd_publisher_of(update);
    const zd_file_shape *shape = update->shape;
    ZD_SCOPED(zd_text_free)
    char *path = zd_new_file_path(publisher->shard, zd_buf_text(&update->folder),
                                  update->table_update->commit->next.number, shape->schema.format);
    merge->file.path = zd_arena_text(&update->arena, path);
    merge->file.first_key = keep(merge, first_key);
    const char *whole_path = *ZD_PUSH(update->created, zd_format("%s%s", shape->store, path));
    return zd_file_writer_open(&merge->writer, publisher->storage, whole_path, &shape->schema,
                               zd_flush_thread_memory(publisher->config), err) &&
           (!shape->is_indexed || zd_key_index_create(&merge->index, publisher->config, path, err));
}

static bool is_full(const merger *merge, zd_slice next_key)
{
    const zd_file_shape *shape = merge->update->shape;
    if (zd_file_writer_size(&merge->writer) + 2 * (uint64_t)ZD_BLOCK_BYTES <=
        zd_publisher_of(merge->update)->config->flush.file_bytes)
        return false;
    /* A key index can tell the rows of a key apart only by their versions. */
    return !shape->is_indexed || shape->output == ZD_ZIPPER ||
           !zd_slice_equal(next_key, zd_buf_slice(&merge->last_key));
}

/* Makes sure that a file with room for more rows is open, and extends its range of keys. */
static bool make_room(merger *merge, zd_slice first_key, zd_slice last_key, zd_error *err)
{
    if (is_full(merge, first_key) && !finish_file(merge, err))
        return false;
    zd_buf_set(&merge->last_key, last_key);
    return zd_file_writer_is_open(&merge->writer) || start_file(merge, first_key, err);
}

static bool write_row(merger *merge, zd_keyed_row row, zd_error *err)
{
    return make_room(merge, row.key, row.key, err) &&
           zd_file_writer_append(&merge->writer, row.cells, err) &&
           (!merge->update->shape->is_indexed || zd_key_index_add(&merge->index, row, err));
}

static bool write_block(merger *merge, const zd_row_block *block, zd_error *err)
{
    bool ok = make_room(merge, block->first_key, block->last_key, err) &&
              zd_file_writer_append_block(&merge->writer, &block->block, err);
    for (zd_scan keys = zd_scan_of(block->keys); ok && !zd_scan_done(&keys);)
        ok = zd_key_index_add(&merge->index, zd_row_block_take_key(&keys), err);
    return ok;
}

/* Whether no other input and no delete has a key less than or equal to `key`. */
static bool is_clear_until(const merger *merge, const zd_merge_input *in, zd_slice key)
{
    ZD_EACH (other, merge->inputs)
        if (other != in && !other->is_done && zd_slice_compare(other->row.key, key) <= 0)
            return false;
    return !in->needs_key_deletes || merge->delete.key.data == NULL ||
           zd_slice_compare(merge->delete.key, key) > 0;
}

static bool is_deleted(const merger *merge, const zd_merge_input *in)
{
    return in->needs_key_deletes && merge->delete.key.data != NULL &&
           zd_slice_equal(merge->delete.key, in->row.key);
}

/* Writes the input's row or block, unless the block must first be decoded. */
static bool step(merger *merge, zd_merge_input *in, zd_error *err)
{
    while (merge->delete.key.data != NULL && zd_slice_compare(merge->delete.key, in->row.key) < 0)
        if (!zd_delete_next(&merge->deletes, &merge->delete, err))
            return false;
    if (in->is_whole && !is_clear_until(merge, in, in->block.last_key))
        return zd_merge_input_unpack(in, err);
    bool ok = in->is_whole ? write_block(merge, &in->block, err)
                           : is_deleted(merge, in) || write_row(merge, in->row, err);
    return ok && zd_merge_input_advance(in, err);
}

/* Under merge-on-read, several inputs may have versions of one key. */
static bool comes_before(const zd_keyed_row *row, const zd_keyed_row *other)
{
    int order = zd_slice_compare(row->key, other->key);
    return order != 0 ? order < 0 : row->version < other->version;
}

static zd_merge_input *lowest_input(merger *merge)
{
    zd_merge_input *lowest = NULL;
    ZD_EACH (in, merge->inputs)
        if (!in->is_done && (lowest == NULL || comes_before(&in->row, &lowest->row)))
            lowest = in;
    return lowest;
}

static bool open_inputs(merger *merge, const zd_partition_file *files, size_t count,
                        bool with_inserts, zd_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!zd_merge_input_open_file(&merge->inputs.items[merge->inputs.count++], merge->update,
                                      &files[i], &merge->spool, err))
            return false;
    if (with_inserts && !zd_merge_input_open_inserts(&merge->inputs.items[merge->inputs.count++],
                                                     merge->update, err))
        return false;
    ZD_EACH (in, merge->inputs) {
        merge->file.oldest = ZD_MIN(merge->file.oldest, in->oldest);
        merge->file.newest = ZD_MAX(merge->file.newest, in->newest);
        merge->file.widest_row = ZD_MAX(merge->file.widest_row, in->widest_row);
    }
    return zd_delete_next(&merge->deletes, &merge->delete, err);
}

static void merger_free(merger *merge)
{
    ZD_EACH (in, merge->inputs)
        zd_merge_input_close(in);
    free(merge->inputs.items);
    zd_spool_free(&merge->spool);
    zd_stream_reader_free(&merge->deletes);
    zd_file_writer_abandon(&merge->writer);
    zd_key_index_abandon(&merge->index);
    zd_buf_free(&merge->last_key);
}

bool zd_merge_files(zd_partition_update *update, const zd_partition_file *files, size_t count,
                    bool with_inserts, zd_error *err)
{
    const zd_commit *commit = update->table_update->commit;
    const zd_config *config = commit->publisher->config;
    ZD_SCOPED(merger_free)
    merger merge = {
        .update = update,
        .inputs.items = zd_alloc(count + 1, sizeof(zd_merge_input)),
        .spool = zd_spool_new(config->state_dir, config->memory_bytes / 256),
        .deletes = {.spool = &commit->spool, .stream = &update->deletes},
        .file = {.codec = update->shape->schema.codec, .oldest = UINT64_MAX},
    };
    if (!open_inputs(&merge, files, count, with_inserts, err))
        return false;
    for (zd_merge_input *in; (in = lowest_input(&merge)) != NULL;)
        if (!step(&merge, in, err))
            return false;
    return finish_file(&merge, err);
}
