/* A table's part of a commit: what its settings ask of the outputs,
 * and the edit of each partition. */
#include "portion.h"

#include "zipperd/thread.h"

#include <stdlib.h>

static void put_values(zd_buf *out, zd_texts values)
{
    zd_put_long(out, (int64_t)values.count);
    ZD_EACH (value, values)
        zd_put_sized(out, zd_slice_of(*value));
}

/* It rises with each release whose fold gives other rows, so that an upgrade folds all keys again.
 */
enum { rules_version = 2 };

/* Covers every setting that can change a row without changing a file's layout. */
static uint64_t rules_digest(const zd_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf rules = {0};
    const int64_t settings[] = {table->time,        table->created,         table->closed_column,
                                table->deletes,     table->truncates_close, table->backdate_first,
                                table->daily_grain, table->open_end_null,   table->open_end};
    zd_put_long(&rules, rules_version);
    for (size_t i = 0; i < ZD_COUNT(settings); i++)
        zd_put_long(&rules, settings[i]);
    put_values(&rules, table->closed_values);
    put_values(&rules, table->deleted_values);
    ZD_EACH (column, table->columns)
        zd_put_long(&rules, 4 * column->merge + 2 * column->json + column->track);
    return zd_hash(zd_buf_slice(&rules), 0) | 1;
}

static zd_file_shape shape_of(const zd_config *config, const zd_schema *schema, zd_output output)
{
    ZD_SCOPED(zd_text_free) char *stored = zd_stored_path(schema->table->name, output, "");
    zd_file_shape shape = {
        .table = schema->table,
        .fields = zd_output_fields(schema, output),
        .avro_schema = zd_output_avro_schema(schema, output, false),
        .store = zd_format("%s/%s", config->output_dir, stored),
    };
    ZD_EACH (column, schema->table->key)
        shape.fields_to_key = ZD_MAX(shape.fields_to_key, (size_t)*column + 1);
    return shape;
}

zd_table_listing *zd_revision_listing(const zd_revision *revision)
{
    return &revision->commit->next.tables.items[revision->table];
}

void zd_revision_retire(zd_revision *revision, zd_output output, const char *path)
{
    zd_manifest *next = &revision->commit->next;
    ZD_SCOPED(zd_text_free)
    char *stored = zd_stored_path(revision->schema->table->name, output, path);
    ZD_PUSH(next->replaced, zd_arena_text(&next->arena, stored));
}

static void start_afresh(zd_revision *revision, zd_output output, uint64_t layout)
{
    zd_output_listing *listing = &zd_revision_listing(revision)->outputs[output];
    ZD_EACH (file, listing->files)
        zd_revision_retire(revision, output, file->path);
    revision->discards_rows |= listing->files.count > 0 && layout != 0;
    listing->files.count = 0;
    listing->layout = layout;
    listing->since = revision->commit->next.number;
}

zd_revision *zd_commit_revise(zd_commit *commit, const zd_schema *schema)
{
    const zd_config *config = commit->publisher->config;
    const zd_table *table = schema->table;
    zd_manifest *next = &commit->next;
    zd_table_listing *listing = zd_manifest_table(next, table->name);
    if (listing == NULL)
        listing = ZD_PUSH(next->tables,
                          (zd_table_listing){.name = zd_arena_text(&next->arena, table->name),
                                             .watermark = ZD_NO_WATERMARK});

    zd_revision *revision = zd_alloc(1, sizeof *revision);
    ZD_PUSH(commit->revisions, revision);
    revision->commit = commit;
    revision->schema = schema;
    revision->table = (size_t)(listing - next->tables.items);
    revision->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

    bool rebuilt = listing->id != schema->id;
    revision->wants_all = rebuilt || listing->rules != rules_digest(table);
    listing->id = schema->id;
    listing->rules = rules_digest(table);
    for (int output = 0; output < ZD_SNAPSHOT; output++) {
        uint64_t layout = 0;
        if (table->outputs[output]) {
            revision->shapes[output] = shape_of(config, schema, output);
            layout =
                zd_hash(zd_slice_of(revision->shapes[output].avro_schema), table->partitioning) | 1;
        }
        if (layout != listing->outputs[output].layout || (rebuilt && layout != 0)) {
            start_afresh(revision, output, layout);
            revision->wants_all = true;
        }
    }
    zd_revision_describe(revision);
    commit->differs |= revision->wants_all;
    return revision;
}

