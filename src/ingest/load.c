/* `load` reads files into the pipeline. */
#include "internal.h"
#include "read_ahead.h"

#include "zipperd/input/input.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

typedef struct {
    const char *path;
    bool is_csv, is_regular;
    uint64_t size;
    int fd; /* kept open if it is not a regular file, which could not be opened again */
} input_file;

typedef struct {
    zd_ingest *ingest;
    zd_job *job;
    zd_mappings tables;
    const zd_load_options *options;
    zd_console *console;
    ZD_LIST(input_file) files;

    zd_feed feed;
    zd_input input;
    zd_read_ahead ahead;
    size_t file; /* the index of the one being read */
    bool reading_csv;
    int64_t offset; /* given to the file's latest record */
    zd_progress progress;
    uint64_t records, bytes_before, bytes_total;
    bool sized;
    int64_t logged;
} loading;

static bool is_csv(const zd_load_options *options, const char *path)
{
    if (options->format != ZD_BY_EXTENSION)
        return options->format == ZD_CSV;
    const char *extension = strrchr(path, '.');
    return options->columns.count > 0 || (extension && (strcasecmp(extension, ".csv") == 0 ||
                                                        strcasecmp(extension, ".tsv") == 0));
}

static const zd_table *first_table(const loading *work)
{
    return zd_mapping_schema(work->tables.items[0])->table;
}

static bool check_csv_fits(const loading *work, const char *path, zd_error *err)
{
    if (work->tables.count > 1 || first_table(work)->is_database)
        return zd_fail_usage(err, "%s does not say which table its rows are of; add --table", path);
    const zd_table *table = first_table(work);
    return table->time != ZD_NO_COLUMN || work->options->dump != NULL ||
           zd_fail_usage(
               err,
               "%s:%d: rows of CSV carry no log time, so \"%s\" needs the setting 'time' to load %s",
               work->ingest->config->path, table->line, table->name, path);
}

/* Opens every file first, to find a mistyped name before anything is loaded. Also sums the
 * sizes. */
static bool check_files(loading *work, zd_error *err)
{
    work->sized = true;
    ZD_EACH (path, work->options->files) {
        input_file *file =
            ZD_PUSH(work->files, (input_file){*path, is_csv(work->options, *path), .fd = -1});
        if (file->is_csv && !check_csv_fits(work, *path, err))
            return false;
        file->fd = work->console->open(work->console, *path, err);
        struct stat info;
        if (file->fd < 0)
            return false;
        if (fstat(file->fd, &info) != 0)
            return zd_fail_errno(err, "cannot read %s", *path);
        if (S_ISDIR(info.st_mode))
            return zd_fail(err, "%s is a folder; name the files in it", *path);

        work->sized &= file->is_regular = S_ISREG(info.st_mode);
        work->bytes_total += file->size = (uint64_t)info.st_size;
        if (file->is_regular)
            zd_fd_close(&file->fd);
    }
    return true;
}

static bool take_record(void *context, const zd_record *record, zd_error *err)
{
    loading *work = context;
    work->records++;
    /* The offset is part of a stored change's key, so messages on one line must not share it. */
    work->offset = ZD_MAX(work->offset + 1, (int64_t)record->line);

    zd_entry entry = {
        .feed = &work->feed,
        .kind = record->fault       ? ZD_ENTRY_UNUSABLE
                : work->reading_csv ? ZD_ENTRY_CSV_ROW
                                    : ZD_ENTRY_MESSAGE,
        .offset = work->offset,
        .line = record->line,
        .value = record->value,
        .is_lasting = record->is_lasting,
        .size = record->size,
        .fault = record->fault,
        .notation = zd_notation_with(record->notation, work->options->notation),
    };
    return zd_job_add(work->job, &entry, err);
}

static bool note_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    loading *work = context;
    zd_progress_show(
        &work->progress, work->records,
        work->sized ? (double)(work->bytes_before + bytes) / (double)(work->bytes_total + 1) : -1);
    return !drained || zd_job_submit(work->job, err);
}

static void exchange_buffer(void *context, zd_buf *buffer)
{
    zd_job_exchange_buffer(((loading *)context)->job, buffer);
}

