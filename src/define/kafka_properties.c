/* Reads a file of properties, and writes them as a setting. */
#include "kafka_properties.h"

#include "quoting.h"

#include "zipperd/base/text.h"

#include <ctype.h>

static bool is_property_name(zd_slice name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!islower((unsigned char)name.data[i]) && !zd_is_digit(name.data[i]) &&
            name.data[i] != '.' && name.data[i] != '_')
            return false;
    return name.len > 0;
}

bool zd_read_kafka_properties(const char *path, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf file = {0};
    if (!zd_file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &file, err))
        return false;
    zd_slice rest = zd_buf_slice(&file);
    for (int number = 1; rest.len > 0; number++) {
        const char *end = memchr(rest.data, '\n', rest.len);
        size_t len = end ? (size_t)(end - rest.data) + 1 : rest.len;
        zd_slice line = zd_trim((zd_slice){rest.data, len});
        rest = zd_slice_from(rest, len);
        if (line.len == 0 || line.data[0] == '#')
            continue;
        const char *equals = memchr(line.data, '=', line.len);
        size_t name_len = equals ? (size_t)(equals - line.data) : 0;
        zd_slice name = zd_trim((zd_slice){line.data, name_len});
        if (!is_property_name(name) || memchr(line.data, '\0', line.len) != NULL)
            return zd_fail_usage(err, "%s:%d: the line is not of the form name=value", path,
                                 number);
        zd_slice value = zd_trim(zd_slice_from(line, name_len + 1));
        ZD_PUSH(*out, zd_format("%.*s=%.*s", ZD_SHOW(name), ZD_SHOW(value)));
    }
    return true;
}

static bool is_secret(zd_slice name)
{
    static const char *const marks[] = {"password", "passphrase", "secret", "key.pem",
                                        "oauthbearer.config"};
    for (size_t i = 0; i < ZD_COUNT(marks); i++)
        if (memmem(name.data, name.len, marks[i], strlen(marks[i])) != NULL)
            return true;
    return false;
}

void zd_put_kafka_properties(zd_buf *out, const zd_names *properties, bool with_secrets)
{
    if (properties->count == 0)
        return;
    zd_buf_printf(out, " properties = [");
    ZD_EACH (property, *properties) {
        zd_slice name = {*property, strcspn(*property, "=")};
        const char *comma = property + 1 < properties->items + properties->count ? "," : "";
        zd_buf_printf(out, "\n  ");
        if (with_secrets || !is_secret(name)) {
            zd_put_config_string(out, *property);
            zd_buf_printf(out, "%s", comma);
            continue;
        }
        zd_buf_printf(out, "\"%.*s=${KAFKA_", ZD_SHOW(name));
        for (size_t i = 0; i < name.len; i++)
            zd_put_byte(out, name.data[i] == '.' ? '_' : toupper((unsigned char)name.data[i]));
        zd_buf_printf(out, "}\"%s  # a secret, so set this environment variable", comma);
    }
    zd_buf_printf(out, "\n];");
}
