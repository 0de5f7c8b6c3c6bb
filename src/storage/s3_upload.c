/* Writes an object: with one put if it is small, and otherwise as a multipart upload.
 *
 * A request whose reply was lost is sent again, and the first may still arrive, even after later
 * writes. So each atomic put is conditional: on there being no object or, for a replacement, on the
 * ETag of the object that it replaces. Each also carries a random id, by which a repeat that fails
 * its condition finds out that it has met its own object. */
#include "s3.h"

#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>

/* An upload holds one part in memory. With at most 10,000 parts, an object can have 78 GiB. */
static const size_t part_bytes = 8 * ZD_MIB;
static const char id_header[] = "x-amz-meta-zipperd-put";
enum { etags_max = 4096, replace_tries = 3, swept_pages_max = 100 };

typedef struct {
    zd_s3 *s3;
    char *id, *id_line; /* the second is the whole header */
    zd_buf part;        /* what has not been sent yet */
    char *upload_id;    /* NULL until there is more than one part */
    int parts;
    zd_buf sent_parts; /* their numbers and ETags, as XML */
} upload_state;

bool zd_s3_create(zd_upload *upload, zd_error *err)
{
    (void)err;
    upload_state *state = upload->state = zd_alloc(1, sizeof *state);
    state->s3 = upload->storage->state;
    state->id = zd_format("%016" PRIx64, zd_random());
    state->id_line = zd_format("%s: %s", id_header, state->id);
    return true;
}

/* Multipart uploads */

static bool start_multipart(const zd_upload *upload, zd_error *err)
{
    upload_state *state = upload->state;
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_s3_request request = {"POST", upload->path, "uploads=", ZD_HEADERS(state->id_line),
                             .result = "InitiateMultipartUploadResult/UploadId"};
    if (!zd_s3_call(state->s3, request, &reply, err))
        return false;
    state->upload_id = zd_format("%s", zd_xml_find(&reply.xml, request.result));
    return true;
}

static bool put_part(const zd_upload *upload, zd_error *err)
{
    upload_state *state = upload->state;
    ZD_SCOPED(zd_buf_free) zd_buf query = {0};
    zd_buf_printf(&query, "partNumber=%d", ++state->parts);
    zd_s3_put_parameter(&query, "uploadId", state->upload_id);
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_s3_request request = {"PUT", upload->path, zd_buf_text(&query),
                             .body = zd_buf_slice(&state->part)};
    if (!zd_s3_call(state->s3, request, &reply, err))
        return false;
    const char *etag = zd_http_header(&reply.http, "ETag");
    if (etag == NULL)
        return zd_fail(err, "the reply to a part has no ETag");
    zd_buf_printf(&state->sent_parts, "<Part><PartNumber>%d</PartNumber>", state->parts);
    zd_put_xml_element(&state->sent_parts, "ETag", etag);
    zd_buf_printf(&state->sent_parts, "</Part>");
    state->part.len = 0;
    return true;
}

static bool send_part(const zd_upload *upload, zd_error *err)
{
    const upload_state *state = upload->state;
    if ((state->upload_id != NULL || start_multipart(upload, err)) && put_part(upload, err))
        return true;
    err->kind = ZD_ERROR_IO; /* no part makes an object */
    return false;
}

bool zd_s3_write(zd_upload *upload, zd_slice bytes, zd_error *err)
{
    upload_state *state = upload->state;
    while (bytes.len > 0) {
        if (state->part.len == part_bytes && !send_part(upload, err))
            return zd_fail_within(err, "cannot write %s", upload->path);
        size_t taken = ZD_MIN(bytes.len, part_bytes - state->part.len);
        zd_put(&state->part, (zd_slice){bytes.data, taken});
        bytes = zd_slice_from(bytes, taken);
    }
    return true;
}

