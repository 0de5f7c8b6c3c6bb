/* Turns the rows of an output's files into stored versions, a file on each thread. */
#include "zipperd/engine/recover.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/chain/body.h"
#include "zipperd/views/views.h"

#include <stdlib.h>

static const size_t write_bytes = ZD_MIB;

typedef struct {
    const zd_table_listing *listing;
    const zd_schema *schema; /* its first layout is that of the files */
    int64_t open_from;
    int64_t open_versions;
} table_source;

typedef struct {
    table_source *table;
    zd_output output;
    const zd_data_file *file;
} file_source;

typedef struct {
    const zd_recovery_source *source;
    ZD_LIST(file_source) files;
    uint64_t rows_listed;

    pthread_mutex_t lock; /* guards the rest, and each table's count */
    zd_store_writes *store;
    void *context;
    zd_progress progress;
    uint64_t rows;
} recovery;

typedef struct {
    recovery *whole;
    const file_source *source;
    const zd_field *fields;
    size_t columns, field_count;
    zd_layout layout;
    zd_change change; /* what all rows of the file share */
    zd_writes *writes;
    zd_buf key, body;
    uint64_t rows;
    int64_t open_versions;
} file_reading;

static bool hand_over(file_reading *work, zd_error *err)
{
    recovery *whole = work->whole;
    ZD_LOCK(&whole->lock);
    whole->rows += work->rows;
    work->source->table->open_versions += work->open_versions;
    work->rows = work->open_versions = 0;
    zd_progress_show(&whole->progress, whole->rows,
                     (double)whole->rows / (double)(whole->rows_listed + 1));
    zd_console *console = whole->source->console;
    return (!console->interrupted(console) || zd_fail(err, "interrupted; run this again")) &&
           whole->store(whole->context, work->writes, err);
}

static bool make_key(file_reading *work, const zd_slice *cells)
{
    work->key.len = 0;
    ZD_EACH (column, work->source->table->schema->table->key) {
        size_t slot = 0;
        while (slot < work->columns && work->layout.items[slot].column != *column)
            slot++;
        if (slot == work->columns || !zd_cell_has_value(cells[slot]))
            return false;
        zd_key_put(&work->key, cells[slot], work->fields[slot].type.kind);
    }
    return true;
}

static int64_t instant_of(const file_reading *work, const zd_slice *cells, size_t index)
{
    return zd_cell_instant(cells[index], work->fields[index].type.kind,
                           work->source->table->schema->table->zone, ZD_TIME_MIN);
}

/* Here and below, the fields after the columns are those of zd_output_fields. */
static bool read_version(file_reading *work, const zd_slice *cells, zd_change *out)
{
    size_t start = work->columns, end = start + 1, number = start + 2, deleted = start + 3;
    if (number >= work->field_count || !zd_cell_has_value(cells[start]) ||
        !zd_cell_has_value(cells[number]))
        return false;
    zd_stored_version *version = &out->version;
    out->log_time = instant_of(work, cells, start);
    version->end = zd_cell_has_value(cells[end]) ? instant_of(work, cells, end) : INT64_MAX;
    version->open = version->end >= work->source->table->open_from;
    out->origin.place = (uint64_t)(version->number = (int32_t)zd_cell_long(cells[number]));
    version->deleted = deleted < work->field_count &&
                       work->fields[deleted].type.kind == ZD_BOOLEAN &&
                       zd_cell_has_value(cells[deleted]) && zd_cell_boolean(cells[deleted]);
    work->open_versions += version->open;
    return true;
}

/* Such a row has no start, so it takes its `time`, or else the earliest time that there is. */
static void read_latest(const file_reading *work, const zd_slice *cells, zd_change *out)
{
    int time = work->source->table->schema->table->time;
    out->log_time = ZD_TIME_MIN;
    for (size_t slot = 0; time != ZD_NO_COLUMN && slot < work->columns; slot++)
        if (work->layout.items[slot].column == time && zd_cell_has_value(cells[slot]) &&
            zd_kind_is_time(work->fields[slot].type.kind))
            out->log_time = ZD_MIN(instant_of(work, cells, slot), out->version.covers_until);
    out->version.open = true;
    out->version.number = 1;
}

static bool read_event(file_reading *work, const zd_slice *cells, zd_change *out,
                       zd_slice *position)
{
    size_t op = work->columns, time = op + 1, place = op + 2;
    if (place >= work->field_count || !zd_cell_has_value(cells[op]) ||
        !zd_cell_has_value(cells[time]))
        return false;
    out->log_time = zd_cell_long(cells[time]);
    out->origin.place = ++work->change.origin.place;
    out->version = (zd_stored_version){.kind = ZD_RECOVERED_EVENT, .open = true};
    if (zd_cell_has_value(cells[place]))
        *position = zd_cell_bytes(cells[place]);
    while (out->version.number < ZD_TRUNCATE &&
           !zd_slice_is(zd_cell_bytes(cells[op]), zd_op_names[out->version.number]))
        out->version.number++;
    return out->version.number < ZD_TRUNCATE;
}

static bool take_row(void *context, const zd_slice *cells, zd_error *err)
{
    file_reading *work = context;
    zd_output output = work->source->output;
    zd_change change = work->change;
    zd_slice position = zd_slice_of("");
    if (output == ZD_LATEST)
        read_latest(work, cells, &change);
    if (!make_key(work, cells) || (output == ZD_ZIPPER && !read_version(work, cells, &change)) ||
        (output == ZD_CHANGES && !read_event(work, cells, &change, &position)))
        return zd_fail_damaged_file(work->source->file->path, err);

    const zd_slice *last = &cells[work->columns - 1];
    work->body.len = 0;
    zd_body_put_row(&work->body, &work->layout, position,
                    (zd_slice){cells->data, (size_t)(last->data + last->len - cells->data)});
    change.body = zd_buf_slice(&work->body);
    zd_writes_add_change(work->writes, work->source->table->schema->id, zd_buf_slice(&work->key),
                         &change);
    work->rows++;
    return zd_writes_size(work->writes) < write_bytes || hand_over(work, err);
}

