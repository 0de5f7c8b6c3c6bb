/* Reads typed values from libconfig's tree, and expands environment variables in text. */
#include "settings.h"

#include "zipperd/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void zd_settings_fault(zd_settings *file, const config_setting_t *at, const char *format, ...)
{
    if (file->failed)
        return;
    file->failed = true;

    char text[sizeof file->err->text];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    unsigned line = at ? config_setting_source_line(at) : 0;
    zd_fail_usage(file->err, "%s:%u: %s", file->path, ZD_MAX(line, 1), text);
}

static const config_setting_t *member_of(const config_setting_t *group, const char *name)
{
    return group ? config_setting_get_member(group, name) : NULL;
}

static const config_setting_t *member(zd_group group, const char *name)
{
    const config_setting_t *own = member_of(group.setting, name);
    return own ? own : member_of(group.inherited, name);
}

const config_setting_t *zd_group_location(zd_group group, const char *name)
{
    return zd_group_has(group, name) ? member(group, name) : group.setting;
}

bool zd_group_has(zd_group group, const char *name)
{
    return member(group, name) != NULL;
}

void zd_group_require(zd_group group, const char *name)
{
    if (!zd_group_has(group, name))
        zd_settings_fault(group.file, group.setting, "'%s' is required here", name);
}

static const char *name_of(const config_setting_t *setting)
{
    return setting->name ? setting->name : name_of(setting->parent);
}

/* If no valid name is close, the setting is probably not a typo, so list all valid names. */
static void refuse_unknown(zd_settings *file, const config_setting_t *setting,
                           const char *const *members)
{
    zd_nearest nearest = {.wanted = setting->name};
    ZD_SCOPED(zd_buf_free) zd_buf all = {0};
    for (size_t i = 0; members[i]; i++) {
        zd_nearest_offer(&nearest, members[i]);
        zd_buf_printf(&all, "%s%s", i == 0 ? "" : members[i + 1] ? ", " : " and ", members[i]);
    }
    if (zd_nearest_is_close(&nearest))
        zd_settings_fault(file, setting, "unknown setting '%s'; did you mean '%s'?", setting->name,
                          nearest.name);
    else
        zd_settings_fault(file, setting, "unknown setting '%s'; choose from %s", setting->name,
                          zd_buf_text(&all));
}

zd_group zd_group_open(zd_settings *file, const config_setting_t *setting,
                       const char *const *members)
{
    if (setting != NULL && !config_setting_is_group(setting)) {
        zd_settings_fault(file, setting, "'%s' takes settings in { }", name_of(setting));
        setting = NULL;
    }
    for (int i = 0; setting != NULL && i < config_setting_length(setting); i++) {
        const config_setting_t *child = config_setting_get_elem(setting, (unsigned)i);
        if (zd_name_index(members, child->name) < 0)
            refuse_unknown(file, child, members);
    }
    return (zd_group){file, .setting = setting};
}

zd_group zd_group_child(zd_group parent, const char *name, const char *const *members)
{
    zd_group child = zd_group_open(parent.file, member(parent, name), members);
    child.inherited = member_of(parent.inherited, name);
    return child;
}

/* Replaces each ${NAME}; $${ is a plain ${. Faults never quote the text: it may hold a secret. */
static const char *expanded_text(zd_settings *file, const config_setting_t *setting)
{
    const char *text = config_setting_get_string(setting);
    if (text == NULL) {
        zd_settings_fault(file, setting, "'%s' takes text in double quotes", name_of(setting));
        return "";
    }
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    for (const char *start; (start = strstr(text, "${")) != NULL;) {
        if (start > text && start[-1] == '$') {
            zd_buf_printf(&out, "%.*s{", (int)(start - text), text);
            text = start + 2;
            continue;
        }
        const char *end = strchr(start, '}');
        if (end == NULL) {
            zd_settings_fault(file, setting, "a ${ in '%s' has no closing }", name_of(setting));
            break;
        }
        ZD_SCOPED(zd_text_free) char *name = zd_format("%.*s", (int)(end - start - 2), start + 2);
        const char *value = getenv(name);
        if (value == NULL)
            zd_settings_fault(file, setting, "the environment variable %s is not set", name);
        zd_buf_printf(&out, "%.*s%s", (int)(start - text), text, value ? value : "");
        text = end + 1;
    }
    zd_put(&out, zd_slice_of(text));
    return zd_arena_text(file->arena, zd_buf_text(&out));
}

const char *zd_group_text(zd_group group, const char *name, const char *otherwise)
{
    return zd_group_has(group, name) ? expanded_text(group.file, member(group, name)) : otherwise;
}

