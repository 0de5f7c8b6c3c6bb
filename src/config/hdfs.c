/* Reads the hdfs section. Its messages leave the addresses out, since they may hold a password. */
#include "settings.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_web_address(const char *url)
{
    zd_slice text = zd_slice_of(url);
    if (!zd_slice_starts(text, zd_slice_of("http://")) &&
        !zd_slice_starts(text, zd_slice_of("https://")))
        return false;
    return zd_location_split(url).authority.len > 0 && strpbrk(url, "@?#,; \t\r\n") == NULL;
}

static bool is_on_hdfs(const char *location)
{
    return location != NULL && zd_scheme_of(location) == ZD_HDFS;
}

/* Only hdfs.web says where requests go, so a location on a second cluster would be written to the
 * first one. */
static void check_one_cluster(zd_group top, const zd_config *config)
{
    const char *output = config->output_dir, *backups = config->backup.dir;
    if (config->hdfs.web.count > 0 && is_on_hdfs(output) && is_on_hdfs(backups) &&
        !zd_slice_equal(zd_location_split(output).authority, zd_location_split(backups).authority))
        zd_settings_fault(top.file, zd_group_location(top, "backup"),
                          "with hdfs.web, output_dir and backup.dir must name the same HDFS");
}

static void check_location(zd_group top, const char *setting, const char *location,
                           const zd_config *config)
{
    if (!is_on_hdfs(location))
        return;
    zd_location parts = zd_location_split(location);
    if (parts.authority.len == 0 && config->hdfs.web.count == 0)
        zd_settings_fault(top.file, zd_group_location(top, setting),
                          "name the name node, as in hdfs://HOST:8020/PATH, or set hdfs.web");
    if (strchr(parts.path, ':') != NULL)
        zd_settings_fault(top.file, zd_group_location(top, setting),
                          "a path on HDFS can't hold a colon");
}

void zd_read_hdfs(zd_group top, zd_config *config)
{
    zd_group hdfs = zd_group_child(top, "hdfs", ZD_NAMES("web", "user", "kerberos", "ca"));
    zd_hdfs_settings *out = &config->hdfs;
    if (zd_group_has(hdfs, "web"))
        out->web = zd_group_text_or_texts(hdfs, "web", "");
    ZD_EACH (url, out->web)
        if (!is_web_address(*url))
            zd_settings_fault(top.file, zd_group_location(hdfs, "web"),
                              "'web' takes the HTTP address of each name node, such as "
                              "[\"http://nn1:9870\", \"http://nn2:9870\"]");
    out->user = zd_group_text(hdfs, "user", NULL);
    if (out->user != NULL && *out->user == '\0')
        zd_settings_fault(top.file, zd_group_location(hdfs, "user"), "'user' can't be empty");
    out->kerberos = zd_group_bool(hdfs, "kerberos", false);
    if (zd_group_has(hdfs, "ca"))
        out->ca = zd_group_path(hdfs, "ca", "file", "");
    if (top.file->failed)
        return;
    check_location(top, "output_dir", config->output_dir, config);
    check_location(top, "backup", config->backup.dir, config);
    check_one_cluster(top, config);
}

/* Hadoop's own tools choose the default in the same way. */
char *zd_hadoop_user(const zd_hdfs_settings *settings)
{
    const char *named = settings->user ? settings->user : getenv("HADOOP_USER_NAME");
    if (named != NULL && *named != '\0')
        return zd_format("%s", named);
    struct passwd entry, *found = NULL;
    char texts[4096];
    if (getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found) == 0 && found != NULL)
        return zd_format("%s", found->pw_name);
    return NULL;
}
