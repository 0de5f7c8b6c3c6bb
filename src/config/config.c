/* Reads the top-level settings and the sections of the config file. */
#include "settings.h"

#include "zipperd/base/decimal.h"
#include "zipperd/base/file.h"
#include "zipperd/base/text.h"

#include <stdlib.h>

static bool lies_within(const char *path, const char *folder)
{
    size_t len = strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '\0' || path[len] == '/');
}

static void read_backup(zd_group top, zd_config *config)
{
    zd_group backup = zd_group_child(top, "backup", ZD_NAMES("dir", "interval_s", "keep"));
    config->backup.dir =
        zd_group_has(backup, "dir") ? zd_group_folder(backup, "dir", true, "") : NULL;
    config->backup.interval_s = zd_group_int(backup, "interval_s", 1, INT32_MAX, 3600);
    config->backup.keep = zd_group_int(backup, "keep", 1, INT32_MAX, 3);
    if (backup.setting != NULL && config_setting_length(backup.setting) > 0)
        zd_group_require(backup, "dir");
    if (config->backup.dir != NULL && lies_within(config->backup.dir, config->state_dir))
        zd_settings_fault(top.file, zd_group_location(backup, "dir"),
                          "backups inside 'state_dir' would be lost with it; choose another 'dir'");
}

static void read_http(zd_group top, zd_config *config)
{
    zd_group http = zd_group_child(top, "http", ZD_NAMES("listen"));
    const char *listen = zd_group_text(http, "listen", "127.0.0.1:9464");
    const char *colon = strrchr(listen, ':');
    int64_t port;
    if (colon == NULL || !zd_parse_long(zd_slice_of(colon + 1), &port) || port < 0 ||
        port > UINT16_MAX) {
        zd_settings_fault(top.file, zd_group_location(http, "listen"),
                          "'listen' takes HOST:PORT, such as \"127.0.0.1:9464\", not \"%s\"",
                          listen);
        return;
    }
    zd_slice host = {listen, (size_t)(colon - listen)};
    if (host.len >= 2 && host.data[0] == '[')
        host = (zd_slice){host.data + 1, host.len - 2};
    config->http.host = zd_arena_copy(&config->arena, host.data, host.len);
    config->http.port = colon + 1;
}

static void read_properties(zd_group kafka, zd_config *config)
{
    zd_texts entries = zd_group_texts(kafka, "properties");
    config->kafka.properties.items =
        zd_arena_alloc(&config->arena, entries.count, sizeof(zd_property));
    for (size_t i = 0; i < entries.count; i++) {
        const config_setting_t *setting = zd_group_element(kafka, "properties", i);
        const char *entry = entries.items[i], *equals = strchr(entry, '=');
        if (equals == NULL) {
            zd_settings_fault(kafka.file, setting,
                              "entry %zu of 'properties' is not of the form \"name=value\"", i + 1);
            return;
        }
        zd_slice name = zd_trim((zd_slice){entry, (size_t)(equals - entry)});
        config->kafka.properties.items[config->kafka.properties.count++] =
            (zd_property){zd_arena_copy(&config->arena, name.data, name.len), equals + 1,
                          (int)config_setting_source_line(setting)};
    }
}

static const char *read_optional_file(zd_group group, const char *name)
{
    return zd_group_has(group, name) ? zd_group_path(group, name, "file", "") : NULL;
}

static void read_registry(zd_group kafka, zd_registry_settings *out)
{
    out->url = zd_group_text(kafka, "schema_registry", NULL);
    out->password = zd_group_text(kafka, "schema_registry_password", NULL);
    out->ca = read_optional_file(kafka, "schema_registry_ca");
    out->certificate = read_optional_file(kafka, "schema_registry_certificate");
    out->key = read_optional_file(kafka, "schema_registry_key");
    out->key_password = zd_group_text(kafka, "schema_registry_key_password", NULL);
    if (out->key != NULL || out->key_password != NULL)
        zd_group_require(kafka, "schema_registry_certificate");
    if (out->password != NULL || out->ca != NULL || out->certificate != NULL)
        zd_group_require(kafka, "schema_registry");
}