bool zd_revision_wants_all(const zd_revision *revision)
{
    return revision->wants_all;
}

static bool is_lost(const zd_findings *findings, const char *path)
{
    ZD_EACH (finding, *findings)
        if (finding->lost != NULL && strcmp(finding->lost, path) == 0)
            return true;
    return false;
}

void zd_revision_drop_lost(zd_revision *revision, const zd_findings *findings)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_data_files *files = &zd_revision_listing(revision)->outputs[output].files;
        size_t kept = 0;
        ZD_EACH (file, *files) {
            if (!is_lost(findings, file->path)) {
                files->items[kept++] = *file;
                continue;
            }
            ZD_PUSH(revision->lost[output], *file);
            zd_revision_retire(revision, output, file->path);
            revision->wants_all = revision->commit->differs = true;
        }
        files->count = kept;
    }
}

void zd_revision_expect_all(zd_revision *revision)
{
    revision->takes_all = true;
    zd_listing_reset_counts(zd_revision_listing(revision));
}

static zd_edit *edit_new(zd_revision *revision, zd_partition partition)
{
    zd_output output = zd_partition_output(partition);
    zd_edit *edit = zd_alloc(1, sizeof *edit);
    edit->revision = revision;
    edit->shape = &revision->shapes[output];
    edit->partition = partition;
    zd_partition_describe(revision->schema->table, partition, &edit->folder, &edit->last_cells);
    zd_data_files files =
        zd_files_below(&zd_revision_listing(revision)->outputs[output], zd_buf_text(&edit->folder));
    ZD_EACH (file, files)
        ZD_PUSH(edit->files, (zd_edited_file){.file = *file});
    return edit;
}

zd_edit *zd_revision_edit(zd_revision *revision, zd_partition partition)
{
    ZD_LOCK(&revision->lock);
    size_t at = 0;
    for (size_t above = revision->edits.count; at < above;) {
        size_t middle = (at + above) / 2;
        if (revision->edits.items[middle]->partition == partition)
            return revision->edits.items[middle];
        if (revision->edits.items[middle]->partition < partition)
            at = middle + 1;
        else
            above = middle;
    }
    zd_edit *edit = edit_new(revision, partition);
    return *ZD_PUSH_AT(revision->edits, at, edit);
}

void zd_revision_start_snapshot(zd_revision *revision, int32_t day)
{
    zd_commit *commit = revision->commit;
    zd_file_shape *shape = &revision->shapes[ZD_SNAPSHOT];
    *shape = shape_of(commit->publisher->config, revision->schema, ZD_SNAPSHOT);
    /* Each day keeps the columns that it was written with, so there is no one layout to compare. */
    if (zd_revision_listing(revision)->outputs[ZD_SNAPSHOT].since == 0)
        start_afresh(revision, ZD_SNAPSHOT, 1);
    zd_revision_describe(revision);

    zd_edit *edit =
        zd_revision_edit(revision, zd_partition_of(shape->table, ZD_SNAPSHOT, day, false));
    ZD_EACH (file, edit->files)
        ZD_PUSH(edit->retired, zd_format("%s", file->file.path));
    edit->files.count = 0;
    revision->snapshot = edit->partition;
    commit->differs = true;
}

static void edit_free(zd_edit *edit)
{
    zd_buf_free(&edit->folder);
    zd_buf_free(&edit->last_cells);
    zd_stream_free(&edit->departures);
    zd_stream_free(&edit->arrivals);
    free(edit->files.items);
    zd_names_free(&edit->retired);
    zd_names_free(&edit->created);
    zd_arena_free(&edit->arena);
    free(edit);
}

void zd_revision_free(zd_revision *revision)
{
    for (zd_file_shape *shape = revision->shapes; shape < revision->shapes + ZD_OUTPUTS; shape++) {
        free(shape->fields.items);
        free(shape->avro_schema);
        free(shape->store);
        free(revision->lost[shape - revision->shapes].items);
    }
    ZD_EACH (edit, revision->edits)
        edit_free(*edit);
    free(revision->edits.items);
    while (revision->gathered < revision->portions.count)
        zd_portion_free(revision->portions.items[revision->gathered++]);
    free(revision->portions.items);
    free(revision);
}
