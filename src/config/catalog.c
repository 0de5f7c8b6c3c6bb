/* Reads the catalog section. Its messages leave the values out, since they may hold secrets. */
#include "settings.h"

#include "zipperd/base/decimal.h"
#include "zipperd/base/text.h"

#include <ctype.h>

static bool starts_with(const char *text, const char *prefix)
{
    return zd_slice_starts(zd_slice_of(text), zd_slice_of(prefix));
}

/* Returns NULL if the setting is absent. Its text may go into a header of a request. */
static const char *read_line(zd_group catalog, const char *name)
{
    const char *text = zd_group_text(catalog, name, NULL);
    if (text != NULL && (*text == '\0' || strpbrk(text, "\r\n") != NULL))
        zd_settings_fault(catalog.file, zd_group_location(catalog, name),
                          "'%s' must be one line of text", name);
    return text;
}

static const char *read_http_uri(zd_group catalog, const char *name)
{
    const char *uri = read_line(catalog, name);
    if (uri == NULL)
        return NULL;
    const char *host = starts_with(uri, "http://") || starts_with(uri, "https://")
                           ? strstr(uri, "://") + strlen("://")
                           : "";
    size_t host_len = strcspn(host, "/");
    if (host_len == 0 || strpbrk(uri, " ?#") != NULL)
        zd_settings_fault(catalog.file, zd_group_location(catalog, name),
                          "'%s' takes an http:// or https:// URL with no query, such as "
                          "\"http://127.0.0.1:8181\"",
                          name);
    else if (memchr(host, '@', host_len) != NULL)
        zd_settings_fault(catalog.file, zd_group_location(catalog, name),
                          "'%s' can't hold a user or a password; use 'token' or 'credential'",
                          name);
    return uri;
}

static const char *read_signing_name(zd_group catalog)
{
    if (zd_group_has(catalog, "sigv4") &&
        config_setting_type(zd_group_location(catalog, "sigv4")) == CONFIG_TYPE_STRING)
        return read_line(catalog, "sigv4");
    return zd_group_bool(catalog, "sigv4", false) ? "execute-api" : NULL;
}

static void read_rest(zd_group catalog, zd_config *config)
{
    zd_catalog_settings *out = &config->catalog;
    out->uri = read_http_uri(catalog, "uri");
    out->warehouse = read_line(catalog, "warehouse");
    out->token = read_line(catalog, "token");
    out->credential = read_line(catalog, "credential");
    out->oauth2_uri = read_http_uri(catalog, "oauth2_uri");
    out->scope = read_line(catalog, "scope");
    out->signing_name = read_signing_name(catalog);
    if (out->oauth2_uri != NULL || out->scope != NULL)
        zd_group_require(catalog, "credential");
    if ((out->token != NULL) + (out->credential != NULL) + (out->signing_name != NULL) > 1)
        zd_settings_fault(catalog.file, catalog.setting,
                          "give only one of 'token', 'credential' and 'sigv4'");
    if (!config->flush.iceberg)
        zd_settings_fault(catalog.file, catalog.setting,
                          "a REST catalog holds only Iceberg tables, so it needs flush.iceberg");
}

/* Takes thrift://HOST:PORT. The port is optional, and an IPv6 address is in brackets. */
static bool parse_thrift_uri(zd_arena *arena, zd_slice uri, zd_address *out)
{
    const char *text = zd_arena_copy(arena, uri.data, uri.len);
    if (!starts_with(text, "thrift://"))
        return false;
    const char *start = text + strlen("thrift://");
    bool bracketed = *start == '[';
    zd_slice host = {start + bracketed, strcspn(start + bracketed, bracketed ? "]" : ":/@ ")};
    const char *rest = host.data + host.len;
    if (host.len == 0 || (bracketed && *rest++ != ']'))
        return false;
    zd_slice port = zd_slice_of("9083");
    if (*rest == ':') {
        port = (zd_slice){rest + 1, strspn(rest + 1, "0123456789")};
        rest = port.data + port.len;
    }
    *out = (zd_address){zd_arena_copy(arena, host.data, host.len),
                        zd_arena_copy(arena, port.data, port.len)};
    int64_t number;
    return zd_parse_long(port, &number) && number > 0 && number <= UINT16_MAX &&
           (*rest == '\0' || strcmp(rest, "/") == 0);
}

static void read_thrift_uris(zd_group catalog, zd_catalog_settings *out)
{
    const char *at = out->uri = read_line(catalog, "uri");
    if (at == NULL)
        return;
    out->servers.count = 1;
    for (const char *c = at; *c; c++)
        out->servers.count += *c == ',';
    out->servers.items =
        zd_arena_alloc(catalog.file->arena, out->servers.count, sizeof(zd_address));
    ZD_EACH (server, out->servers) {
        zd_slice uri = {at, strcspn(at, ",")};
        at += uri.len + 1;
        if (!parse_thrift_uri(catalog.file->arena, zd_trim(uri), server))
            zd_settings_fault(
                catalog.file, zd_group_location(catalog, "uri"),
                "'uri' takes thrift://HOST:PORT, such as \"thrift://127.0.0.1:9083\", "
                "or several of those with commas between them");
    }
}

static bool is_hive_name(const char *name)
{
    while (isalnum((unsigned char)*name) || *name == '_')
        name++;
    return *name == '\0';
}

static void require_folders(zd_group catalog, const zd_table *table)
{
    if (!table->flush.folders)
        zd_settings_fault(catalog.file, catalog.setting,
                          "without Iceberg, Hive reads the folders, and table %s has none; "
                          "remove 'folders = false' or 'iceberg = false'",
                          table->name);
    ZD_EACH (addition, table->additions)
        require_folders(catalog, addition);
}

static void read_hive(zd_group catalog, zd_config *config)
{
    read_thrift_uris(catalog, &config->catalog);
    if (config->catalog.namespace_name != NULL && !is_hive_name(config->catalog.namespace_name))
        zd_settings_fault(catalog.file, zd_group_location(catalog, "namespace"),
                          "the name of a Hive database takes only letters, digits and '_'");
    ZD_EACH (table, config->tables)
        if (!config->flush.iceberg)
            require_folders(catalog, table);
    for (const char *const *name =
             ZD_NAMES("warehouse", "token", "credential", "oauth2_uri", "scope", "sigv4");
         *name != NULL; name++)
        if (zd_group_has(catalog, *name))
            zd_settings_fault(catalog.file, zd_group_location(catalog, *name),
                              "'%s' is only for type = \"rest\"", *name);
}

static const char *read_namespace(zd_group catalog)
{
    const char *name = read_line(catalog, "namespace");
    if (name != NULL && *name != '\0' &&
        (*name == '.' || name[strlen(name) - 1] == '.' || strstr(name, "..") != NULL))
        zd_settings_fault(catalog.file, zd_group_location(catalog, "namespace"),
                          "'namespace' takes a name, or names with a dot between each two");
    return name;
}

void zd_read_catalog(zd_group top, zd_config *config)
{
    zd_group catalog = zd_group_child(top, "catalog",
                                      ZD_NAMES("type", "uri", "namespace", "warehouse", "token",
                                               "credential", "oauth2_uri", "scope", "sigv4"));
    if (catalog.setting == NULL)
        return;
    zd_group_require(catalog, "type");
    zd_group_require(catalog, "uri");
    zd_group_require(catalog, "namespace");
    config->catalog.type = zd_group_choice(catalog, "type", ZD_NAMES("rest", "hive"), 0);
    config->catalog.namespace_name = read_namespace(catalog);
    (config->catalog.type == ZD_CATALOG_REST ? read_rest : read_hive)(catalog, config);
}