static void read_kafka(zd_group top, zd_config *config)
{
    zd_group kafka = zd_group_child(top, "kafka",
                                    ZD_NAMES("brokers", "group", "on_gap", "schema_registry",
                                             "schema_registry_password", "schema_registry_ca",
                                             "schema_registry_certificate", "schema_registry_key",
                                             "schema_registry_key_password", "properties"));
    config->kafka.configured = kafka.setting != NULL;
    config->kafka.brokers = zd_group_text(kafka, "brokers", "localhost:9092");
    config->kafka.group = zd_group_text(kafka, "group", "zipperd");
    read_registry(kafka, &config->kafka.registry);
    config->kafka.continue_on_gap =
        zd_group_choice(kafka, "on_gap", ZD_NAMES("stop", "continue"), 0);
    read_properties(kafka, config);
    if (*config->kafka.brokers == '\0' || *config->kafka.group == '\0')
        zd_settings_fault(top.file, kafka.setting, "'brokers' and 'group' can't be empty");
}

static void read_top(zd_settings *file, const config_setting_t *root, zd_config *config)
{
    zd_group top =
        zd_group_open(file, root,
                      ZD_NAMES("state_dir", "output_dir", "timezone", "memory_mb", "on_error",
                               "flush", "backup", "http", "kafka", "tables", "databases", "cluster",
                               "catalog", "s3", "hdfs", "mask_key"));
    config->state_dir = zd_group_folder(top, "state_dir", false, "var/state");
    config->output_dir = zd_group_folder(top, "output_dir", true, "var/out");
    if (strcmp(config->state_dir, config->output_dir) == 0)
        zd_settings_fault(file, zd_group_location(top, "output_dir"),
                          "'state_dir' and 'output_dir' must differ");
    config->zone = zd_group_zone(top, "timezone", zd_zone_find("UTC"));
    config->memory_bytes = (size_t)zd_group_int(top, "memory_mb", 128, 1 << 20, 512) * ZD_MIB;
    config->message_bytes_max = ZD_MIN(config->memory_bytes / 16, 512 * ZD_MIB);
    config->stop_on_error = zd_group_choice(top, "on_error", ZD_NAMES("reject", "stop"), 0);
    read_backup(top, config);
    zd_read_s3(top, config);
    read_http(top, config);
    read_kafka(top, config);
    zd_read_cluster(top, config);
    config->mask_key = zd_read_mask_key(top);
    zd_read_tables(top, zd_read_flush(top, config), config);
    zd_list_masked_tables(config);
    zd_read_catalog(top, config);
    zd_read_hdfs(top, config);
    zd_outline_cluster(top, config);
}

zd_config *zd_config_parse(const char *path, zd_slice text, zd_error *err)
{
    zd_config *config = zd_alloc(1, sizeof *config);
    config->path = zd_arena_text(&config->arena, path);
    config->text = (zd_slice){zd_arena_copy(&config->arena, text.data, text.len), text.len};
    config->digest = zd_hash(text, 0);

    config_t tree;
    config_init(&tree);
    zd_settings file = {path, &config->arena, err, !zd_syntax_parse(path, text, &tree, err)};
    if (!file.failed)
        read_top(&file, config_root_setting(&tree), config);
    config_destroy(&tree);

    if (!file.failed)
        return config;
    zd_config_free(config);
    return NULL;
}

zd_config *zd_config_read(const char *path, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    if (zd_file_read(path, &text, err))
        return zd_config_parse(path, zd_buf_slice(&text), err);
    err->kind = ZD_ERROR_INVALID;
    return NULL;
}

static void free_patterns(const zd_table *table)
{
    ZD_EACH (topic, table->topics)
        if (topic->pattern != NULL)
            regfree(topic->pattern);
    ZD_EACH (addition, table->additions)
        free_patterns(addition);
}

void zd_config_free(zd_config *config)
{
    if (config == NULL)
        return;
    ZD_EACH (table, config->tables)
        free_patterns(table);
    free(config->cluster.outline.items);
    free(config->masked_tables.items);
    zd_arena_free(&config->arena);
    free(config);
}

bool zd_config_has_topics(const zd_config *config)
{
    ZD_EACH (table, config->tables)
        if (table->topics.count > 0)
            return true;
    return false;
}

bool zd_config_reads_topic(const void *config, const char *topic)
{
    ZD_EACH (table, ((const zd_config *)config)->tables)
        if (zd_table_reads_topic(table, topic))
            return true;
    return false;
}
