/* Reads the flush section, and each table's own. */
#include "settings.h"

#define GLOBAL_SETTINGS "interval_s", "codec", "file_mb", "retain_s", "iceberg"
#define FLUSH_SETTINGS ZD_NAMES("format", "mode", "folders", GLOBAL_SETTINGS)

static zd_table_flush read_choices(zd_group flush, zd_table_flush otherwise)
{
    return (zd_table_flush){
        .format = zd_group_choice(flush, "format", zd_file_format_names, (int)otherwise.format),
        .merge_on_read = zd_group_choice(flush, "mode", ZD_NAMES("copy-on-write", "merge-on-read"),
                                         otherwise.merge_on_read),
        .folders = zd_group_bool(flush, "folders", otherwise.folders),
    };
}

zd_table_flush zd_read_table_flush(zd_group table, zd_group global, bool has_iceberg)
{
    zd_group own = zd_group_child(table, "flush", FLUSH_SETTINGS);
    for (const char *const *name = ZD_NAMES(GLOBAL_SETTINGS); *name != NULL; name++)
        if (zd_group_has(own, *name))
            zd_settings_fault(
                table.file, zd_group_location(own, *name),
                "'%s' is the same for all tables; set it in the top-level flush section", *name);
    zd_table_flush flush =
        read_choices(own, read_choices(global, (zd_table_flush){.folders = true}));
    flush.codec =
        zd_group_choice(global, "codec", zd_codec_names,
                        flush.format == ZD_FORMAT_PARQUET ? ZD_CODEC_ZSTD : ZD_CODEC_SNAPPY);
    /* A reader of the folders would not apply the deletes, and would see replaced rows. */
    flush.folders &= !flush.merge_on_read;
    if (flush.merge_on_read && !has_iceberg)
        zd_settings_fault(table.file,
                          zd_group_location(zd_group_has(own, "mode") ? own : global, "mode"),
                          "a merge-on-read table can be read only through Iceberg; "
                          "remove 'iceberg = false', or use mode = \"copy-on-write\"");
    return flush;
}

zd_group zd_read_flush(zd_group top, zd_config *config)
{
    zd_group flush = zd_group_child(top, "flush", FLUSH_SETTINGS);
    config->flush.interval_s = zd_group_int(flush, "interval_s", 1, INT32_MAX, 60);
    config->flush.file_bytes = (size_t)zd_group_int(flush, "file_mb", 1, 65536, 64) * ZD_MIB;
    config->flush.retain_s = zd_group_int(flush, "retain_s", 0, INT32_MAX, 900);
    config->flush.iceberg = zd_group_bool(flush, "iceberg", true);
    return flush;
}
