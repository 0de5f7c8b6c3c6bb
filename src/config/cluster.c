/* Reads the cluster section, and builds the outline: a flat list of the settings that must be the
 * same on every node. */
#include "settings.h"

typedef struct {
    zd_settings *file;
    zd_outline *outline;
} outline_builder;

static void add_entry(outline_builder work, const char *name, const char *value,
                      const config_setting_t *at)
{
    zd_arena *arena = work.file->arena;
    ZD_PUSH(*work.outline, (zd_property){zd_arena_text(arena, name), zd_arena_text(arena, value),
                                         at ? (int)config_setting_source_line(at) : 0});
}

/* A table or a column is represented by its name. */
static const char *short_text(outline_builder work, const config_setting_t *setting)
{
    return zd_literal_text(work.file, config_setting_is_group(setting)
                                          ? config_setting_get_member(setting, "name")
                                          : setting);
}

static void outline_setting(outline_builder work, const char *name,
                            const config_setting_t *setting);

static void outline_part(outline_builder work, const char *whole, const char *part,
                         const config_setting_t *setting)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%s.%s", whole, part);
    outline_setting(work, name, setting);
}

static void outline_list(outline_builder work, const char *name, const config_setting_t *list)
{
    ZD_SCOPED(zd_buf_free) zd_buf items = {0};
    const config_setting_t *item;
    for (unsigned i = 0; (item = config_setting_get_elem(list, i)) != NULL; i++)
        zd_buf_printf(&items, "%s%s", i ? ", " : "", short_text(work, item));
    add_entry(work, name, zd_buf_text(&items), list);
    for (unsigned i = 0; (item = config_setting_get_elem(list, i)) != NULL; i++)
        if (config_setting_is_group(item))
            outline_part(work, name, short_text(work, item), item);
}

static void outline_setting(outline_builder work, const char *name, const config_setting_t *setting)
{
    const config_setting_t *member;
    if (config_setting_is_scalar(setting))
        add_entry(work, name, short_text(work, setting), setting);
    else if (!config_setting_is_group(setting))
        outline_list(work, name, setting);
    else
        for (unsigned i = 0; (member = config_setting_get_elem(setting, i)) != NULL; i++)
            if (strcmp(config_setting_name(member), "name") != 0)
                outline_part(work, name, config_setting_name(member), member);
}

void zd_read_cluster(zd_group top, zd_config *config)
{
    zd_group cluster = zd_group_child(top, "cluster", ZD_NAMES("shards", "replicas"));
    if (cluster.setting == NULL)
        return;
    zd_group_require(cluster, "shards");
    config->cluster.shards = zd_group_int(cluster, "shards", 1, ZD_SHARDS_MAX, 0);
    config->cluster.replicas = zd_group_int(cluster, "replicas", 1, INT16_MAX, 0);
    if (config->backup.dir == NULL)
        zd_settings_fault(top.file, cluster.setting,
                          "a cluster needs backup.dir, on a storage that all nodes can reach: "
                          "that is how a shard gets to its next owner");
}

/* A database has no name of its own, so it is known by its place in the list. */
static void outline_databases(outline_builder work, const config_setting_t *list)
{
    const config_setting_t *database, *member;
    for (unsigned i = 0; (database = config_setting_get_elem(list, i)) != NULL; i++) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("databases.%u", i + 1);
        add_entry(work, name, "a database", database);
        for (unsigned j = 0; (member = config_setting_get_elem(database, j)) != NULL; j++)
            outline_part(work, name, config_setting_name(member), member);
    }
}

void zd_outline_cluster(zd_group top, zd_config *config)
{
    if (config->cluster.shards == 0 || top.file->failed)
        return;
    zd_group cluster = {top.file, .setting = config_setting_get_member(top.setting, "cluster")};
    outline_builder work = {top.file, &config->cluster.outline};
    outline_setting(work, "cluster.shards", zd_group_location(cluster, "shards"));
    add_entry(work, "kafka.group", config->kafka.group, zd_group_location(top, "kafka"));
    add_entry(work, "timezone", zd_zone_name(config->zone), zd_group_location(top, "timezone"));
    add_entry(work, "flush.iceberg", config->flush.iceberg ? "true" : "false",
              zd_group_location(top, "flush"));
    /* The outlines that release 0.1.0 stored lack these, so they count only where they are set. */
    zd_group flush = {top.file, .setting = config_setting_get_member(top.setting, "flush")};
    for (const char *const *name = ZD_NAMES("format", "mode", "folders"); *name != NULL; name++)
        if (zd_group_has(flush, *name))
            outline_part(work, "flush", *name, zd_group_location(flush, *name));
    /* The key is a secret. The catalog has what tells one from another. */
    if (config->mask_key != NULL && config->masked_tables.count > 0)
        add_entry(work, "mask_key", "a secret", zd_group_location(top, "mask_key"));
    if (zd_group_has(top, "tables"))
        outline_setting(work, "tables", zd_group_location(top, "tables"));
    if (zd_group_has(top, "databases"))
        outline_databases(work, zd_group_location(top, "databases"));
}
