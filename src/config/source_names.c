/* Matches the names of source tables, and derives the names of tables and columns from them. */
#include "settings.h"

#include <ctype.h>
#include <fnmatch.h>

static bool matches_qualified(const char *glob, zd_slice qualifier, zd_slice table)
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    zd_put(&name, qualifier);
    if (qualifier.len > 0)
        zd_put_byte(&name, '.');
    zd_put(&name, table);
    return fnmatch(glob, zd_buf_text(&name), 0) == 0;
}

bool zd_glob_matches_source(const char *glob, zd_source_name source)
{
    return matches_qualified(glob, zd_slice_of(""), source.table) ||
           matches_qualified(glob, source.database, source.table) ||
           matches_qualified(glob, source.schema, source.table);
}

/* A flattened row may name only its table. Then only the table part of a glob can be matched. */
static bool matches_known_parts(const char *glob, zd_source_name source)
{
    const char *dot = strrchr(glob, '.');
    bool is_bare = source.database.len + source.schema.len == 0;
    return zd_glob_matches_source(dot != NULL && is_bare ? dot + 1 : glob, source);
}

bool zd_table_takes_source(const zd_table *table, zd_source_name source)
{
    ZD_EACH (glob, table->exclude)
        if (matches_known_parts(*glob, source))
            return false;
    return table->source == NULL || matches_known_parts(table->source, source);
}

char *zd_source_name_text(zd_source_name source)
{
    const zd_slice parts[] = {source.database, source.schema, source.table};
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (size_t i = 0; i < ZD_COUNT(parts); i++)
        if (parts[i].len > 0)
            zd_buf_printf(&text, "%s%.*s", text.len > 0 ? "." : "", ZD_SHOW(parts[i]));
    return zd_format("%s", zd_buf_text(&text));
}

/* Steps over a placeholder, if one comes next, and gives the part that it stands for. */
static bool take_placeholder(zd_scan *pattern, zd_source_name source, zd_slice *part)
{
    if (zd_take_text(pattern, "{database}"))
        *part = source.database;
    else if (zd_take_text(pattern, "{schema}"))
        *part = source.schema.len > 0 ? source.schema : source.database;
    else if (zd_take_text(pattern, "{table}"))
        *part = source.table;
    else
        return false;
    return true;
}

static bool is_name_byte(int byte)
{
    return isalnum(byte) || byte == '_';
}

bool zd_is_name_pattern(const char *text)
{
    zd_slice part;
    for (zd_scan pattern = zd_scan_of(zd_slice_of(text)); !zd_scan_done(&pattern);)
        if (!take_placeholder(&pattern, (zd_source_name){0}, &part) &&
            !is_name_byte(zd_take_byte(&pattern)))
            return false;
    return *text != '\0';
}

bool zd_same_origin(const zd_table *table, zd_source_name a, zd_source_name b)
{
    for (zd_scan pattern = zd_scan_of(zd_slice_of(table->name_pattern)); !zd_scan_done(&pattern);) {
        zd_scan again = pattern;
        zd_slice of_a, of_b;
        if (!take_placeholder(&pattern, a, &of_a) || !take_placeholder(&again, b, &of_b))
            zd_take_byte(&pattern);
        else if (!zd_slice_equal(of_a, of_b))
            return false;
    }
    return true;
}

/* Writes each character that Avro forbids as _x and its code point, as Iceberg does. Different
 * names so stay different. The text is UTF-8. */
static void put_escaped(zd_buf *out, zd_slice text)
{
    for (zd_scan scan = zd_scan_of(text); !zd_scan_done(&scan);) {
        unsigned code = zd_take_byte(&scan);
        if (is_name_byte((int)code)) {
            zd_put_byte(out, (int)code);
            continue;
        }
        int more = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0);
        for (code &= more > 0 ? 0x3fU >> more : 0xff; more > 0; more--)
            code = code << 6 | (zd_take_byte(&scan) & 0x3f);
        zd_buf_printf(out, "_x%X", code);
    }
}

static char *fill_pattern(const char *text, zd_source_name source,
                          void (*put_part)(zd_buf *, zd_slice))
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    zd_slice part;
    for (zd_scan pattern = zd_scan_of(zd_slice_of(text)); !zd_scan_done(&pattern);) {
        if (!take_placeholder(&pattern, source, &part))
            zd_put_byte(&name, zd_take_byte(&pattern));
        else if (part.len > 0)
            put_part(&name, part);
        else
            zd_take_text(&pattern, "_");
    }
    return zd_format("%s", zd_buf_text(&name));
}

char *zd_table_name_for(const zd_table *database, zd_source_name source)
{
    ZD_SCOPED(zd_text_free) char *name = fill_pattern(database->name_pattern, source, put_escaped);
    return zd_format("%s%s", isalpha((unsigned char)*name) ? "" : "t", name);
}

static void put_glob(zd_buf *out, zd_slice glob)
{
    zd_put(out, glob);
}

char *zd_table_name_glob(const zd_table *database)
{
    const char *source = database->source ? database->source : "*", *dot = strchr(source, '.');
    zd_source_name globs = {.database =
                                dot ? (zd_slice){source, (size_t)(dot - source)} : zd_slice_of("*"),
                            .table = zd_slice_of(dot ? dot + 1 : source)};
    return fill_pattern(database->name_pattern, globs, put_glob);
}

char *zd_column_name_for(const char *field, zd_partitioning partitioning)
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    if (*field == '\0' || zd_is_digit(*field))
        zd_put_byte(&name, '_');
    put_escaped(&name, zd_slice_of(field));
    const char *text = zd_buf_text(&name);
    return zd_format("%s%s", text, zd_name_is_reserved(text, partitioning) ? "_" : "");
}
