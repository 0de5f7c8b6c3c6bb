/* A table's part of a commit: applies the table's settings to its outputs, and keeps the update of
 * each partition. */
#include "deleted_rows.h"
#include "output_layout.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"
#include "zipperd/schema/catalog.h"

#include <stdlib.h>

static void put_values(zd_buf *out, zd_texts values)
{
    zd_put_long(out, (int64_t)values.count);
    ZD_EACH (value, values)
        zd_put_sized(out, zd_slice_of(*value));
}

/* Increase this in each release whose fold gives different rows, so that an upgrade folds all keys
 * again. */
enum { rules_version = 2 };

uint64_t zd_rules_digest(const zd_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf rules = {0};
    const int64_t settings[] = {table->time,        table->created,         table->closed_column,
                                table->deletes,     table->truncates_close, table->backdate_first,
                                table->daily_grain, table->open_end_null,   table->open_end};
    zd_put_long(&rules, rules_version);
    for (size_t i = 0; i < ZD_COUNT(settings); i++)
        zd_put_long(&rules, settings[i]);
    if (table->snapshots_replace)
        zd_put_sized(&rules, zd_slice_of("replace"));
    put_values(&rules, table->closed_values);
    put_values(&rules, table->deleted_values);
    /* A column with the default settings is left out, so that appending one folds no key again. */
    ZD_EACH (column, table->columns) {
        if (!column->merge && !column->json && column->track)
            continue;
        zd_put_long(&rules, column - table->columns.items);
        zd_put_long(&rules, 4 * column->merge + 2 * column->json + column->track);
    }
    /* Where a table evolves, such a list also decides which stored values the column has. */
    ZD_EACH (column, table->columns)
        if (table->evolve && column->from.count > 1)
            put_values(&rules, column->from);
    return zd_hash(zd_buf_slice(&rules), 0) | 1;
}

zd_table_listing *zd_table_update_listing(const zd_table_update *table_update)
{
    return &table_update->commit->next.tables.items[table_update->table];
}

void zd_table_update_retire(zd_table_update *table_update, zd_output output, const char *path)
{
    zd_manifest *next = &table_update->commit->next;
    ZD_SCOPED(zd_text_free)
    char *stored = zd_stored_path(table_update->schema->table->name, output, path);
    ZD_PUSH(next->replaced, zd_arena_text(&next->arena, stored));
}

static void reset_output(zd_table_update *table_update, zd_output output, uint64_t layout)
{
    zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
    ZD_EACH (file, listing->files)
        zd_table_update_retire(table_update, output, file->path);
    table_update->discards_rows |= listing->files.count > 0 && layout != 0;
    listing->files.count = listing->appended_columns = 0;
    listing->layout = layout;
    listing->since = table_update->commit->next.number;
}

/* The manifest lists each output's columns, so that the Iceberg table can be derived without the
 * config, which may have changed since the commit. */
static void describe_columns(zd_table_update *table_update)
{
    zd_commit *commit = table_update->commit;
    const zd_schema *schema = table_update->schema;
    int key_id = schema->column_ids[schema->table->key.items[0]];
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
        zd_fields columns =
            listing->layout != 0 ? zd_output_fields(schema, output) : (zd_fields){0};
        if (columns.count > 0 &&
            (listing->key_id != key_id || !zd_fields_equal(listing->columns, columns))) {
            /* The other outputs are written again when the key changes. */
            if (output == ZD_SNAPSHOT && listing->key_id != key_id)
                listing->keyed_since = commit->next.number;
            listing->key_id = key_id;
            commit->differs = true;
        }
        listing->columns =
            zd_fields_copy(&zd_table_update_listing(table_update)->memory->arena, columns);
        free(columns.items);
    }
}

/* Whether changes that were stored under an older list of columns may have values for the table's
 * last `count` columns. That is so if an evolving table gets back a column that it had lost. */
static bool older_changes_fill(const zd_schema *schema, size_t count)
{
    size_t columns = schema->table->columns.count;
    for (size_t i = 0; i + 1 < schema->layouts.count; i++)
        ZD_EACH (slot, schema->layouts.items[i])
            if (slot->column >= (int)(columns - count) && slot->column < (int)columns)
                return true;
    return false;
}

/* Drops the files of an output if they no longer fit its settings. */
static void apply_layout(zd_table_update *table_update, zd_output output, bool rebuilt)
{
    const zd_publisher *publisher = table_update->commit->publisher;
    const zd_table *table = table_update->schema->table;
    uint64_t layout = 0, location = 0;
    if (table->outputs[output]) {
        zd_file_shape *shape = &table_update->shapes[output];
        *shape = zd_file_shape_of(publisher, table_update->schema, output);
        layout = zd_layout_digest(shape);
        location = shape->merges_on_read ? zd_location_digest(publisher->config->output_dir) : 0;
    }
    zd_output_listing *listing = &zd_table_update_listing(table_update)->outputs[output];
    /* Readers of folders need one schema for all files. Iceberg's find a column by its id. */
    bool has_folders = table->flush.folders;
    if (layout != 0 && layout != listing->layout && !has_folders) {
        size_t count = zd_layout_append_columns(listing, &table_update->shapes[output]);
        table_update->commit->differs |= count > 0;
        table_update->needs_full_fold |= older_changes_fill(table_update->schema, count);
    }
    if (layout != listing->layout || (has_folders && listing->appended_columns > 0) ||
        location != listing->location || (rebuilt && layout != 0)) {
        reset_output(table_update, output, layout);
        listing->location = location;
        table_update->needs_full_fold = true;
    }
}

