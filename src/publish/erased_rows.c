/* Finds the rows of erased keys that a flush leaves in the files, and rewrites just those files. */
#include "deleted_rows.h"
#include "key_index.h"

#include "zipperd/format/file_fields.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    zd_table_update *table_update;
    const zd_table *table;
    zd_erased_keys erased;
    zd_console *console;
    zd_progress progress;
    uint64_t files;
    zd_type *types; /* these two have an item for each column of the key */
    zd_slice *cells;
    zd_buf row;
} erasing;

static bool note_file(erasing *work, zd_error *err)
{
    zd_progress_show(&work->progress, ++work->files, -1);
    return !work->console->interrupted(work->console) || zd_fail(err, "interrupted");
}

static zd_partition_update *partition_of(erasing *work, zd_output output, const zd_data_file *file)
{
    return zd_table_update_partition(work->table_update,
                                     zd_partition_of_path(work->table, output, file->path));
}

/* Merge-on-read */

static bool is_erased_key(erasing *work, zd_slice key)
{
    const zd_table *table = work->table;
    zd_scan scan = zd_scan_of(key);
    work->row.len = 0;
    for (size_t i = 0; i < table->key.count; i++) {
        work->types[i] = table->columns.items[table->key.items[i]].type;
        zd_key_take_cell(&scan, work->types[i].kind, &work->row);
    }
    scan = zd_scan_of(zd_buf_slice(&work->row));
    for (size_t i = 0; i < table->key.count; i++)
        work->cells[i] = zd_cell_take(&scan, work->types[i].kind);
    return work->erased.has(work->erased.context, work->types, work->cells);
}

static bool has_deleted_row(const zd_partition_file *file, zd_key_run run)
{
    for (uint64_t i = 0; i < run.rows; i++)
        if (zd_row_set_has(&file->deleted->all, run.position + i))
            return true;
    return false;
}

static bool search_index(erasing *work, const zd_partition_update *update, zd_partition_file *file,
                         zd_error *err)
{
    ZD_SCOPED(zd_key_index_close)
    zd_key_index_reader index = zd_key_index_open(zd_publisher_of(update)->config, &file->file);
    for (zd_key_run run; zd_key_index_next(&index, (zd_slice){0}, &run, err);) {
        file->must_be_rewritten =
            run.rows > 0 && has_deleted_row(file, run) && is_erased_key(work, run.key);
        if (run.rows == 0 || file->must_be_rewritten)
            return true;
    }
    return false;
}

static bool search_file(erasing *work, zd_partition_update *update, zd_partition_file *file,
                        zd_error *err)
{
    bool ok = note_file(work, err) && zd_deleted_rows_find(update, file, err) &&
              (file->deleted->all.count == 0 || search_index(work, update, file, err) ||
               (zd_is_lost(err) && zd_key_index_rebuild(update, &file->file, err) &&
                search_index(work, update, file, err)));
    zd_deleted_rows_free(file->deleted);
    file->deleted = NULL;
    work->table_update->commit->differs |= file->must_be_rewritten;
    return ok;
}

/* A key may have deleted rows in any partition, since the chain index knows only its live ones. */
static bool search_deleted_rows(erasing *work, zd_error *err)
{
    const zd_table_listing *listing = zd_table_update_listing(work->table_update);
    for (int output = 0; output < ZD_SNAPSHOT; output++)
        ZD_EACH (file, listing->outputs[output].files)
            if (file->deletes_from != NULL)
                partition_of(work, output, file);
    ZD_EACH (update, work->table_update->partition_updates)
        ZD_EACH (file, (*update)->files)
            if (!search_file(work, *update, file, err))
                return false;
    return true;
}

/* Snapshots. Each day has the columns, the key and the format that the table had at the time. */