static bool read_ahead(void *context, zd_buf *part, zd_error *err)
{
    return zd_read_ahead_take(&((loading *)context)->ahead, part, err);
}

static void take_dump_bytes(void *context, zd_slice bytes)
{
    const loading *work = context;
    work->options->dump->take_bytes(work->options->dump->context, work->file, bytes);
}

typedef ZD_LIST(zd_texts) field_names;

static void want_field(field_names *wanted, zd_texts from)
{
    ZD_EACH (earlier, *wanted)
        if (zd_texts_equal(*earlier, from))
            return;
    if (from.count > 1 || from.items[0][0] != '$')
        ZD_PUSH(*wanted, from);
}

bool zd_reads_csv_number(const zd_column *column)
{
    zd_kind kind = column->type.kind;
    return column->path == NULL &&
           (kind == ZD_INT || kind == ZD_LONG || kind == ZD_DOUBLE || kind == ZD_DECIMAL);
}

static bool read_csv(const loading *work, const zd_reading *reading, zd_error *err)
{
    const zd_table *table = first_table(work);
    field_names wanted = {0};
    ZD_EACH (column, table->key)
        want_field(&wanted, table->columns.items[*column].from);
    if (work->options->dump == NULL)
        want_field(&wanted, table->columns.items[table->time].from);
    size_t required = wanted.count;
    ZD_EACH (column, table->columns)
        want_field(&wanted, column->from);

    ZD_LIST(const char *) numbers = {0};
    ZD_EACH (column, table->columns)
        for (size_t i = 0; zd_reads_csv_number(column) && i < column->from.count; i++)
            ZD_PUSH(numbers, column->from.items[i]);

    zd_texts columns = work->options->columns;
    bool ok =
        zd_read_csv(reading,
                    &(zd_csv_options){columns.items, columns.count, wanted.items, wanted.count,
                                      required, .numbers = {numbers.items, numbers.count}},
                    err);
    free(numbers.items);
    free(wanted.items);
    return ok;
}

static bool all_broken(const zd_tally *before, const zd_tally *after)
{
    uint64_t broken = after->rejected[ZD_CAUSE_SYNTAX] - before->rejected[ZD_CAUSE_SYNTAX];
    return broken > 1 && broken == after->messages - before->messages;
}

/* A value with only one possible reading is read that way, whatever the options say. If that
 * reading disagrees with the rest of the file, the ambiguous values may have been misread. */
void zd_warn_of_mixed_notations(zd_console *console, const char *file, zd_notation given,
                                unsigned saw)
{
    bool day_first = saw & ZD_SAW_DAY_FIRST || given.date_order == ZD_DAY_FIRST,
         month_first = saw & ZD_SAW_MONTH_FIRST || given.date_order == ZD_MONTH_FIRST;
    if (day_first && month_first)
        zd_console_log(
            console, ZD_WARNING,
            "%s has dates that can only be %s-first, and others may have been misread; check --date-order, and rebuild the table if it was wrong",
            file, given.date_order == ZD_DAY_FIRST ? "month" : "day");

    bool comma = given.decimal_mark == ZD_DECIMAL_COMMA;
    if (saw & ZD_SAW_AMBIGUOUS_NUMBER &&
        saw & (comma ? ZD_SAW_DECIMAL_POINT : ZD_SAW_DECIMAL_COMMA))
        zd_console_log(
            console, ZD_WARNING,
            "%s has numbers with a decimal %s, but those such as 1.234 or 1,234 were read with a decimal %s; if that is wrong, rebuild the table with --decimal-%s",
            file, comma ? "point" : "comma", comma ? "comma" : "point", comma ? "point" : "comma");
}