/* A snapshot may have rows that the state no longer gives, so only `zipperd snapshot` writes it
 * again. */
static void warn_of_snapshots_in_another_format(const zd_table_listing *listing,
                                                const zd_table *table)
{
    ZD_EACH (file, listing->outputs[ZD_SNAPSHOT].files)
        if (zd_data_file_format(file) != table->flush.format)
            zd_log(
                ZD_WARNING,
                "the snapshot file %s of table %s is not %s, so some readers will skip or refuse it; "
                "run `zipperd snapshot` for that day again",
                file->path, table->name, zd_file_format_names[table->flush.format]);
}

/* The manifest says whether the table has folders, so that they come and go with a commit. */
static void choose_folders(zd_table_update *table_update)
{
    zd_commit *commit = table_update->commit;
    zd_table_listing *listing = zd_table_update_listing(table_update);
    bool wants_no_folders = !table_update->schema->table->flush.folders;
    if (listing->has_no_folders == wants_no_folders)
        return;
    listing->has_no_folders = wants_no_folders;
    commit->differs = true;
    for (int output = 0; output < ZD_OUTPUTS; output++)
        if (listing->outputs[output].since > 0)
            ZD_PUSH(commit->next.changed, (zd_changed_folder){table_update->table, output, ""});
}

static void set_definition(zd_table_update *table_update)
{
    zd_table_listing *listing = zd_table_update_listing(table_update);
    ZD_SCOPED(zd_document_free) json_t *definition = zd_schema_to_json(table_update->schema);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, definition, JSON_COMPACT);
    if (listing->definition != NULL && zd_slice_is(zd_buf_slice(&text), listing->definition))
        return;
    listing->definition = zd_arena_text(&listing->memory->arena, zd_buf_text(&text));
    table_update->commit->differs = true;
}

bool zd_commit_matches(const zd_commit *commit, const zd_schema *schema)
{
    const zd_table_listing *listing = zd_manifest_table(&commit->next, schema->table->name);
    return listing != NULL && listing->memory->matches == schema;
}

zd_table_update *zd_commit_update_table(zd_commit *commit, const zd_schema *schema)
{
    const zd_table *table = schema->table;
    zd_manifest *next = &commit->next;
    zd_table_listing *listing = zd_manifest_table(next, table->name);
    if (listing == NULL)
        listing = zd_manifest_add_table(next, table->name);
    zd_listing_edit(listing);
    listing->memory->matches = schema;

    zd_table_update *table_update = zd_alloc(1, sizeof *table_update);
    ZD_PUSH(commit->table_updates, table_update);
    table_update->commit = commit;
    table_update->schema = schema;
    table_update->table = (size_t)(listing - next->tables.items);
    table_update->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

    bool rebuilt = listing->id != schema->id;
    table_update->needs_full_fold = rebuilt || listing->rules != zd_rules_digest(table);
    if (rebuilt) {
        listing->horizon = ZD_NO_HORIZON;
        listing->expired_changes = 0;
    }
    listing->id = schema->id;
    listing->rules = zd_rules_digest(table);
    for (int output = 0; output < ZD_SNAPSHOT; output++)
        apply_layout(table_update, output, rebuilt);
    describe_columns(table_update);
    set_definition(table_update);
    choose_folders(table_update);
    if (table_update->needs_full_fold)
        warn_of_snapshots_in_another_format(listing, table);
    commit->differs |= table_update->needs_full_fold;
    return table_update;
}

bool zd_table_update_needs_full_fold(const zd_table_update *table_update)
{
    return table_update->needs_full_fold;
}

static bool is_found_lost(const zd_findings *findings, const char *path)
{
    ZD_EACH (finding, *findings)
        if (finding->lost != NULL && strcmp(finding->lost, path) == 0)
            return true;
    return false;
}

/* A data file is of no use without its delete files, and they are of no use without it. Returns the
 * paths of the data files that are lost, or that have lost a delete file. */
static zd_names lost_data_files(zd_data_files files, const zd_findings *findings)
{
    zd_names paths = {0};
    ZD_EACH (file, files)
        if (is_found_lost(findings, file->path))
            ZD_PUSH(paths, zd_format("%s", file->deletes_from ? file->deletes_from : file->path));
    return paths;
}

static bool is_lost(const zd_names *lost_data_files, const zd_data_file *file)
{
    ZD_EACH (path, *lost_data_files)
        if (strcmp(*path, file->deletes_from ? file->deletes_from : file->path) == 0)
            return true;
    return false;
}

