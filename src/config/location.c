/* Reads the settings that name a file or a folder, as a path or as a URL. */
#include "settings.h"

#include "zipperd/base/text.h"

#include <libgen.h>
#include <stdlib.h>

const char *const zd_scheme_names[] = {"s3", "hdfs", NULL};

zd_scheme zd_scheme_of(const char *location)
{
    for (zd_scheme scheme = 0; scheme < ZD_LOCAL; scheme++) {
        size_t len = strlen(zd_scheme_names[scheme]);
        if (strncmp(location, zd_scheme_names[scheme], len) == 0 &&
            strncmp(location + len, "://", 3) == 0)
            return scheme;
    }
    return ZD_LOCAL;
}

zd_location zd_location_split(const char *url)
{
    const char *authority = strstr(url, "://") + 3, *path = strchrnul(authority, '/');
    return (zd_location){{authority, (size_t)(path - authority)}, path};
}

static const char *without_last_slashes(zd_arena *arena, zd_slice path)
{
    while (path.len > 1 && path.data[path.len - 1] == '/')
        path.len--;
    return zd_arena_copy(arena, path.data, path.len);
}

const char *zd_group_path(zd_group group, const char *name, const char *kind, const char *otherwise)
{
    const char *text = zd_group_text(group, name, otherwise);
    ZD_SCOPED(zd_text_free) char *config_path = zd_format("%s", group.file->path);
    ZD_SCOPED(zd_text_free) char *base = realpath(dirname(config_path), NULL);
    if (*text == '\0' || base == NULL)
        zd_settings_fault(group.file, zd_group_location(group, name), "'%s' must name a %s", name,
                          kind);

    ZD_SCOPED(zd_buf_free) zd_buf path = {0};
    if (*text != '/' && base != NULL)
        zd_buf_printf(&path, "%s/", base);
    zd_put(&path, zd_slice_of(text));
    return without_last_slashes(group.file->arena, zd_buf_slice(&path));
}

/* Readers would resolve an empty segment, "." or "..", and so look in another place. */
static bool has_plain_segments(const char *path)
{
    ZD_SCOPED(zd_text_free) char *closed = zd_format("%s/", path);
    return !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../");
}

/* Returns what is wrong with the URL, or NULL. */
static const char *url_fault(const char *url)
{
    static const char host_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    zd_scheme scheme = zd_scheme_of(url);
    if (scheme == ZD_LOCAL)
        return "must be a path, or a URL that starts with s3:// or hdfs://; write s3:// for s3a:// too";
    zd_location parts = zd_location_split(url);
    if (strchr(url, '@') != NULL && strchr(url, '@') < parts.path)
        return "can't hold a user or a password";
    if (scheme == ZD_S3 && (parts.authority.len == 0 ||
                            strspn(parts.authority.data, host_characters) < parts.authority.len))
        return "must name a bucket, as in s3://BUCKET/PREFIX; a server's address goes in s3.endpoint";
    if (!has_plain_segments(parts.path) || strpbrk(url, "?#") != NULL)
        return "can't hold ?, # or a segment that is empty, \".\" or \"..\"";
    return NULL;
}

/* As a path, "s3:/bucket" would silently be a local folder named "s3:". */
static bool lacks_a_slash(const char *text)
{
    zd_scan rest = zd_scan_of(zd_slice_of(text));
    return zd_take_text(&rest, "s3:/") || zd_take_text(&rest, "s3a:/") ||
           zd_take_text(&rest, "hdfs:/");
}

/* The messages leave the URL out, since it may hold a password. */
const char *zd_group_folder(zd_group group, const char *name, bool may_be_remote,
                            const char *otherwise)
{
    const char *text = zd_group_text(group, name, otherwise);
    if (strstr(text, "://") == NULL && !lacks_a_slash(text))
        return zd_group_path(group, name, "folder", otherwise);
    const char *url = without_last_slashes(group.file->arena, zd_slice_of(text));
    const char *fault = may_be_remote ? url_fault(url) : "must be a local path, not a URL";
    if (fault != NULL)
        zd_settings_fault(group.file, zd_group_location(group, name), "'%s' %s", name, fault);
    return url;
}
