/* The report is built as JSON, and the text is printed from that, so both say the same. */
#include "compare_report.h"

#include "zipperd/base/clock.h"
#include "zipperd/schema/cell.h"

static const struct {
    zd_verdict verdict;
    const char *label, *meaning;
} lines[] = {
    {ZD_KEY_EQUAL, "equal", "the same in the dump and in the table"},
    {ZD_KEY_MISSING, "missing", "in the dump, but not in the table"},
    {ZD_KEY_EXTRA, "extra", "in the table, but not in the dump"},
    {ZD_KEY_DIFFERING, "differing", "in both, with other values"},
    {ZD_KEY_DUPLICATE, "duplicate", "in the dump more than once, with other values"},
    {ZD_KEY_CHANGED_LATER, "changed later", "passed over, since the dump may show either state"},
    {ZD_KEY_KEPT, "kept", "not in the dump, but the table has deletes = \"ignore\""},
};

static json_t *time_to_json(const zd_table *table, int64_t instant)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0}, text = {0};
    zd_cell_put_long(&cell, instant);
    zd_cell_print(&text, zd_buf_slice(&cell), (zd_type){.kind = ZD_TIMESTAMP}, table->zone);
    return json_string(zd_buf_text(&text));
}

static json_t *list_files(const zd_dump_summary *dump)
{
    json_t *files = json_array();
    ZD_EACH (file, dump->files)
        json_array_append_new(files,
                              json_pack("{so sI sI ss}", "name", zd_document_text(file->name),
                                        "bytes", (json_int_t)file->bytes, "rows",
                                        (json_int_t)file->rows, "sha256", file->sha256));
    return files;
}

static json_t *list_columns_left_out(const zd_compare_result *result)
{
    json_t *names = json_array();
    ZD_EACH (column, result->corrections.schema->table->columns)
        if (json_object_size(result->compared_columns) > 0 &&
            (zd_column_describes_log(column) ||
             json_object_get(result->compared_columns, column->name) == NULL))
            json_array_append_new(names, json_string(column->name));
    return names;
}

static json_t *make_report(const zd_compare_result *result)
{
    const zd_table *table = result->corrections.schema->table;
    const zd_dump_summary *dump = &result->dump;
    json_t *examples = json_object(),
           *report = json_pack(
               "{ss so so so sI sI sI so}", "table", table->name, "at",
               time_to_json(table, result->corrections.at), "watermark",
               result->watermark == ZD_NO_WATERMARK ? json_null()
                                                    : time_to_json(table, result->watermark),
               "files", list_files(dump), "rows", (json_int_t)dump->rows, "repeated_rows",
               (json_int_t)(dump->rows - result->dump_keys), "unreadable_rows",
               (json_int_t)dump->unreadable, "columns_not_compared", list_columns_left_out(result));
    for (size_t i = 0; i < ZD_COUNT(lines); i++)
        json_object_set_new(report, zd_verdict_names[lines[i].verdict],
                            json_integer((json_int_t)result->keys[lines[i].verdict]));
    for (int kind = 0; kind < ZD_DIFFERENCES; kind++)
        json_object_set(examples, zd_verdict_names[kind], result->examples[kind]);
    json_object_set_new(report, "examples", examples);
    return report;
}

static zd_count_text count_in(const json_t *object, const char *name, const char *thing)
{
    return zd_count_of(zd_member_unsigned(object, name), thing);
}

static void print_heading(zd_buf *out, const json_t *report)
{
    const char *watermark = zd_member_text(report, "watermark");
    zd_buf_printf(out, "Table       %s\nAt          %s\nWatermark   %s\n",
                  zd_member_text(report, "table"), zd_member_text(report, "at"),
                  *watermark ? watermark : "none");
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(report, "files"), index, item)
        zd_buf_printf(out, "File        %s: %s, %s, SHA-256 %s\n", zd_member_text(item, "name"),
                      count_in(item, "rows", "row").text, count_in(item, "bytes", "byte").text,
                      zd_member_text(item, "sha256"));
    if (zd_member_long(report, "repeated_rows") > 0)
        zd_buf_printf(out, "Repeated    %s\n", count_in(report, "repeated_rows", "row").text);
    if (zd_member_long(report, "unreadable_rows") > 0)
        zd_buf_printf(out, "Unreadable  %s\n", count_in(report, "unreadable_rows", "row").text);
    const json_t *left_out = json_object_get(report, "columns_not_compared");
    json_array_foreach (left_out, index, item)
        zd_buf_printf(out, "%s%s%s", index ? ", " : "Columns     all but ", json_string_value(item),
                      index + 1 == json_array_size(left_out) ? "\n" : "");
}

/* The values are printed as JSON, which also keeps control characters from reaching a terminal. */
static void print_example(zd_buf *out, const json_t *example)
{
    const char *name, *separator = "  ";
    const json_t *value;
    json_object_foreach (json_object_get(example, "key"), name, value) {
        zd_buf_printf(out, "%s%s = ", separator, name);
        zd_document_print(out, value, 0);
        separator = ", ";
    }
    separator = ": ";
    json_object_foreach (json_object_get(example, "columns"), name, value) {
        zd_buf_printf(out, "%s%s is ", separator, name);
        zd_document_print(out, json_object_get(value, "table"), 0);
        zd_buf_printf(out, " in the table and ");
        zd_document_print(out, json_object_get(value, "dump"), 0);
        zd_buf_printf(out, " in the dump");
        separator = "; ";
    }
    zd_put_byte(out, '\n');
}

static void print_text(zd_buf *out, const json_t *report, const zd_compare_result *result)
{
    print_heading(out, report);
    zd_put_byte(out, '\n');
    for (size_t i = 0; i < ZD_COUNT(lines); i++) {
        zd_verdict verdict = lines[i].verdict;
        if (result->keys[verdict] > 0 || (verdict != ZD_KEY_DUPLICATE && verdict != ZD_KEY_KEPT))
            zd_buf_printf(out, "%11s %-14s %s\n", zd_count(result->keys[verdict]).text,
                          lines[i].label, lines[i].meaning);
    }
    for (int kind = 0; kind < ZD_DIFFERENCES; kind++) {
        size_t shown = json_array_size(result->examples[kind]);
        if (shown > 0)
            zd_buf_printf(out, "\nThe %s%s keys:\n", shown < result->keys[kind] ? "first " : "",
                          zd_verdict_names[kind]);
        for (size_t i = 0; i < shown; i++)
            print_example(out, json_array_get(result->examples[kind], i));
    }
}

bool zd_print_comparison(const zd_compare_result *result, bool as_json, zd_console *console,
                         zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *report = make_report(result);
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    if (as_json) {
        zd_document_print(&out, report, JSON_INDENT(2));
        zd_put_byte(&out, '\n');
    } else {
        print_text(&out, report, result);
    }
    return console->write(console, zd_buf_slice(&out), err);
}
