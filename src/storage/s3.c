/* The storage driver for S3, and for the stores that have its interface. */
#include "s3.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/http/url.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { stall_timeout_s = 20, removals_per_request = 1000 };

static bool read_range(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                       zd_buf *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *range = len < INT64_MAX ? zd_format("Range: bytes=%" PRIu64 "-%" PRIu64, offset,
                                              offset + ZD_MAX(len, 1) - 1)
                  : offset > 0    ? zd_format("Range: bytes=%" PRIu64 "-", offset)
                                  : NULL;
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    if (!zd_s3_call(storage->state, (zd_s3_request){"GET", path, .headers = ZD_HEADERS(range)},
                    &reply, err))
        return reply.http.status == 416 || zd_fail_within(err, "cannot read %s", path);
    zd_slice bytes = zd_buf_slice(&reply.http.body);
    if (reply.http.status != 206) /* a server may ignore the range */
        bytes = zd_slice_from(bytes, ZD_MIN(offset, bytes.len));
    zd_put(out, (zd_slice){bytes.data, ZD_MIN(len, bytes.len)});
    return true;
}

static zd_file_info info_of(const zd_http_response *response)
{
    const char *range = zd_http_header(response, "Content-Range"),
               *modified = zd_http_header(response, "Last-Modified"),
               *total = range ? strchr(range, '/') : NULL;
    struct tm time = {0};
    bool has_time = modified != NULL && strptime(modified, "%a, %d %b %Y %T", &time) != NULL;
    return (zd_file_info){.bytes = total ? strtoull(total + 1, NULL, 10) : response->body.len,
                          .changed = has_time ? timegm(&time) * ZD_SECOND : 0};
}

static bool stat_file(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err)
{
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    if (zd_s3_look_up(storage->state, path, &reply, err)) {
        *out = info_of(&reply.http);
        return true;
    }
    if (err->kind != ZD_ERROR_NOT_FOUND)
        return zd_fail_within(err, "cannot look up %s", path);
    bool is_folder;
    *out = (zd_file_info){0};
    return zd_s3_has_objects(storage->state, path, &is_folder, err) &&
           (is_folder || zd_fail_as(err, ZD_ERROR_NOT_FOUND, "%s does not exist", path));
}

static bool copy(zd_storage *storage, const char *from, const char *to, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf source = {0};
    zd_buf_printf(&source, "x-amz-copy-source: /");
    zd_put_url_path(&source, from + strlen("s3://"));
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_s3_request request = {"PUT", to, .headers = ZD_HEADERS(zd_buf_text(&source)),
                             .result = "CopyObjectResult"};
    if (zd_s3_call(storage->state, request, &reply, err))
        return true;
    /* S3 refuses to copy more than 5 GiB in one request. */
    if (zd_s3_is_error(&reply, "InvalidRequest") || zd_s3_is_error(&reply, "EntityTooLarge"))
        return zd_storage_copy(storage, from, storage, to, 0, err);
    return zd_fail_within(err, "cannot copy %s to %s", from, to);
}

static bool remove_file(zd_storage *storage, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    return zd_s3_call(storage->state, (zd_s3_request){"DELETE", .path = path}, &reply, err) ||
           err->kind == ZD_ERROR_NOT_FOUND || zd_fail_within(err, "cannot remove %s", path);
}

static bool remove_batch(zd_s3 *s3, char *const *paths, size_t count, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf body = {0};
    zd_buf_printf(&body, "<Delete><Quiet>true</Quiet>");
    for (size_t i = 0; i < count; i++) {
        zd_buf_printf(&body, "<Object>");
        zd_put_xml_element(&body, "Key", zd_s3_key(s3, paths[i]));
        zd_buf_printf(&body, "</Object>");
    }
    zd_buf_printf(&body, "</Delete>");
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_s3_request request = {"POST", s3->root, "delete=", .body = zd_buf_slice(&body),
                             .result = "DeleteResult"};
    if (!zd_s3_call(s3, request, &reply, err))
        return zd_fail_within(err, "cannot remove %s", paths[0]);
    const char *key = zd_xml_find(&reply.xml, "DeleteResult/Error/Key"),
               *code = zd_xml_find(&reply.xml, "DeleteResult/Error/Code");
    return code == NULL || zd_fail_as(err, ZD_ERROR_IO, "cannot remove %s/%s: %.64s", s3->root,
                                      key ? key : "", code);
}

static bool remove_each(zd_s3 *s3, const zd_names *paths, zd_error *err)
{
    for (size_t done = 0; done < paths->count; done += removals_per_request)
        if (!remove_batch(s3, paths->items + done,
                          ZD_MIN(paths->count - done, removals_per_request), err))
            return false;
    return true;
}

static bool remove_all(zd_storage *storage, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    return zd_s3_list_objects(storage->state, folder, &paths, err) &&
           remove_each(storage->state, &paths, err);
}