void zd_table_update_drop_lost(zd_table_update *table_update, const zd_findings *findings)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_data_files *files = &zd_table_update_listing(table_update)->outputs[output].files;
        ZD_SCOPED(zd_names_free) zd_names lost = lost_data_files(*files, findings);
        size_t kept = 0;
        ZD_EACH (file, *files) {
            if (!is_lost(&lost, file)) {
                files->items[kept++] = *file;
                continue;
            }
            ZD_PUSH(table_update->lost[output], *file);
            zd_table_update_retire(table_update, output, file->path);
            table_update->needs_full_fold = table_update->commit->differs = true;
        }
        files->count = kept;
    }
}

void zd_table_update_expect_all(zd_table_update *table_update)
{
    /* A complete snapshot may end the problem `new_snapshot` without changing a row. */
    table_update->commit->differs |= table_update->schema->table->snapshots_replace &&
                                     zd_table_update_listing(table_update)->resnapshot_time != 0;
    table_update->folds_all_keys = true;
    zd_listing_reset_counts(zd_table_update_listing(table_update));
}

static zd_partition_update *partition_update_new(zd_table_update *table_update,
                                                 zd_partition partition)
{
    zd_output output = zd_partition_output(partition);
    zd_partition_update *update = zd_alloc(1, sizeof *update);
    update->table_update = table_update;
    update->shape = &table_update->shapes[output];
    update->partition = partition;
    zd_partition_describe(table_update->schema->table, partition, &update->folder,
                          &update->partition_cells);
    zd_data_files files = zd_files_below(&zd_table_update_listing(table_update)->outputs[output],
                                         zd_buf_text(&update->folder));
    ZD_EACH (file, files) {
        if (file->deletes_from != NULL)
            ZD_PUSH(update->delete_files, *file);
        else
            ZD_PUSH(update->files, (zd_partition_file){.file = *file});
    }
    return update;
}

zd_partition_update *zd_table_update_partition(zd_table_update *table_update,
                                               zd_partition partition)
{
    ZD_LOCK(&table_update->lock);
    zd_partition_update **updates = table_update->partition_updates.items;
    size_t count = table_update->partition_updates.count;
    size_t at = ZD_LOWER_BOUND(i, count, updates[i]->partition < partition);
    if (at < count && updates[at]->partition == partition)
        return updates[at];
    zd_partition_update *update = partition_update_new(table_update, partition);
    return *ZD_PUSH_AT(table_update->partition_updates, at, update);
}

static void empty_snapshot(zd_table_update *table_update, int32_t day)
{
    zd_partition_update *update = zd_table_update_partition(
        table_update, zd_partition_of(table_update->schema->table, ZD_SNAPSHOT, day, false));
    ZD_EACH (file, update->files)
        ZD_PUSH(update->retired, zd_format("%s", file->file.path));
    update->files.count = 0;
    table_update->commit->differs = true;
}

static void prepare_snapshots(zd_table_update *table_update)
{
    zd_file_shape_free(&table_update->shapes[ZD_SNAPSHOT]);
    table_update->shapes[ZD_SNAPSHOT] =
        zd_file_shape_of(table_update->commit->publisher, table_update->schema, ZD_SNAPSHOT);
}

void zd_table_update_start_snapshot(zd_table_update *table_update, int32_t day)
{
    prepare_snapshots(table_update);
    /* Each day keeps the columns that it was written with, so there is no one layout to compare. */
    if (zd_table_update_listing(table_update)->outputs[ZD_SNAPSHOT].since == 0)
        reset_output(table_update, ZD_SNAPSHOT, 1);
    describe_columns(table_update);
    empty_snapshot(table_update, day);
}

void zd_table_update_set_horizon(zd_table_update *table_update, int64_t horizon,
                                 uint64_t more_expired_changes)
{
    zd_table_listing *listing = zd_table_update_listing(table_update);
    table_update->commit->differs |= horizon > listing->horizon || more_expired_changes > 0;
    listing->expired_changes += (int64_t)more_expired_changes;
    if (horizon <= listing->horizon)
        return;
    listing->horizon = horizon;
    prepare_snapshots(table_update);
    const zd_table *table = table_update->schema->table;
    ZD_EACH (file, listing->outputs[ZD_SNAPSHOT].files) {
        zd_days days = zd_days_of_path(file->path);
        if (days.count == 1 && zd_zone_instant(table->zone, (days.first + 1) * ZD_DAY) < horizon)
            empty_snapshot(table_update, days.first);
    }
}

static void partition_update_free(zd_partition_update *update)
{
    zd_buf_free(&update->folder);
    zd_buf_free(&update->partition_cells);
    zd_stream_free(&update->deletes);
    zd_row_blocks_free(&update->inserts);
    ZD_EACH (file, update->files)
        zd_deleted_rows_free(file->deleted);
    free(update->files.items);
    free(update->delete_files.items);
    zd_names_free(&update->retired);
    zd_names_free(&update->created);
    zd_arena_free(&update->arena);
    free(update);
}

void zd_table_update_free(zd_table_update *table_update)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_file_shape_free(&table_update->shapes[output]);
        free(table_update->lost[output].items);
    }
    ZD_EACH (update, table_update->partition_updates)
        partition_update_free(*update);
    free(table_update->partition_updates.items);

    free(table_update->tasks.items);
    free(table_update);
}