typedef struct {
    erasing *whole;
    const zd_data_file *file;
    char *path;
    zd_arena arena;
    zd_file_schema schema;
    size_t *key_fields;
    zd_slice *cells;

    uint64_t erased_rows, kept_rows;
    zd_file_writer writer; /* not open while the rows are only counted */
    zd_buf key, first_key, last_key;
} snapshot_file;

static void snapshot_file_free(snapshot_file *day)
{
    zd_file_writer_abandon(&day->writer);
    free(day->path);
    free(day->schema.avro_schema);
    free(day->schema.fields.items);
    zd_arena_free(&day->arena);
    zd_buf_free(&day->key);
    zd_buf_free(&day->first_key);
    zd_buf_free(&day->last_key);
}

/* Returns the number of fields if there is none. */
static size_t find_field(zd_fields fields, const char *name, int id)
{
    size_t found = fields.count;
    for (size_t i = 0; i < fields.count; i++) {
        if (strcasecmp(fields.items[i].name, name) == 0)
            return i;
        if (fields.items[i].id == id)
            found = i;
    }
    return found;
}

static bool find_key_fields(snapshot_file *day, zd_error *err)
{
    erasing *work = day->whole;
    const zd_table *table = work->table;
    zd_fields fields = day->schema.fields;
    day->cells = zd_arena_alloc(&day->arena, fields.count, sizeof *day->cells);
    day->key_fields = zd_arena_alloc(&day->arena, table->key.count, sizeof *day->key_fields);
    for (size_t i = 0; i < table->key.count; i++) {
        int column = table->key.items[i];
        const char *name = table->columns.items[column].name;
        size_t at = find_field(fields, name, work->table_update->schema->column_ids[column]);
        if (at == fields.count)
            return zd_fail(err,
                           "%s is from before the key had the column \"%s\"; run `zipperd "
                           "snapshot` for that day again",
                           day->path, name);
        day->key_fields[i] = at;
        work->types[i] = fields.items[at].type;
    }
    return true;
}

static void extend_key_range(snapshot_file *day)
{
    const erasing *work = day->whole;
    day->key.len = 0;
    for (size_t i = 0; i < work->table->key.count; i++)
        if (zd_cell_has_value(work->cells[i]))
            zd_key_put(&day->key, work->cells[i], work->types[i].kind);
    zd_slice key = zd_buf_slice(&day->key);
    if (day->first_key.len == 0 || zd_slice_compare(key, zd_buf_slice(&day->first_key)) < 0)
        zd_buf_set(&day->first_key, key);
    if (zd_slice_compare(key, zd_buf_slice(&day->last_key)) > 0)
        zd_buf_set(&day->last_key, key);
}

static bool filter_row(snapshot_file *day, zd_scan *rows, zd_error *err)
{
    erasing *work = day->whole;
    const char *start = rows->at;
    for (size_t i = 0; i < day->schema.fields.count; i++)
        day->cells[i] = zd_cell_take(rows, day->schema.fields.items[i].type.kind);
    if (rows->broken)
        return zd_fail_damaged_file(day->path, err);
    for (size_t i = 0; i < work->table->key.count; i++)
        work->cells[i] = day->cells[day->key_fields[i]];
    bool is_erased = work->erased.has(work->erased.context, work->types, work->cells);
    day->erased_rows += is_erased;
    day->kept_rows += !is_erased;
    if (is_erased || !zd_file_writer_is_open(&day->writer))
        return true;
    extend_key_range(day);
    return zd_file_writer_append(&day->writer, (zd_slice){start, (size_t)(rows->at - start)}, err);
}

static bool filter_rows(snapshot_file *day, zd_error *err)
{
    zd_storage *storage = day->whole->table_update->commit->publisher->storage;
    ZD_SCOPED(zd_file_reader_close) zd_file_reader reader = {0};
    if (!zd_file_reader_open(&reader, storage, day->path, day->file, day->schema.fields, 0, err))
        return false;
    for (zd_slice rows; zd_file_reader_next(&reader, &rows, err);) {
        if (rows.len == 0)
            return true;
        for (zd_scan scan = zd_scan_of(rows); !zd_scan_done(&scan);)
            if (!filter_row(day, &scan, err))
                return false;
    }
    return false;
}