static bool read_file(void *context, size_t index, zd_error *err)
{
    recovery *whole = context;
    const file_source *source = &whole->files.items[index];
    const zd_table_listing *listing = source->table->listing;
    zd_fields fields = listing->outputs[source->output].columns;
    zd_days days = zd_days_of_path(source->file->path);
    /* A commit of release 0.1.0 says only when it was made. */
    int64_t covered =
        listing->definition ? listing->newest_log_time : whole->source->manifest->time;
    file_reading work = {
        whole,
        source,
        fields.items,
        zd_count_table_columns(fields),
        fields.count,
        source->table->schema->layouts.items[0],
        /* The events of each file get origins of their own. */
        {.op = ZD_STORED_VERSION,
         .origin.index = source->output == ZD_CHANGES ? (uint32_t)index + 1 : 0,
         .version = {.covers_until = covered,
                     .first_day = days.first,
                     .days = (uint8_t)days.count,
                     .kind = ZD_RECOVERED}},
        .writes = zd_writes_new(),
    };
    bool ok = work.columns > 0 && work.columns < work.layout.count;
    work.layout.count = work.columns + 1;
    ok = (ok || zd_fail(err, "the manifest lists other columns than the table's definition")) &&
         zd_read_output_rows(whole->source->output, whole->source->config, listing, source->output,
                             source->file, take_row, &work, err) &&
         hand_over(&work, err);
    zd_writes_free(work.writes);
    zd_buf_free(&work.key);
    zd_buf_free(&work.body);
    return ok || zd_fail_within(err, "cannot recover \"%s\"", listing->name);
}

static void list_files(recovery *work, table_source *table, zd_output output)
{
    ZD_EACH (file, table->listing->outputs[output].files) {
        if (file->deletes_from != NULL)
            continue;
        ZD_PUSH(work->files, (file_source){table, output, file});
        work->rows_listed += file->rows;
    }
}

static bool has_zipper(const zd_table_listing *listing)
{
    return listing->outputs[ZD_ZIPPER].layout != 0;
}

static void add_table(recovery *work, table_source *table, zd_writes *writes)
{
    const zd_table *settings = table->schema->table;
    table->open_from = zd_zone_instant(settings->zone, ZD_START_OF_2099);
    if (!settings->open_end_null)
        table->open_from = ZD_MIN(table->open_from, zd_bound_instant(settings, settings->open_end));
    list_files(work, table, has_zipper(table->listing) ? ZD_ZIPPER : ZD_LATEST);
    list_files(work, table, ZD_CHANGES);
    if (!has_zipper(table->listing))
        zd_console_log(work->source->console, ZD_WARNING,
                       "\"%s\" has no zipper output, so its earlier versions can't be recovered",
                       settings->name);
    if (table->listing->horizon != ZD_NO_HORIZON)
        zd_writes_add_table_event(
            writes, table->schema->id,
            &(zd_change){.op = ZD_HORIZON, .log_time = table->listing->horizon}, false);
}

/* With another 'open_end', every open version would be taken for one that a delete has ended. */
static bool check_open_versions(const table_source *table, zd_error *err)
{
    return !has_zipper(table->listing) || table->open_versions >= table->listing->active_chains ||
           zd_fail_usage(err,
                         "the open versions of \"%s\" end earlier than its 'open_end'; recover "
                         "with the config that wrote the files",
                         table->listing->name);
}

typedef struct {
    recovery *whole;
    zd_writes *writes;
} letter_reading;

static bool take_dead_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    const letter_reading *work = context;
    zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_ADD, letter);
    /* The next message may lie at the same address, which the writes would take for the same. */
    return work->whole->store(work->whole->context, work->writes, err);
}

bool zd_recover_history(const zd_recovery_source *source, zd_store_writes *store, void *context,
                        zd_error *err)
{
    recovery work = {source, .lock = PTHREAD_MUTEX_INITIALIZER, .store = store, .context = context,
                     .progress = zd_progress_start(source->console, "recovering", "rows")};
    zd_writes *writes = zd_writes_new();
    table_source *tables = zd_alloc(source->manifest->tables.count, sizeof *tables);
    size_t count = 0;
    ZD_EACH (listing, source->manifest->tables) {
        const zd_table *table = zd_catalog_table(source->catalog, listing->name, &(zd_error){0});
        if (table == NULL)
            continue;
        tables[count] =
            (table_source){listing, .schema = zd_catalog_schema(source->catalog, table)};
        add_table(&work, &tables[count++], writes);
    }
    bool ok = store(context, writes, err) &&
              zd_run_parallel(work.files.count, zd_flush_threads(source->config), read_file, &work,
                              err) &&
              zd_read_dead_letter_files(source->output, source->config, take_dead_letter,
                                        &(letter_reading){&work, writes}, err);
    for (size_t i = 0; i < count; i++)
        ok = ok && check_open_versions(&tables[i], err);
    if (ok)
        zd_console_log(source->console, ZD_INFO, "read %s of %s from %s",
                       zd_count_of(work.rows, "row").text, zd_count_of(count, "table").text,
                       source->config->output_dir);
    free(tables);
    free(work.files.items);
    zd_writes_free(writes);
    return ok;
}
