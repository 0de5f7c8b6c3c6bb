#include "outline.h"

static const char *const fixed_settings[] = {"cluster.shards", "kafka.group", "flush.iceberg",
                                             NULL};

json_t *zd_outline_to_json(const zd_config *config)
{
    json_t *outline = json_object();
    ZD_EACH (setting, config->cluster.outline)
        json_object_set_new(outline, setting->name, zd_document_text(setting->value));
    return outline;
}

static bool is_fixed(const char *setting)
{
    return zd_name_index(fixed_settings, setting) >= 0;
}

static bool refuse(const zd_config *config, zd_property ours, const json_t *outline, zd_error *err)
{
    const char *theirs = json_string_value(json_object_get(outline, ours.name));
    ZD_SCOPED(zd_text_free)
    char *location = ours.line ? zd_format("%s:%d", config->path, ours.line)
                               : zd_format("%s", config->path),
         *here = ours.value ? zd_format("\"%.300s\"", ours.value) : zd_format("not set"),
         *there = theirs ? zd_format("\"%.300s\"", theirs) : zd_format("not set");
    return zd_fail_usage(err,
                         "%s: %s is %s here, but %s in the cluster of %s. Give all nodes the same "
                         "config; to change the cluster's, %s",
                         location, ours.name, here, there, config->output_dir,
                         is_fixed(ours.name)
                             ? "stop them and run `zipperd reshard`"
                             : "run `zipperd reload`, which says if the change needs a rebuild");
}

static bool has_setting(const json_t *outline, const zd_property *setting)
{
    ZD_SCOPED(zd_document_free) json_t *ours = zd_document_text(setting->value);
    return json_equal(ours, json_object_get(outline, setting->name));
}

bool zd_outline_check_fixed(const json_t *outline, const zd_config *config, zd_error *err)
{
    ZD_EACH (setting, config->cluster.outline)
        if (is_fixed(setting->name) && !has_setting(outline, setting))
            return refuse(config, *setting, outline, err);
    return true;
}

/* The name is NULL if there is no difference. */
static zd_property find_difference(const json_t *outline, const zd_config *config)
{
    ZD_EACH (setting, config->cluster.outline)
        if (!has_setting(outline, setting))
            return *setting;
    ZD_SCOPED(zd_document_free) json_t *ours = zd_outline_to_json(config);
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)outline, name, value)
        if (json_object_get(ours, name) == NULL)
            return (zd_property){.name = name};
    return (zd_property){0};
}

const char *zd_outline_difference(const json_t *outline, const zd_config *config)
{
    return find_difference(outline, config).name;
}

bool zd_outline_check(const json_t *outline, const zd_config *config, zd_error *err)
{
    zd_property difference = find_difference(outline, config);
    return zd_outline_check_fixed(outline, config, err) &&
           (difference.name == NULL || refuse(config, difference, outline, err));
}
