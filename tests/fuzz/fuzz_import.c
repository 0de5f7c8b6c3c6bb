/* One file, read as `import` reads it: as Avro or Parquet, or else as text that may be packed. Its
 * rows are decoded as imported ones. */
#include "fuzzing.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"
#include "zipperd/decode/decode.h"
#include "zipperd/decode/imported_row.h"
#include "zipperd/format/foreign_file.h"
#include "zipperd/input/input.h"
#include "zipperd/json/json.h"

/* A few bytes can stand for any number of rows. */
enum { rows_max = 200, record_bytes_max = 4096, memory_bytes = 1 << 20 };

typedef struct {
    zd_buf description, row;
    zd_json_parser *parser;
    zd_decoder *decoder;
    zd_mapping *mapping;
    size_t rows;
} importer;

static void check_change(void *context, const zd_schema *schema, zd_slice key,
                         const zd_change *change)
{
    (void)context, (void)schema;
    assert(key.len > 0 && change->op == ZD_STORED_VERSION);
    assert(change->log_time >= ZD_TIME_MIN && change->log_time <= ZD_TIME_MAX);
    assert(change->version.open || change->version.end >= change->log_time);
}

static void check_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                            const char *reason)
{
    (void)context, (void)schema, (void)row, (void)cause;
    check_message(reason);
}

static void ignore_skip(void *context, zd_skip kind)
{
    (void)context, (void)kind;
}

static void decode_row(importer *work, bool is_text)
{
    memset(zd_buf_reserve(&work->row, ZD_MESSAGE_PADDING), 0, ZD_MESSAGE_PADDING);
    zd_slice row = zd_buf_slice(&work->row);
    zd_error err;
    assert(!zd_json_is_utf8(row) || zd_json_parse(work->parser, row, &err) != NULL ||
           zd_json_passed_limit(work->parser));
    zd_message message = {.value = row,
                          .csv_row = is_text,
                          .only_row = ZD_ANY_ROW,
                          .import = zd_buf_slice(&work->description)};
    zd_decode_sink sink = {work, check_change, check_rejection, ignore_skip, NULL};
    bool decoded = zd_decode(work->decoder, &message, &work->mapping, 1, &sink, &err);
    assert(decoded);
}

static bool read_typed(importer *work, int fd, zd_error *err)
{
    zd_foreign_file *file = zd_foreign_open(fd, "input", memory_bytes, err);
    if (file == NULL)
        return false;
    ZD_EACH (field, *zd_foreign_fields_of(file))
        field->is_wanted = field->is_readable;
    bool ok;
    while ((ok = zd_foreign_next_row(file, &work->row, err)) && work->row.len > 0 &&
           ++work->rows < rows_max)
        decode_row(work, false);
    zd_foreign_close(file);
    return ok;
}

static bool take_record(void *context, const zd_record *record, zd_error *err)
{
    importer *work = context;
    assert(record->value.len <= record_bytes_max);
    zd_buf_set(&work->row, record->value);
    if (record->fault == NULL && record->size == record->value.len)
        decode_row(work, true);
    return ++work->rows < rows_max || zd_fail(err, "that is enough rows");
}

static bool ignore_progress(void *context, uint64_t bytes, bool drained, zd_error *err)
{
    (void)context, (void)bytes, (void)drained, (void)err;
    return true;
}

static bool read_text(importer *work, int fd, zd_error *err)
{
    static const char *fields[] = {"id", "v", "s", "e"};
    static const zd_texts wanted[] = {{fields, 1}, {fields + 2, 1}};
    return zd_read_csv(&(zd_reading){.fd = fd,
                                     .name = "input.deflate",
                                     .record_bytes_max = record_bytes_max,
                                     .console = quiet_console(),
                                     .is_from_warehouse = true,
                                     .context = work,
                                     .take = take_record,
                                     .progress = ignore_progress},
                       &(zd_csv_options){.wanted = wanted,
                                         .wanted_count = ZD_COUNT(wanted),
                                         .required_count = ZD_COUNT(wanted),
                                         .hive_columns = {fields, ZD_COUNT(fields)}},
                       err);
}

void fuzz(zd_slice input)
{
    static const zd_config *config;
    if (config == NULL)
        config = config_of(
            "timezone = \"America/New_York\"; tables = ({ name = \"t\"; key = [\"id\"]; columns = ("
            "{ name = \"id\"; type = \"long\"; }, { name = \"v\"; type = \"string\"; },"
            "{ name = \"seen\"; type = \"datetime\"; }); });");
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_schema schema = schema_of(config->tables.items, &arena);
    importer work = {.parser = zd_json_parser_new(memory_bytes),
                     .decoder = zd_decoder_new(config),
                     .mapping = zd_mapping_new(&schema, NULL)};
    zd_import_describe(&work.description, (zd_import_bounds){"s", "e", input.len % 2}, NULL, 0);

    ZD_SCOPED(zd_fd_close) int fd = file_of(input);
    zd_error err;
    if (!(zd_is_foreign_file(input) ? read_typed : read_text)(&work, fd, &err))
        check_message(err.text);
    zd_mapping_free(work.mapping);
    zd_decoder_free(work.decoder);
    zd_json_parser_free(work.parser);
    zd_buf_free(&work.row);
    zd_buf_free(&work.description);
}
