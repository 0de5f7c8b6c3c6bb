/* Encodes the values that let a reader skip files: partition values, which come from the paths, and
 * column bounds. */
#include "internal.h"

#include "zipperd/schema/cell.h"

#include <stdlib.h>

/* The deepest path has four folders: year=2024/month=10/day=4/zipper_status=active. */
enum { levels_max = 4 };

typedef struct {
    bool is_int;
    long number;
    zd_slice text;
} level;

bool zd_ice_level_is_int(zd_slice name)
{
    return !zd_slice_is(name, "pt") && !zd_slice_is(name, "zipper_status");
}

/* Takes "NAME=VALUE/" off the path. False at the file's name. */
static bool take_level(const char **path, level *out)
{
    const char *equals = strchr(*path, '='), *slash = equals ? strchr(equals, '/') : NULL;
    if (slash == NULL)
        return false;
    *out = (level){.is_int = zd_ice_level_is_int((zd_slice){*path, (size_t)(equals - *path)})};
    if (out->is_int)
        out->number = strtol(equals + 1, NULL, 10);
    else
        out->text = (zd_slice){equals + 1, (size_t)(slash - equals - 1)};
    *path = slash + 1;
    return true;
}

void zd_ice_put_partition(zd_buf *out, const char *path)
{
    for (level value; take_level(&path, &value);) {
        if (value.is_int)
            zd_cell_put_long(out, value.number);
        else
            zd_cell_put_bytes(out, value.text);
    }
}

/* The spec's "single-value serialization" of an int or a long, as Avro bytes. */
static void put_little_endian(zd_buf *out, int64_t value, size_t len)
{
    uint64_t bits = htole64((uint64_t)value);
    zd_put_sized(out, (zd_slice){(const char *)&bits, len});
}

static int compare_levels(level a, level b)
{
    return a.is_int ? ZD_COMPARE(a.number, b.number) : zd_slice_compare(a.text, b.text);
}

static void put_level(zd_buf *out, level value)
{
    zd_put_byte(out, ZD_CELL_VALUE);
    if (value.is_int)
        put_little_endian(out, value.number, sizeof(int32_t));
    else
        zd_put_sized(out, value.text);
}

void zd_ice_put_summaries(zd_buf *out, zd_ice_entries entries)
{
    level lowest[levels_max], highest[levels_max], value;
    size_t count = 0;
    ZD_EACH (entry, entries) {
        const char *path = (*entry)->path;
        for (size_t i = 0; i < levels_max && take_level(&path, &value); i++) {
            if (i == count || compare_levels(value, lowest[i]) < 0)
                lowest[i] = value;
            if (i == count || compare_levels(value, highest[i]) > 0)
                highest[i] = value;
            count += i == count;
        }
    }
    zd_cell_put_long(out, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        zd_put_byte(out, false);         /* contains_null */
        zd_cell_put_boolean(out, false); /* contains_nan */
        put_level(out, lowest[i]);
        put_level(out, highest[i]);
    }
    if (count > 0)
        zd_put_long(out, 0);
}

/* These functions decode what zd_key_put encoded. */

static void put_key_text(zd_buf *out, zd_scan *key)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (int byte; (byte = zd_take_byte(key)) != 0 || zd_take_byte(key) == 0xff;)
        zd_put_byte(&text, byte);
    zd_put_sized(out, zd_buf_slice(&text));
}

static void put_key_decimal(zd_buf *out, zd_scan *key)
{
    zd_int128 high = (int64_t)(zd_take_u64(key) ^ ZD_SIGN_BIT);
    char bytes[16];
    zd_put_sized(out, zd_unscaled_write(high * ((zd_int128)1 << 64) + zd_take_u64(key), bytes));
}

/* Appends the first value of a key, in the spec's single-value serialization. */
static void put_key_value(zd_buf *out, zd_kind kind, zd_slice key)
{
    zd_scan scan = zd_scan_of(key);
    switch (kind) {
    case ZD_STRING:
    case ZD_BYTES:
    case ZD_DATETIME:
        put_key_text(out, &scan);
        break;
    case ZD_DECIMAL:
        put_key_decimal(out, &scan);
        break;
    case ZD_BOOLEAN:
        zd_put_sized(out, zd_take(&scan, 1));
        break;
    default:
        put_little_endian(out, (int64_t)(zd_take_u64(&scan) ^ ZD_SIGN_BIT),
                          kind == ZD_INT || kind == ZD_DATE ? sizeof(int32_t) : sizeof(int64_t));
    }
}

/* The entries of the two maps from field ids to bounds. */
typedef struct {
    zd_buf lower, upper;
    int64_t count;
} bound_maps;

static void add_bounds(bound_maps *maps, zd_fields columns, zd_column_bounds bounds)
{
    ZD_EACH (column, columns) {
        /* A bound must leave NaN out, and a file's first or last key may be one. */
        if (column->id != bounds.field_id || bounds.lower.len == 0 ||
            column->type.kind == ZD_DOUBLE)
            continue;
        zd_put_long(&maps->lower, column->id);
        put_key_value(&maps->lower, column->type.kind, bounds.lower);
        zd_put_long(&maps->upper, column->id);
        put_key_value(&maps->upper, column->type.kind, bounds.upper);
        maps->count++;
    }
}

/* Equal bounds of the path tell a reader the one data file to which a delete file applies. */
static void add_path_bounds(bound_maps *maps, const zd_ice_table *table, const char *path)
{
    ZD_SCOPED(zd_text_free) char *uri = zd_format("%s%s", table->store, path);
    zd_put_long(&maps->lower, ZD_DELETE_PATH_ID);
    zd_put_sized(&maps->lower, zd_slice_of(uri));
    zd_put(&maps->upper, zd_buf_slice(&maps->lower));
    maps->count++;
}

/* Frees the entries. */
static void put_map(zd_buf *out, zd_buf *entries, int64_t count)
{
    if (count == 0) {
        zd_put_byte(out, ZD_CELL_NULL);
    } else {
        zd_cell_put_long(out, count);
        zd_put(out, zd_buf_slice(entries));
        zd_put_long(out, 0);
    }
    zd_buf_free(entries);
}

void zd_ice_put_bounds(zd_buf *out, const zd_ice_table *table, const zd_output_listing *listing,
                       const zd_data_file *file)
{
    bound_maps maps = {0};
    if (file->deletes_from != NULL)
        add_path_bounds(&maps, table, file->deletes_from);
    else if (file->oldest >= listing->keyed_since)
        add_bounds(&maps, listing->columns,
                   (zd_column_bounds){listing->key_id, file->first_key, file->last_key});
    for (size_t i = 0; i < ZD_COUNT(file->times); i++)
        add_bounds(&maps, listing->columns, file->times[i]);
    put_map(out, &maps.lower, maps.count);
    put_map(out, &maps.upper, maps.count);
}