/* A failure is only logged. It costs storage until the next sweep, but no reader sees the parts. */
static void abort_multipart(zd_s3 *s3, const char *path, const char *upload_id)
{
    ZD_SCOPED(zd_buf_free) zd_buf query = {0};
    zd_s3_put_parameter(&query, "uploadId", upload_id);
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_error err;
    if (!zd_s3_call(s3, (zd_s3_request){"DELETE", path, .query = zd_buf_text(&query)}, &reply,
                    &err) &&
        !zd_s3_is_error(&reply, "NoSuchUpload"))
        zd_log(ZD_WARNING, "cannot abort the unfinished upload of %s: %s", path, err.text);
}

static void abort_page(zd_s3 *s3, const zd_xml *page, const char *prefix, int64_t before)
{
    const char *key = "", *upload_id = "";
    int64_t started = INT64_MAX;
    ZD_EACH (element, page->elements) {
        if (strcmp(element->path, "ListMultipartUploadsResult/Upload/Key") == 0) {
            key = element->text;
        } else if (strcmp(element->path, "ListMultipartUploadsResult/Upload/UploadId") == 0) {
            upload_id = element->text;
        } else if (strcmp(element->path, "ListMultipartUploadsResult/Upload/Initiated") == 0) {
            zd_aws_time_parse(element->text, &started);
        } else if (strcmp(element->path, "ListMultipartUploadsResult/Upload") == 0) {
            ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", s3->root, key);
            if (started < before && *upload_id != '\0' && strncmp(key, prefix, strlen(prefix)) == 0)
                abort_multipart(s3, path, upload_id);
            key = upload_id = "";
            started = INT64_MAX;
        }
    }
}

/* Replaces the query with that of the next page, or empties it after the last. */
static void ask_for_next_page(zd_buf *query, const zd_xml *page)
{
    const char *truncated = zd_xml_find(page, "ListMultipartUploadsResult/IsTruncated"),
               *key = zd_xml_find(page, "ListMultipartUploadsResult/NextKeyMarker"),
               *upload_id = zd_xml_find(page, "ListMultipartUploadsResult/NextUploadIdMarker");
    query->len = 0;
    if (truncated == NULL || strcmp(truncated, "true") != 0 || key == NULL || upload_id == NULL)
        return;
    zd_s3_put_parameter(query, "key-marker", key);
    zd_s3_put_parameter(query, "upload-id-marker", upload_id);
    zd_s3_put_parameter(query, "uploads", "");
}

/* This goes through the uploads of the whole bucket, because MinIO takes a prefix for a whole key.
 */
bool zd_s3_sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err)
{
    zd_s3 *s3 = storage->state;
    ZD_SCOPED(zd_text_free) char *prefix = zd_format("%s/", zd_s3_key(s3, folder));
    ZD_SCOPED(zd_buf_free) zd_buf query = {0};
    zd_s3_put_parameter(&query, "uploads", "");
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    for (int page = 0; query.len > 0 && page < swept_pages_max; page++) {
        zd_s3_request request = {"GET", s3->root, zd_buf_text(&query),
                                 .result = "ListMultipartUploadsResult"};
        /* The listing needs a permission of its own, and a lifecycle rule can do the same job. */
        if (!zd_s3_call(s3, request, &reply, err))
            return reply.http.status == 403 || reply.http.status == 501 ||
                   zd_fail_within(err, "cannot look for unfinished uploads in %s", folder);
        abort_page(s3, &reply.xml, prefix, before);
        ask_for_next_page(&query, &reply.xml);
    }
    return true;
}

/* Making the object */

static void remember_etag(const zd_upload *upload, const char *etag)
{
    zd_s3 *s3 = upload->storage->state;
    ZD_LOCK(&s3->lock);
    if (json_object_size(s3->etags) == etags_max)
        json_object_clear(s3->etags);
    if (etag == NULL || json_object_set_new(s3->etags, upload->path, json_string(etag)) != 0)
        json_object_del(s3->etags, upload->path);
}