static bool is_integer(const config_setting_t *setting)
{
    return setting->type == CONFIG_TYPE_INT || setting->type == CONFIG_TYPE_INT64;
}

int zd_group_int(zd_group group, const char *name, int min, int max, int otherwise)
{
    const config_setting_t *setting = member(group, name);
    if (setting == NULL)
        return otherwise;
    long long value = config_setting_get_int64(setting);
    if (is_integer(setting) && value >= min && value <= max)
        return (int)value;
    zd_settings_fault(group.file, setting,
                      "'%s' takes a whole number from %d to %d, without quotes", name, min, max);
    return otherwise;
}

bool zd_group_bool(zd_group group, const char *name, bool otherwise)
{
    const config_setting_t *setting = member(group, name);
    if (setting == NULL)
        return otherwise;
    if (setting->type != CONFIG_TYPE_BOOL)
        zd_settings_fault(group.file, setting, "'%s' takes true or false, without quotes", name);
    return config_setting_get_bool(setting);
}

int zd_group_choice(zd_group group, const char *name, const char *const *choices, int otherwise)
{
    const char *text = zd_group_text(group, name, NULL);
    int index = text ? zd_name_index(choices, text) : otherwise;
    if (index >= 0)
        return index;

    ZD_SCOPED(zd_buf_free) zd_buf all = {0};
    for (size_t i = 0; choices[i]; i++)
        zd_buf_printf(&all, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    zd_settings_fault(group.file, member(group, name), "'%s' can't be \"%s\"; it takes %s", name,
                      text, zd_buf_text(&all));
    return otherwise;
}

const zd_zone *zd_group_zone(zd_group group, const char *name, const zd_zone *otherwise)
{
    const char *text = zd_group_text(group, name, NULL);
    const zd_zone *zone = text ? zd_zone_find(text) : otherwise;
    if (zone == NULL)
        zd_settings_fault(group.file, member(group, name),
                          "unknown %s \"%s\"; use a tzdata name such as \"Asia/Shanghai\", "
                          "or an offset such as \"+08:00\"",
                          name, text);
    return zone ? zone : otherwise;
}

size_t zd_group_length(zd_group group, const char *name)
{
    const config_setting_t *list = member(group, name);
    if (list == NULL)
        return 0;
    if (config_setting_is_list(list) || config_setting_is_array(list))
        return (size_t)config_setting_length(list);
    zd_settings_fault(group.file, list,
                      "'%s' takes a list: [ ] around values, or ( ) around groups", name);
    return 0;
}

const config_setting_t *zd_group_element(zd_group group, const char *name, size_t index)
{
    return config_setting_get_elem(member(group, name), (unsigned)index);
}

const char *zd_literal_text(zd_settings *file, const config_setting_t *setting)
{
    char text[32];
    if (is_integer(setting))
        (void)snprintf(text, sizeof text, "%lld", config_setting_get_int64(setting));
    else if (setting->type == CONFIG_TYPE_FLOAT)
        (void)snprintf(text, sizeof text, "%.15g", config_setting_get_float(setting));
    else if (setting->type == CONFIG_TYPE_BOOL)
        (void)snprintf(text, sizeof text, "%d", config_setting_get_bool(setting));
    else
        return expanded_text(file, setting);
    return zd_arena_text(file->arena, text);
}

static zd_texts read_list(zd_group group, const char *name,
                          const char *(*read)(zd_settings *, const config_setting_t *))
{
    zd_texts texts = {.count = zd_group_length(group, name)};
    texts.items = zd_arena_alloc(group.file->arena, texts.count, sizeof *texts.items);
    for (size_t i = 0; i < texts.count; i++)
        texts.items[i] = read(group.file, zd_group_element(group, name, i));
    return texts;
}

zd_texts zd_group_texts(zd_group group, const char *name)
{
    return read_list(group, name, expanded_text);
}

zd_texts zd_group_text_or_texts(zd_group group, const char *name, const char *otherwise)
{
    const config_setting_t *setting = member(group, name);
    if (setting == NULL || config_setting_is_scalar(setting))
        otherwise = zd_group_text(group, name, otherwise);
    else if (zd_group_length(group, name) > 0)
        return zd_group_texts(group, name);
    else
        zd_settings_fault(group.file, setting, "'%s' can't be an empty list", name);
    zd_texts one = {zd_arena_alloc(group.file->arena, 1, sizeof *one.items), 1};
    one.items[0] = otherwise;
    return one;
}

zd_texts zd_group_literals(zd_group group, const char *name)
{
    return read_list(group, name, zd_literal_text);
}
