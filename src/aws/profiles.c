/* Reads the shared config and credentials files, which are INI files. */
#include "profiles.h"

#include "zipperd/base/file.h"
#include "zipperd/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

const char *zd_aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}

static zd_slice take_until(zd_slice *text, char ending)
{
    const char *end = memchr(text->data, ending, text->len);
    zd_slice taken = {text->data, end ? (size_t)(end - text->data) : text->len};
    *text = zd_slice_from(*text, taken.len + (end != NULL));
    return taken;
}

/* The config file has [profile NAME] where the credentials file has [NAME]. */
static json_t *open_section(json_t *sections, zd_slice title, bool is_config)
{
    zd_slice kind = is_config && !zd_slice_is(title, "default") ? take_until(&title, ' ')
                                                                : zd_slice_of("profile");
    ZD_SCOPED(zd_text_free)
    char *key = zd_format("%.*s %.*s", ZD_SHOW(kind), ZD_SHOW(zd_trim(title)));
    if (json_object_get(sections, key) == NULL)
        json_object_set_new(sections, key, json_object());
    return json_object_get(sections, key);
}

void zd_aws_parse_sections(zd_slice text, bool is_config, json_t *sections)
{
    json_t *section = NULL;
    zd_slice parent = {"", 0}; /* the last setting with no value, if indented lines may follow */
    size_t parent_indent = 0;
    while (text.len > 0) {
        zd_slice whole = take_until(&text, '\n'), line = zd_trim(whole);
        if (line.len == 0 || *line.data == '#' || *line.data == ';')
            continue;
        size_t indent = (size_t)(line.data - whole.data);
        if (indent <= parent_indent || *line.data == '[')
            parent.len = 0;
        if (*line.data == '[') {
            line = zd_slice_from(line, 1);
            section = open_section(sections, zd_trim(take_until(&line, ']')), is_config);
            continue;
        }
        zd_slice name = zd_trim(take_until(&line, '=')), value = zd_trim(line);
        ZD_SCOPED(zd_text_free)
        char *key = zd_format("%.*s%s%.*s", ZD_SHOW(parent), parent.len ? "." : "", ZD_SHOW(name));
        for (char *c = key; *c != '\0'; c++)
            *c = (char)tolower((unsigned char)*c);
        if (value.len > 0) {
            json_object_set_new(section, key, json_stringn(value.data, value.len));
        } else if (parent.len == 0) {
            parent = name;
            parent_indent = indent;
        }
    }
}

static bool read_file(const char *variable, const char *otherwise, bool is_config, json_t *sections,
                      zd_error *err)
{
    const char *named = zd_aws_variable(variable), *home = zd_aws_variable("HOME");
    bool is_at_home = named == NULL || strncmp(named, "~/", 2) == 0;
    if (is_at_home && home == NULL)
        return true;
    ZD_SCOPED(zd_text_free)
    char *path = is_at_home ? zd_format("%s%s", home, (named ? named : otherwise) + 1)
                            : zd_format("%s", named);
    /* A service often has a home folder that it may not enter. */
    if (access(path, F_OK) != 0)
        return true;
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    if (!zd_file_read(path, &text, err)) {
        err->kind = ZD_ERROR_IO;
        return false;
    }
    zd_aws_parse_sections(zd_buf_slice(&text), is_config, sections);
    return true;
}

json_t *zd_aws_read_sections(zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *sections = json_object();
    return read_file("AWS_CONFIG_FILE", "~/.aws/config", true, sections, err) &&
                   read_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", false, sections,
                             err)
               ? json_incref(sections)
               : NULL;
}

const json_t *zd_aws_section(const json_t *sections, const char *kind, const char *name)
{
    ZD_SCOPED(zd_text_free) char *key = zd_format("%s %s", kind, name);
    return json_object_get(sections, key);
}

const char *zd_aws_profile_name(void)
{
    const char *name = zd_aws_variable("AWS_PROFILE");
    if (name == NULL)
        name = zd_aws_variable("AWS_DEFAULT_PROFILE");
    return name ? name : "default";
}

const char *zd_aws_setting(const char *variable, const json_t *profile, const char *name)
{
    const char *value = variable ? zd_aws_variable(variable) : NULL;
    return value ? value : json_string_value(json_object_get(profile, name));
}
