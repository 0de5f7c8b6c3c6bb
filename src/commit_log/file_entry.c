/* Prints and parses a manifest's entry for one file. */
#include "file_entry.h"

#include "zipperd/base/text.h"
#include "zipperd/commit_log/layout.h"

#include <inttypes.h>

static void print_range(zd_buf *out, zd_slice lower, zd_slice upper)
{
    zd_put_byte(out, '"');
    zd_put_hex(out, lower);
    zd_put(out, zd_slice_of("\",\""));
    zd_put_hex(out, upper);
    zd_put_byte(out, '"');
}

static void print_bounds(zd_buf *out, const zd_data_file *file)
{
    size_t count = 0;
    for (const zd_column_bounds *time = file->times; time < file->times + ZD_COUNT(file->times);
         time++) {
        if (time->field_id == 0)
            continue;
        zd_buf_printf(out, "%s[%d,", count++ == 0 ? ",\"bounds\":[" : ",", time->field_id);
        print_range(out, time->lower, time->upper);
        zd_put_byte(out, ']');
    }
    if (count > 0)
        zd_put_byte(out, ']');
}

void zd_file_entry_print(zd_buf *out, zd_data_file *file, zd_arena *arena)
{
    if (file->printed.len > 0) {
        zd_put(out, file->printed);
        return;
    }
    size_t start = out->len;
    /* Our paths have nothing to escape. */
    zd_buf_printf(out,
                  "{\"path\":\"%s\",\"rows\":%" PRIu64 ",\"bytes\":%" PRIu64
                  ",\"xxh3\":\"%016" PRIx64 "\",\"codec\":\"%s\",\"widest_row\":%" PRIu64
                  ",\"keys\":[",
                  file->path, file->rows, file->bytes, file->checksum, zd_codec_names[file->codec],
                  file->widest_row);
    print_range(out, file->first_key, file->last_key);
    zd_buf_printf(out, "],\"commits\":[%" PRIu64 ",%" PRIu64 "]", file->oldest, file->newest);
    print_bounds(out, file);
    if (file->deletes_from != NULL)
        zd_buf_printf(out, ",\"deletes_from\":\"%s\"", file->deletes_from);
    if (file->missing_columns > 0)
        zd_buf_printf(out, ",\"missing_columns\":%zu", file->missing_columns);
    zd_put_byte(out, '}');
    file->printed =
        (zd_slice){zd_arena_copy(arena, out->data + start, out->len - start), out->len - start};
}

static bool read_hex(zd_arena *arena, const char *hex, zd_slice *out)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    bool ok = zd_put_from_hex(&bytes, zd_slice_of(hex));
    *out = (zd_slice){zd_arena_copy(arena, bytes.data, bytes.len), bytes.len};
    return ok;
}

static bool read_bounds(zd_arena *arena, const json_t *list, zd_data_file *file)
{
    for (size_t i = 0; i < ZD_MIN(json_array_size(list), ZD_COUNT(file->times)); i++) {
        zd_column_bounds *time = &file->times[i];
        const char *lower, *upper;
        if (json_unpack(json_array_get(list, i), "[iss]", &time->field_id, &lower, &upper) != 0 ||
            !read_hex(arena, lower, &time->lower) || !read_hex(arena, upper, &time->upper))
            return false;
    }
    return true;
}

bool zd_file_entry_read(zd_arena *arena, json_t *json, zd_data_file *file)
{
    const char *path, *codec, *first, *last, *deletes_from = NULL;
    json_int_t rows, bytes, widest_row, oldest, newest;
    json_t *checksum;
    if (json_unpack(json, "{ss sI sI so ss sI s[ss] s[II] s?s}", "path", &path, "rows", &rows,
                    "bytes", &bytes, "xxh3", &checksum, "codec", &codec, "widest_row", &widest_row,
                    "keys", &first, &last, "commits", &oldest, &newest, "deletes_from",
                    &deletes_from) != 0 ||
        zd_name_index(zd_codec_names, codec) < 0 || !zd_is_our_path(path) ||
        (deletes_from != NULL && !zd_is_our_path(deletes_from)))
        return false;
    *file =
        (zd_data_file){.path = zd_arena_text(arena, path),
                       .rows = (uint64_t)rows,
                       .bytes = (uint64_t)bytes,
                       .checksum = zd_document_unhex(checksum),
                       .widest_row = (uint64_t)widest_row,
                       .codec = (zd_codec)zd_name_index(zd_codec_names, codec),
                       .oldest = (uint64_t)oldest,
                       .newest = (uint64_t)newest,
                       .missing_columns = (size_t)zd_member_long(json, "missing_columns"),
                       .deletes_from = deletes_from ? zd_arena_text(arena, deletes_from) : NULL};
    if (!read_hex(arena, first, &file->first_key) || !read_hex(arena, last, &file->last_key) ||
        !read_bounds(arena, json_object_get(json, "bounds"), file))
        return false;
    /* The text is cached now, because the entry can't be changed once threads share it. */
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_file_entry_print(&text, file, arena);
    return true;
}