static bool load_file(loading *work, input_file *file, zd_error *err)
{
    if (file->fd < 0 && (file->fd = work->console->open(work->console, file->path, err)) < 0)
        return false;
    const zd_dump_options *dump = work->options->dump;
    work->file = (size_t)(file - work->files.items);
    work->reading_csv = file->is_csv;
    work->offset = 0;
    work->feed = (zd_feed){
        .name = strcmp(file->path, "-") == 0 ? "stdin" : file->path,
        .partition = -1,
        .reader = work->options->table ? work->options->table->name : "",
        .dumped_at = dump ? &dump->began_at : NULL,
        .table_count = work->tables.count,
        .tables = work->tables.items,
    };
    work->ahead =
        (zd_read_ahead){work->job->pipeline, work->feed.name, file->fd, .end = (off_t)file->size};
    zd_reading reading = {
        .fd = file->fd,
        .name = work->feed.name,
        .record_bytes_max = work->ingest->config->message_bytes_max,
        .encoding = work->options->encoding,
        .console = work->console,
        .context = work,
        .take = take_record,
        .progress = note_progress,
        .take_bytes = dump ? take_dump_bytes : NULL,
        .exchange_buffer = exchange_buffer,
        .read_ahead = file->is_regular ? read_ahead : NULL,
        .is_dump = dump != NULL,
        .may_have_escapes = dump != NULL && !dump->has_no_escapes,
    };
    const zd_ingest_state *state = work->ingest->state;
    work->job->tally.values.notations = 0;
    zd_tally before = work->job->tally;
    work->input = (zd_input){.kind = ZD_INPUT_LOAD,
                             .table = work->options->table ? work->options->table->name : NULL,
                             .file = file->path};
    if (!zd_input_log_begin(state->input_log, &work->input, err))
        return false;
    bool ok = state->sources.file_source(state->sources.context, work->feed.name,
                                         &work->feed.source, err) &&
              (file->is_csv ? read_csv(work, &reading, err) : zd_read_lines(&reading, err));
    work->bytes_before += file->size;
    zd_read_ahead_stop(&work->ahead);
    zd_fd_close(&file->fd);
    ok = zd_job_finish(work->job, err) && ok;
    if (!file->is_csv && all_broken(&before, &work->job->tally))
        zd_console_log(work->console, ZD_WARNING,
                       "no line of %s is JSON; if it is CSV or TSV, add --format csv",
                       work->feed.name);
    if (file->is_csv)
        zd_warn_of_mixed_notations(work->console, work->feed.name, work->options->notation,
                                   work->job->tally.values.notations);
    work->logged = ZD_MAX(work->logged, work->feed.logged);
    work->input.digest = work->job->tally.digest - before.digest;
    return zd_input_log_end(state->input_log, &work->input,
                            work->job->tally.messages > before.messages, ok, err);
}

/* They are written last, since any file may have rows of those snapshots. */
static bool write_snapshot_ends(zd_job *job, zd_error *err)
{
    if (job->snapshot_ends.count == 0)
        return true;
    zd_writes *writes = zd_writes_new();
    ZD_EACH (end, job->snapshot_ends)
        zd_writes_add_table_event(writes, end->table_id, &end->mark, false);
    bool ok = zd_job_write(job, writes, false, err);
    zd_writes_free(writes);
    return ok;
}

bool zd_load_files(zd_ingest *ingest, zd_job *job, zd_mappings tables,
                   const zd_load_options *options, zd_console *console, zd_error *err)
{
    loading work = {.ingest = ingest,
                    .job = job,
                    .tables = tables,
                    .options = options,
                    .console = console,
                    .progress = options->dump ? zd_progress_start(console, "reading", "rows")
                                              : zd_progress_start(console, "loading", "messages")};
    bool ok = check_files(&work, err);
    ZD_EACH (file, work.files) {
        ok = ok && load_file(&work, file, err);
        zd_fd_close(&file->fd);
    }
    free(work.files.items);
    ok = ok && write_snapshot_ends(job, err);
    free(job->snapshot_ends.items);
    job->snapshot_ends = (zd_table_marks){0};
    ZD_EACH (table, tables)
        ok = ok && ingest->sink.note_load(ingest->sink.context, zd_mapping_schema(*table)->id,
                                          work.logged, err);
    return ok;
}

bool zd_load(zd_ingest *ingest, const zd_load_options *options, zd_console *console,
             zd_job_result *out, zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, false, err))
        return false;

    zd_job job = {.pipeline = ingest->pipeline};
    zd_mappings tables = zd_ingest_mappings(ingest, options->table);
    bool ok = zd_load_files(ingest, &job, tables, options, console, err);
    free(tables.items);
    *out = zd_ingest_end_job(ingest, &job);
    return ok;
}
