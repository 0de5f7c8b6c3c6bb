/* Binary files are refused whole. Otherwise each of their lines would become a dead letter. */
#include "text_source.h"

#define MAGIC(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define PARQUET_MAGIC MAGIC("PAR1\x15")
#define AVRO_MAGIC MAGIC("Obj\x01")
#define UNPACK(tool) "; pipe it from `" tool "`, and give - as the file"
#define EXPORT ", which zipperd does not load; export its rows as CSV or JSON Lines"

static const struct {
    zd_slice magic;
    const char *advice;
} kinds[] = {
    {PARQUET_MAGIC, "this is a Parquet file" EXPORT},
    {AVRO_MAGIC, "this is an Avro file" EXPORT},
    {MAGIC("ARROW1\0"), "this is an Arrow file" EXPORT},
    {MAGIC("SQLite format 3\0"), "this is an SQLite database" EXPORT},
    {MAGIC("PGDMP\x01"), "this is an archive of pg_dump" EXPORT},
    {MAGIC("\xfe\x62in"), "this is a MySQL binlog; have Debezium, Canal or Maxwell read it"},
    {MAGIC("\x1f\x8b\x08"), "this is packed with gzip" UNPACK("zcat")},
    {MAGIC("\x28\xb5\x2f\xfd"), "this is packed with zstd" UNPACK("zstdcat")},
    {MAGIC("\xfd\x37zXZ"), "this is packed with xz" UNPACK("xzcat")},
    {MAGIC("PK\x03\x04"),
     "this is a zip archive or a spreadsheet (xlsx or ods); unpack it, or save it as CSV"},
    {MAGIC("\xd0\xcf\x11\xe0"), "this is a spreadsheet (xls); save it as CSV"},
};

/* Text has next to no control characters, and random bytes have one in ten. NUL does not count,
 * since UTF-16 is full of it, and so is a log file that was truncated while in use. Hive separates
 * fields, and the parts of nested ones, with the characters below the tab. */
static bool is_binary(zd_slice start, bool may_be_hive_text)
{
    size_t len = ZD_MIN(start.len, 4 * ZD_KIB), controls = 0;
    for (size_t i = 0; i < len; i++) {
        unsigned char c = (unsigned char)start.data[i];
        controls += (c > 0 && c < '\t' && !may_be_hive_text) || (c > '\r' && c < ' ');
    }
    return controls >= 8 && controls > len / 32 && start.data[0] != '{';
}

const char *zd_binary_file_advice(zd_slice start, const zd_reading *reading)
{
    if (reading->is_from_warehouse && (zd_slice_starts(start, (zd_slice)PARQUET_MAGIC) ||
                                       zd_slice_starts(start, (zd_slice)AVRO_MAGIC)))
        return "Avro and Parquet can't be read from a pipe or from a packed file; save it as a "
               "plain file, and name that";
    for (size_t i = 0; i < ZD_COUNT(kinds); i++)
        if (zd_slice_starts(start, kinds[i].magic))
            return kinds[i].advice;
    /* Text in another encoding, such as UTF-16, may have any byte. */
    if (reading->encoding != NULL || !is_binary(start, reading->is_from_warehouse))
        return NULL;
    if (zd_slice_starts(start, zd_slice_of("ORC")))
        return "this is an ORC file" EXPORT;
    if (zd_slice_starts(start, zd_slice_of("BZh")))
        return "this is packed with bzip2" UNPACK("bzcat");
    return "this is a binary file, not CSV or JSON; if it is text after all, name its --encoding";
}
