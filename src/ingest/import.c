/* `import` reads the files of a zipper table into the pipeline. All its rows have one source
 * number, by which the fold tells a later import from an earlier one. */
#include "import_fields.h"
#include "internal.h"

#include "zipperd/json/json.h"

#include <stdlib.h>

enum { rows_per_report = 1024 };

typedef struct {
    zd_ingest *ingest;
    zd_job job;
    zd_mapping *mapping;
    const zd_import_options *options;
    zd_console *console;
    zd_table_files files;
    zd_names warned;
    zd_arena feeds; /* they must outlive their rows in the pipeline */
    uint64_t source, rows;
    zd_progress progress;
    uint64_t bytes_before, bytes_total;
    bool sized;

    /* These members describe the current file. */
    zd_import_file file;
    zd_feed *feed;
    bool is_matched; /* its fields have been compared with the table */
    zd_buf partition_members, row;
} importing;

/* The files of a table mostly have one description, which is then kept once. */
static void start_feed(importing *work, const zd_source_column *fields, size_t field_count)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_import_describe(&text, work->options->bounds, fields, field_count);
    zd_slice description = work->feed ? work->feed->import : (zd_slice){0};
    if (!zd_slice_equal(description, zd_buf_slice(&text)))
        description = (zd_slice){zd_arena_copy(&work->feeds, text.data, text.len), text.len};

    const char *path = work->file.file->path;
    work->feed = zd_arena_alloc(&work->feeds, 1, sizeof *work->feed);
    *work->feed = (zd_feed){.name = strcmp(path, "-") == 0 ? "stdin" : path,
                            .partition = -1,
                            .source = work->source,
                            .reader = work->options->load.table->name,
                            .import = description,
                            .table_count = 1,
                            .tables = &work->mapping};
}

static bool add_entry(importing *work, zd_entry entry, zd_error *err)
{
    entry.feed = work->feed;
    entry.offset = (int64_t)++work->rows;
    entry.notation = zd_notation_with(entry.notation, work->options->load.notation);
    return zd_job_add(&work->job, &entry, err);
}

/* work->row must hold a JSON object. */
static zd_slice add_partition_values(importing *work)
{
    work->row.len--;
    zd_put(&work->row, zd_buf_slice(&work->partition_members));
    zd_put_byte(&work->row, '}');
    return zd_buf_slice(&work->row);
}

static void show_progress(importing *work, uint64_t bytes)
{
    zd_progress_show(
        &work->progress, work->rows,
        work->sized ? (double)(work->bytes_before + bytes) / (double)(work->bytes_total + 1) : -1);
}