static zd_slice keep(zd_partition_update *update, const zd_buf *key)
{
    return (zd_slice){zd_arena_copy(&update->arena, zd_buf_slice(key).data, key->len), key->len};
}

static bool write_other_rows(snapshot_file *day, zd_partition_update *update, zd_error *err)
{
    const zd_publisher *publisher = zd_publisher_of(update);
    ZD_SCOPED(zd_text_free)
    char *path = zd_new_file_path(publisher->shard, zd_buf_text(&update->folder),
                                  update->table_update->commit->next.number, day->schema.format);
    const char *whole_path =
        *ZD_PUSH(update->created, zd_format("%s%s", update->shape->store, path));
    zd_data_file file = {.path = zd_arena_text(&update->arena, path),
                         .widest_row = day->file->widest_row,
                         .codec = day->file->codec,
                         .oldest = day->file->oldest,
                         .newest = day->file->newest};
    day->schema.avro_schema =
        zd_fields_avro_text(day->schema.fields, day->whole->table->name, ZD_SNAPSHOT, false);
    if (!zd_file_writer_open(&day->writer, publisher->storage, whole_path, &day->schema,
                             zd_flush_thread_memory(publisher->config), err) ||
        !filter_rows(day, err) || !zd_file_writer_finish(&day->writer, &file, err))
        return false;
    file.first_key = keep(update, &day->first_key);
    file.last_key = keep(update, &day->last_key);
    ZD_PUSH(update->files, (zd_partition_file){.file = file});
    return true;
}

static bool erase_from_snapshot(erasing *work, const zd_data_file *file, zd_error *err)
{
    zd_table_update *table_update = work->table_update;
    ZD_SCOPED(snapshot_file_free)
    snapshot_file day = {work, file,
                         zd_format("%s%s", table_update->shapes[ZD_SNAPSHOT].store, file->path),
                         .schema = {zd_data_file_format(file), .codec = file->codec}};
    if (!note_file(work, err) ||
        !zd_read_file_fields(table_update->commit->publisher->storage, day.path, file, &day.arena,
                             &day.schema.fields, err) ||
        !find_key_fields(&day, err) || !filter_rows(&day, err))
        return false;
    if (day.erased_rows == 0)
        return true;

    zd_partition_update *update = partition_of(work, ZD_SNAPSHOT, file);
    size_t kept = 0;
    ZD_EACH (other, update->files)
        if (strcmp(other->file.path, file->path) != 0)
            update->files.items[kept++] = *other;
    update->files.count = kept;
    ZD_PUSH(update->retired, zd_format("%s", file->path));
    table_update->commit->differs = true;
    return day.kept_rows == 0 || write_other_rows(&day, update, err);
}

bool zd_table_update_erase(zd_table_update *table_update, zd_erased_keys erased,
                           zd_console *console, zd_error *err)
{
    const zd_table *table = table_update->schema->table;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    erasing work = {table_update,
                    table,
                    erased,
                    console,
                    zd_progress_start(console, "searching", "files"),
                    .types = zd_arena_alloc(&arena, table->key.count, sizeof(zd_type)),
                    .cells = zd_arena_alloc(&arena, table->key.count, sizeof(zd_slice))};
    table_update->only_erases = true;
    table_update->shapes[ZD_SNAPSHOT] =
        zd_file_shape_of(table_update->commit->publisher, table_update->schema, ZD_SNAPSHOT);
    bool ok = search_deleted_rows(&work, err);
    ZD_EACH (file, zd_table_update_listing(table_update)->outputs[ZD_SNAPSHOT].files)
        ok = ok && erase_from_snapshot(&work, file, err);
    zd_buf_free(&work.row);
    return ok;
}