static void queue_removal(zd_storage *storage, const char *path)
{
    zd_s3 *s3 = storage->state;
    ZD_LOCK(&s3->lock);
    ZD_PUSH(s3->removals, zd_format("%s", path));
}

static zd_names take_removals(zd_storage *storage)
{
    zd_s3 *s3 = storage->state;
    ZD_LOCK(&s3->lock);
    zd_names paths = s3->removals;
    s3->removals = (zd_names){0};
    return paths;
}

static bool finish_removals(zd_storage *storage, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = take_removals(storage);
    if (remove_each(storage->state, &paths, err))
        return true;
    ZD_EACH (path, paths)
        queue_removal(storage, *path);
    return false;
}

/* No marker is put, because some readers would take it for a data file. */
static bool make_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    (void)storage, (void)folder, (void)err;
    return true;
}

static bool probe_replace(zd_storage *storage, const char *path, zd_error *err)
{
    if (!zd_storage_put(storage, path, zd_slice_of("third"), ZD_PUT_REPLACE, err))
        return err->kind == ZD_ERROR_CONFLICT &&
               zd_fail_unconditional(path, "refused an If-Match with the right ETag", err);
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_s3_request request = {
        "PUT", path, .headers = ZD_HEADERS("If-Match: \"00000000000000000000000000000000\""),
        .body = zd_slice_of("fourth")};
    if (zd_s3_call(storage->state, request, &reply, err))
        return zd_fail_unconditional(path, "overwrote an object despite If-Match", err);
    return reply.http.status == 412 || zd_fail_within(err, "cannot write %s", path);
}

static bool is_settled(zd_storage *storage)
{
    return zd_http_client_is_settled(((zd_s3 *)storage->state)->client);
}

static void free_state(void *state)
{
    zd_s3 *s3 = state;
    zd_http_client_free(s3->client);
    zd_aws_free(s3->aws);
    json_decref(s3->etags);
    zd_names_free(&s3->removals);
    free(s3->root);
    free(s3->bucket_url);
    free(s3);
}

/* Other stores rarely have a host name for each bucket, and AWS's certificate does not cover that
 * of a bucket with a dot in its name. */
static char *url_of_bucket(const zd_s3_settings *settings, const zd_aws *aws, const char *custom,
                           zd_slice bucket)
{
    ZD_SCOPED(zd_text_free) char *host = zd_aws_host(aws, "s3");
    ZD_SCOPED(zd_text_free)
    char *endpoint = custom ? zd_format("%s", custom) : zd_format("https://%s", host);
    for (size_t len = strlen(endpoint); endpoint[len - 1] == '/';)
        endpoint[--len] = '\0';
    if (settings->sets_path_style ? settings->path_style
                                  : custom || memchr(bucket.data, '.', bucket.len))
        return zd_format("%s/%.*s", endpoint, ZD_SHOW(bucket));
    const char *authority = zd_url_host(endpoint).data;
    return zd_format("%.*s%.*s.%s", (int)(authority - endpoint), endpoint, ZD_SHOW(bucket),
                     authority);
}

zd_storage *zd_s3_storage_new(const zd_s3_settings *settings, const char *location, zd_error *err)
{
    static const zd_storage_driver driver = {
        .is_remote = true,
        .create = zd_s3_create,
        .write = zd_s3_write,
        .end = zd_s3_end,
        .read = read_range,
        .stat = stat_file,
        .list = zd_s3_list,
        .remove = remove_file,
        .remove_all = remove_all,
        .make_folder = make_folder,
        .entries_after = zd_s3_entries_after,
        .queue_removal = queue_removal,
        .finish_removals = finish_removals,
        .take_removals = take_removals,
        .probe_replace = probe_replace,
        .is_settled = is_settled,
        .link = copy,
        .sweep = zd_s3_sweep,
        .free = free_state,
    };
    zd_aws *aws = zd_aws_new(settings->region, err);
    if (aws == NULL)
        return NULL;
    const char *endpoint =
        settings->endpoint ? settings->endpoint : zd_aws_custom_endpoint(aws, "s3");
    if (endpoint != NULL && !zd_is_endpoint(endpoint)) {
        zd_fail_usage(err, "the endpoint of S3 in the environment or the AWS profile must be an "
                           "http:// or https:// URL with no user or password");
        zd_aws_free(aws);
        return NULL;
    }
    zd_slice bucket = zd_location_split(location).authority;
    zd_s3 *s3 = zd_alloc(1, sizeof *s3);
    *s3 = (zd_s3){
        .aws = aws,
        .client = zd_http_client_new(
            (zd_http_options){.stall_timeout_s = stall_timeout_s, .ca = zd_aws_ca_bundle(aws)}),
        .root = zd_format("s3://%.*s", ZD_SHOW(bucket)),
        .bucket_url = url_of_bucket(settings, aws, endpoint, bucket),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .etags = json_object(),
    };
    return zd_storage_new(&driver, s3);
}