/* A wrong guess at the ETag only costs another try. */
static char *condition_for(const zd_upload *upload)
{
    zd_s3 *s3 = upload->storage->state;
    ZD_LOCK(&s3->lock);
    const char *etag = json_string_value(json_object_get(s3->etags, upload->path));
    return !zd_is_atomic(upload)                    ? NULL
           : upload->flags & ZD_PUT_REPLACE && etag ? zd_format("If-Match: %s", etag)
                                                    : zd_format("If-None-Match: *");
}

static bool send_object(const zd_upload *upload, zd_s3_reply *reply, zd_error *err)
{
    upload_state *state = upload->state;
    ZD_SCOPED(zd_text_free) char *condition = condition_for(upload);
    if (state->upload_id == NULL)
        return zd_s3_call(state->s3,
                          (zd_s3_request){"PUT", upload->path, NULL,
                                          ZD_HEADERS(state->id_line, condition),
                                          .body = zd_buf_slice(&state->part)},
                          reply, err);
    ZD_SCOPED(zd_buf_free) zd_buf query = {0}, body = {0};
    zd_s3_put_parameter(&query, "uploadId", state->upload_id);
    zd_buf_printf(&body, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>",
                  zd_buf_text(&state->sent_parts));
    return zd_s3_call(state->s3,
                      (zd_s3_request){"POST", upload->path, zd_buf_text(&query),
                                      ZD_HEADERS(condition), zd_buf_slice(&body),
                                      "CompleteMultipartUploadResult"},
                      reply, err);
}

/* These are the answers to a failed condition, and to the repeat of a completed upload. */
static bool may_have_met_itself(const zd_s3_reply *reply)
{
    return reply->http.status == 412 || zd_s3_is_error(reply, "PreconditionFailed") ||
           zd_s3_is_error(reply, "NoSuchKey") || zd_s3_is_error(reply, "NoSuchUpload");
}

/* Fails with ZD_ERROR_CONFLICT if another object has the name, and with ZD_ERROR_NOT_FOUND if none
 * has. */
static bool check_is_ours(const zd_upload *upload, zd_s3_reply *reply, zd_error *err)
{
    const upload_state *state = upload->state;
    if (!zd_s3_look_up(state->s3, upload->path, reply, err)) {
        if (err->kind != ZD_ERROR_NOT_FOUND)
            err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
        return false;
    }
    const char *id = zd_http_header(&reply->http, id_header);
    return (id != NULL && strcmp(id, state->id) == 0) ||
           zd_fail_as(err, ZD_ERROR_CONFLICT, "another writer has made it");
}

static bool make_object(const zd_upload *upload, zd_error *err)
{
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    for (int tries = upload->flags & ZD_PUT_REPLACE ? replace_tries : 1; tries > 0; tries--) {
        bool ok = send_object(upload, &reply, err);
        if (!ok && reply.http.status == 501 && zd_is_atomic(upload))
            return zd_fail(
                err,
                "the store lacks conditional writes: it answered 501 to one; upgrade it, or use another");
        if (!ok && !may_have_met_itself(&reply))
            return false;
        ok = ok || check_is_ours(upload, &reply, err);
        if (zd_is_atomic(upload))
            remember_etag(upload, zd_http_header(&reply.http, "ETag"));
        if (ok || err->kind == ZD_ERROR_UNKNOWN_OUTCOME)
            return ok;
    }
    /* The object may have been made, and removed since. */
    if (err->kind == ZD_ERROR_NOT_FOUND)
        zd_fail_as(err, ZD_ERROR_UNKNOWN_OUTCOME, "it or its upload was removed meanwhile");
    return false;
}

bool zd_s3_end(zd_upload *upload, bool keep, zd_error *err)
{
    upload_state *state = upload->state;
    bool ok = keep &&
              (((state->upload_id == NULL || send_part(upload, err)) && make_object(upload, err)) ||
               zd_fail_within(err, "cannot write %s", upload->path));
    if (!ok && state->upload_id != NULL)
        abort_multipart(state->s3, upload->path, state->upload_id);
    zd_buf_free(&state->part);
    zd_buf_free(&state->sent_parts);
    free(state->upload_id);
    free(state->id_line);
    free(state->id);
    free(state);
    return ok;
}
