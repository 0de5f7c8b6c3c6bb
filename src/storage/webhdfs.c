/* The storage driver for HDFS, through WebHDFS or an HttpFS gateway.
 *
 * Only Hadoop's word that a file does not exist counts as a lost file. A file whose blocks can't be
 * read is out of reach, because its data nodes may come back. */
#include "webhdfs.h"

#include "zipperd/http/url.h"

#include <inttypes.h>
#include <stdlib.h>

/* A reply that reports a failure may be longer than the bytes that were asked for. */
static const size_t failure_bytes_max = ZD_MIB;

static zd_webhdfs *client_of(const zd_storage *storage)
{
    return ((const zd_hdfs *)storage->state)->client;
}

static bool stat_file(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err)
{
    zd_hdfs_entry entry;
    if (!zd_webhdfs_stat(client_of(storage), path, &entry, err))
        return zd_fail_within(err, "cannot look up %s", path);
    *out = (zd_file_info){.bytes = entry.bytes, .changed = entry.changed};
    return true;
}

static bool check_ends_by(zd_webhdfs *client, const char *path, uint64_t offset, zd_error *err)
{
    zd_hdfs_entry entry;
    return zd_webhdfs_stat(client, path, &entry, err) &&
           (entry.bytes <= offset ||
            zd_fail_as(err, ZD_ERROR_RETRY, "the reply ended before the file did"));
}

static bool try_reading(zd_webhdfs *client, const char *path, uint64_t offset, size_t len,
                        zd_webhdfs_call *call, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf parameters = {0};
    zd_buf_printf(&parameters, "&offset=%" PRIu64, offset);
    bool is_ranged = len < INT64_MAX;
    if (is_ranged)
        zd_buf_printf(&parameters, "&length=%zu", len);
    zd_webhdfs_request request = {"GET",
                                  "OPEN",
                                  path,
                                  zd_buf_text(&parameters),
                                  .moves_data = true,
                                  .reply_bytes_max =
                                      is_ranged ? len + failure_bytes_max : SIZE_MAX};
    zd_http_response *response = &call->response;
    if (!zd_webhdfs_try(client, &request, call, err)) {
        /* To read past the end is an error in HDFS, and has no exception of its own. */
        response->body.len = 0;
        return offset > 0 && err->kind == ZD_ERROR_RETRY && response->status >= 400 &&
               check_ends_by(client, path, offset, &(zd_error){0});
    }
    if (response->body.len > len)
        return zd_webhdfs_fail_malformed(err);
    /* HttpFS announces no length, so a reply that it cut short would pass for a damaged file. */
    return response->body.len == len || zd_http_header(response, "Content-Length") != NULL ||
           check_ends_by(client, path, offset + response->body.len, err);
}

static bool read_range(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                       zd_buf *out, zd_error *err)
{
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    while (!try_reading(client_of(storage), path, offset, len, &call, err))
        if (!zd_webhdfs_may_retry(client_of(storage), &call, err))
            return zd_fail_within(err, "cannot read %s", path);
    zd_put(out, zd_buf_slice(&call.response.body));
    return true;
}

static bool list_batch(zd_webhdfs *client, const char *folder, zd_hdfs_entries *out, bool *has_more,
                       zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf parameters = {0};
    if (out->count > 0) {
        zd_buf_printf(&parameters, "&startAfter=");
        zd_put_url_part(&parameters, out->items[out->count - 1].name);
    }
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    zd_webhdfs_request request = {"GET", "LISTSTATUS_BATCH", folder,
                                  .parameters = zd_buf_text(&parameters)};
    return zd_webhdfs_send(client, &request, &call, err) &&
           (zd_webhdfs_parse_batch(zd_buf_slice(&call.response.body), out, has_more) ||
            zd_webhdfs_fail_malformed(err));
}

static bool list_entries(zd_storage *storage, const char *folder, zd_hdfs_entries *out,
                         zd_error *err)
{
    for (bool has_more = true; has_more;)
        if (!list_batch(client_of(storage), folder, out, &has_more, err))
            return err->kind == ZD_ERROR_NOT_FOUND || zd_fail_within(err, "cannot list %s", folder);
    return true;
}

/* The names leave out the first `root_len` bytes of each location, and the slash after them. */
static bool list_below(zd_storage *storage, const char *folder, size_t root_len, bool recursive,
                       zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_hdfs_entries_free) zd_hdfs_entries entries = {0};
    if (!list_entries(storage, folder, &entries, err))
        return false;
    ZD_EACH (entry, entries) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, entry->name);
        if (!recursive || !entry->is_folder)
            ZD_PUSH(*out, zd_format("%s", path + root_len + 1));
        else if (!list_below(storage, path, root_len, true, out, err))
            return false;
    }
    return true;
}

static bool list(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                 zd_error *err)
{
    bool ok = list_below(storage, folder, strlen(folder), recursive, out, err);
    zd_names_sort(out);
    return ok;
}

static bool remove_file(zd_storage *storage, const char *path, zd_error *err)
{
    return zd_webhdfs_delete(client_of(storage), path, false, err) ||
           zd_fail_within(err, "cannot remove %s", path);
}

static bool remove_all(zd_storage *storage, const char *folder, zd_error *err)
{
    return zd_webhdfs_delete(client_of(storage), folder, true, err) ||
           zd_fail_within(err, "cannot remove %s", folder);
}

static bool remove_if_empty(zd_storage *storage, const char *folder)
{
    return zd_webhdfs_delete(client_of(storage), folder, false, &(zd_error){0});
}

static bool sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err)
{
    ZD_SCOPED(zd_hdfs_entries_free) zd_hdfs_entries entries = {0};
    bool ok = list_entries(storage, folder, &entries, err);
    ZD_EACH (entry, entries) {
        if (!ok || !zd_is_temporary(entry->name) || entry->changed >= before)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, entry->name);
        ok = remove_file(storage, path, err);
    }
    return ok;
}

static bool make_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    zd_webhdfs_request request = {"PUT", "MKDIRS", .location = folder};
    bool done = false;
    if (zd_webhdfs_send(client_of(storage), &request, &call, err) &&
        (!zd_webhdfs_parse_boolean(zd_buf_slice(&call.response.body), &done) || !done))
        zd_webhdfs_fail_malformed(err);
    if (!done)
        err->kind = ZD_ERROR_IO;
    return done || zd_fail_within(err, "cannot make the folder %s", folder);
}

static bool is_settled(zd_storage *storage)
{
    return zd_webhdfs_is_settled(client_of(storage));
}

static void free_hdfs(void *state)
{
    zd_webhdfs_free(((zd_hdfs *)state)->client);
    free(state);
}

static const zd_storage_driver driver = {
    .is_remote = true,
    .create = zd_webhdfs_create,
    .write = zd_webhdfs_write,
    .end = zd_webhdfs_end,
    .read = read_range,
    .stat = stat_file,
    .list = list,
    .remove = remove_file,
    .remove_all = remove_all,
    .make_folder = make_folder,
    .is_settled = is_settled,
    .sweep = sweep,
    .remove_if_empty = remove_if_empty,
    .free = free_hdfs,
};

zd_storage *zd_webhdfs_open(const zd_config *config, const char *location, zd_error *err)
{
    zd_webhdfs *client = zd_webhdfs_new(config, location, err);
    if (client == NULL)
        return NULL;
    zd_hdfs *hdfs = zd_alloc(1, sizeof *hdfs);
    *hdfs = (zd_hdfs){client, config->state_dir};
    return zd_storage_new(&driver, hdfs);
}
