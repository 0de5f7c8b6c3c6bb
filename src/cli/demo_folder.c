/* The folder that the demo works in and leaves behind. */
#include "demo.h"

#include "zipperd/base/file.h"
#include "zipperd/base/text.h"

#include <stdlib.h>

extern const char zd_orders_conf[];

static char *absolute(const char *path, zd_error *err)
{
    char *resolved = realpath(path, NULL);
    if (resolved == NULL)
        zd_fail_errno(err, "cannot find the folder %s", path);
    return resolved;
}

static char *make_temporary_folder(zd_error *err)
{
    const char *given = getenv("TMPDIR"), *parent = given && *given ? given : "/tmp";
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/zipperd-demo-XXXXXX", parent);
    if (mkdtemp(path) != NULL)
        return absolute(path, err);
    zd_fail_errno(err, "cannot make a folder in %s, so name another with --dir", parent);
    return NULL;
}

char *zd_demo_make_folder(const char *wanted, zd_error *err)
{
    if (wanted == NULL)
        return make_temporary_folder(err);
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    if (!zd_folder_make(wanted, err) || !zd_folder_list(wanted, &files, err))
        return NULL;
    if (files.count == 0)
        return absolute(wanted, err);
    zd_fail_usage(err, "%s is not empty; give --dir a new or empty folder", wanted);
    return NULL;
}

static bool is_about_kafka(zd_slice line)
{
    return zd_slice_starts(zd_trim(line), zd_slice_of("kafka =")) ||
           zd_slice_starts(zd_trim(line), zd_slice_of("topics ="));
}

zd_config *zd_demo_make_config(const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_buf_printf(&text,
                  "# The demo's broker is gone, so `kafka` and `topics` are commented out.\n");
    for (const char *at = zd_orders_conf; *at != '\0';) {
        zd_slice line = {at, strcspn(at, "\n")};
        zd_buf_printf(&text, "%s%.*s\n", is_about_kafka(line) ? "# " : "", ZD_SHOW(line));
        at += line.len + (at[line.len] == '\n');
    }
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/orders.conf", folder);
    return zd_file_write(path, zd_buf_slice(&text), err)
               ? zd_config_parse(path, zd_slice_of(zd_orders_conf), err)
               : NULL;
}