/* A text file's fields are known only once the reader has given a row. */
static bool match_first_row(importing *work, zd_slice text, zd_error *err)
{
    zd_buf_set(&work->row, text);
    memset(zd_buf_reserve(&work->row, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    zd_json_parser *parser = zd_json_parser_new(text.len);
    const zd_json *row = zd_json_parse(parser, zd_buf_slice(&work->row), err);
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_texts names = {zd_arena_alloc(&arena, zd_json_count(row) + 1, sizeof(char *)), 0};
    if (row != NULL)
        ZD_JSON_EACH (field, row)
            names.items[names.count++] = zd_arena_copy(&arena, field->key.data, field->key.len);
    zd_json_parser_free(parser);
    work->is_matched = true;
    return row != NULL ? zd_import_match_fields(&work->file, names, &work->partition_members, err)
                       : zd_fail_within(err, "cannot read the first row of %s", work->feed->name);
}

static bool take_record(void *context, const zd_record *record, zd_error *err)
{
    importing *work = context;
    zd_entry entry = {.kind = record->fault ? ZD_ENTRY_UNUSABLE : ZD_ENTRY_CSV_ROW,
                      .line = record->line,
                      .value = record->value,
                      .size = record->size,
                      .fault = record->fault,
                      .notation = record->notation};
    bool is_whole = record->fault == NULL && record->size == record->value.len;
    if (is_whole && !work->is_matched && !match_first_row(work, record->value, err))
        return false;
    if (is_whole && work->partition_members.len > 0) {
        zd_buf_set(&work->row, record->value);
        entry.value = add_partition_values(work);
    }
    return add_entry(work, entry, err);
}

static bool note_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    importing *work = context;
    show_progress(work, bytes);
    return !drained || zd_job_submit(&work->job, err);
}

static bool read_text(importing *work, int fd, zd_error *err)
{
    start_feed(work, NULL, 0);
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_csv_options csv = zd_import_csv_options(&work->file, &arena);
    return zd_read_csv(&(zd_reading){.fd = fd,
                                     .name = work->feed->name,
                                     .record_bytes_max = work->ingest->config->message_bytes_max,
                                     .encoding = work->options->load.encoding,
                                     .console = work->console,
                                     .is_from_warehouse = true,
                                     .context = work,
                                     .take = take_record,
                                     .progress = note_progress},
                       &csv, err);
}

static bool match_typed_fields(importing *work, zd_foreign_fields *fields, zd_error *err)
{
    if (!zd_import_choose_fields(&work->file, fields, err))
        return false;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_texts names = {zd_arena_alloc(&arena, fields->count + 1, sizeof(char *)), 0};
    zd_source_column *wanted = zd_arena_alloc(&arena, fields->count + 1, sizeof *wanted);
    size_t wanted_count = 0;
    ZD_EACH (field, *fields) {
        names.items[names.count++] = field->name;
        if (field->is_wanted)
            wanted[wanted_count++] = (zd_source_column){field->name, field->type};
    }
    start_feed(work, wanted, wanted_count);
    return zd_import_match_fields(&work->file, names, &work->partition_members, err);
}

static bool read_typed_rows(importing *work, zd_foreign_file *file, zd_error *err)
{
    for (uint64_t number = 1; zd_foreign_next_row(file, &work->row, err); number++) {
        if (work->row.len == 0)
            return true;
        if (!add_entry(work,
                       (zd_entry){.kind = ZD_ENTRY_MESSAGE,
                                  .line = number,
                                  .value = add_partition_values(work)},
                       err))
            return false;
        if (work->rows % rows_per_report != 0)
            continue;
        show_progress(work, zd_foreign_bytes_done(file));
        if (work->console->interrupted(work->console))
            return zd_fail(err, "interrupted while reading %s", work->feed->name);
    }
    return false;
}

static bool read_typed(importing *work, int fd, zd_error *err)
{
    zd_foreign_file *file =
        zd_foreign_open(fd, work->file.file->path, work->ingest->config->memory_bytes / 4, err);
    bool ok = file != NULL && match_typed_fields(work, zd_foreign_fields_of(file), err) &&
              read_typed_rows(work, file, err);
    zd_foreign_close(file);
    return ok;
}

static bool read_file(importing *work, zd_table_file *file, zd_error *err)
{
    if (file->fd < 0 && (file->fd = work->console->open(work->console, file->path, err)) < 0)
        return false;
    work->file = (zd_import_file){zd_mapping_schema(work->mapping)->table, work->options, file,
                                  work->console, &work->warned};
    work->is_matched = false;
    work->partition_members.len = 0;
    bool ok = (file->is_text ? read_text : read_typed)(work, file->fd, err);
    work->bytes_before += file->bytes;
    zd_fd_close(&file->fd);
    return ok;
}

/* Reads the files from `first` up to `end`, which the operand stands for. The input log is in every
 * manifest, so a directory has only one entry in it. */
static bool read_operand(importing *work, const char *operand, size_t first, size_t end,
                         zd_error *err)
{
    zd_import_bounds bounds = work->options->bounds;
    ZD_SCOPED(zd_text_free)
    char *options = zd_format("--start %s --end %s%s", bounds.start, bounds.end,
                              bounds.end_inclusive ? " --end-inclusive" : "");
    zd_input input = {ZD_INPUT_IMPORT, work->options->load.table->name, operand,
                      .options = options};
    zd_input_log *log = work->ingest->state->input_log;
    if (!zd_input_log_begin(log, &input, err))
        return false;
    work->job.tally.values.notations = 0;
    zd_tally before = work->job.tally;
    bool ok = true;
    for (size_t i = first; ok && i < end; i++)
        ok = read_file(work, &work->files.items[i], err);
    ok = zd_job_finish(&work->job, err) && ok;
    zd_warn_of_mixed_notations(work->console, operand, work->options->load.notation,
                               work->job.tally.values.notations);
    input.digest = work->job.tally.digest - before.digest;
    return zd_input_log_end(log, &input, work->job.tally.messages > before.messages, ok, err);
}

/* Lists all files first, to find a mistyped name or an ORC file before anything is imported. */
static bool read_operands(importing *work, zd_error *err)
{
    zd_texts operands = work->options->load.files;
    size_t *starts = zd_arena_alloc(&work->feeds, operands.count + 1, sizeof *starts);
    for (size_t i = 0; i < operands.count; i++) {
        if (!zd_table_files_add(&work->files, operands.items[i], work->console, err))
            return false;
        starts[i + 1] = work->files.count;
    }
    work->sized = true;
    ZD_EACH (file, work->files) {
        work->sized &= file->fd < 0;
        work->bytes_total += file->bytes;
    }
    const zd_sources *sources = &work->ingest->state->sources;
    if (!sources->file_source(sources->context, operands.items[0], &work->source, err))
        return false;
    for (size_t i = 0; i < operands.count; i++)
        if (!read_operand(work, operands.items[i], starts[i], starts[i + 1], err))
            return false;
    return true;
}

bool zd_import(zd_ingest *ingest, const zd_import_options *options, zd_console *console,
               uint64_t *source, zd_job_result *out, zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, false, err))
        return false;
    importing work = {.ingest = ingest,
                      .job.pipeline = ingest->pipeline,
                      .mapping = zd_ingest_mapping(ingest, options->load.table),
                      .options = options,
                      .console = console,
                      .progress = zd_progress_start(console, "importing", "rows")};
    bool ok = read_operands(&work, err);
    *source = work.source;
    *out = zd_ingest_end_job(ingest, &work.job);
    zd_table_files_free(&work.files);
    zd_names_free(&work.warned);
    zd_arena_free(&work.feeds);
    zd_buf_free(&work.partition_members);
    zd_buf_free(&work.row);
    return ok;
}
