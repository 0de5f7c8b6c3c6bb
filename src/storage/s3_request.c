/* Sends one request to S3, and decides what its reply means. */
#include "s3.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/http/url.h"

#include <nettle/md5.h>
#include <stdlib.h>

/* This outlasts a burst of throttling. After a longer outage, the next flush tries again. */
static const int64_t retry_for = 15 * ZD_SECOND;

void zd_s3_reply_free(zd_s3_reply *reply)
{
    zd_http_response_free(&reply->http);
    zd_xml_free(&reply->xml);
}

const char *zd_s3_key(const zd_s3 *s3, const char *path)
{
    path += strlen(s3->root);
    return path + (*path == '/');
}

void zd_s3_put_parameter(zd_buf *query, const char *name, const char *value)
{
    zd_buf_printf(query, "%s%s=", query->len > 0 ? "&" : "", name);
    zd_put_url_part(query, value);
}

bool zd_s3_is_error(const zd_s3_reply *reply, const char *code)
{
    const char *found = zd_xml_find(&reply->xml, "Error/Code");
    return found != NULL && strcmp(found, code) == 0;
}

static bool is_success(long status)
{
    return status >= 200 && status < 300;
}

/* Besides the usual statuses, these are a body that was damaged or slow on its way, and a
 * conditional write that met another write. */
static bool is_transient(const zd_http_response *response)
{
    if (response->status != 400 && response->status != 409)
        return zd_http_is_transient(response);
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    zd_xml_parse(zd_buf_slice(&response->body), &reply.xml);
    return response->status == 409 || zd_s3_is_error(&reply, "RequestTimeout") ||
           zd_s3_is_error(&reply, "BadDigest") || zd_s3_is_error(&reply, "IncompleteBody") ||
           zd_s3_is_error(&reply, "XAmzContentSHA256Mismatch");
}

/* S3 sends the status of a copy or of a completed upload before it knows the outcome. If that
 * fails, the body is an error, or is cut short. A batch of removals can fail in part. */
static bool is_transient_result(const zd_http_response *response)
{
    if (!is_success(response->status))
        return is_transient(response);
    ZD_SCOPED(zd_xml_free) zd_xml xml = {0};
    zd_xml_parse(zd_buf_slice(&response->body), &xml);
    const char *partial = zd_xml_find(&xml, "DeleteResult/Error/Code");
    return xml.elements.count == 0 || zd_xml_find(&xml, "Error") != NULL ||
           (partial != NULL && strcmp(partial, "AccessDenied") != 0);
}

/* A batch of removals must have this checksum, and so must a put to a bucket with Object Lock. */
static char *checksum_header(zd_slice body)
{
    struct md5_ctx hash;
    uint8_t digest[MD5_DIGEST_SIZE];
    md5_init(&hash);
    md5_update(&hash, body.len, (const uint8_t *)body.data);
    md5_digest(&hash, sizeof digest, digest);
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_base64(&text, (zd_slice){(char *)digest, sizeof digest});
    return zd_format("Content-MD5: %s", zd_buf_text(&text));
}

static bool send_request(zd_s3 *s3, zd_s3_request request, zd_http_response *response,
                         zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf url = {0};
    const char *key = zd_s3_key(s3, request.path);
    zd_buf_printf(&url, "%s%s", s3->bucket_url, *key != '\0' ? "/" : "");
    zd_put_url_path(&url, key);
    if (request.query != NULL)
        zd_buf_printf(&url, "?%s", request.query);

    ZD_SCOPED(zd_names_free) zd_names headers = {0};
    for (const char *const *header = request.headers; header != NULL && *header != NULL; header++)
        ZD_PUSH(headers, zd_format("%s", *header));
    if (request.body.len > 0)
        ZD_PUSH(headers, checksum_header(request.body));
    ZD_PUSH(headers, NULL);

    zd_http_request sent = {request.method,
                            zd_buf_text(&url),
                            (const char *const *)headers.items,
                            request.body,
                            .reply_bytes_max = request.result ? 0 : SIZE_MAX,
                            .retry_for = retry_for,
                            .is_transient = request.result ? is_transient_result : is_transient};
    return zd_aws_send(s3->aws, "s3", s3->client, &sent, response, err);
}

static char *advice_for(const zd_s3 *s3, const zd_s3_reply *reply)
{
    const char *region = zd_http_header(&reply->http, "x-amz-bucket-region");
    if (region == NULL)
        region = zd_xml_find(&reply->xml, "Error/Region");
    if (region != NULL && *region != '\0' && strcmp(region, zd_aws_region(s3->aws)) != 0)
        return zd_format("; the bucket is in %.40s, so set s3.region to that", region);
    if (zd_s3_is_error(reply, "NoSuchBucket"))
        return zd_format("; create the bucket, or correct its name");
    if (zd_s3_is_error(reply, "RequestTimeTooSkewed"))
        return zd_format("; set this machine's clock");
    if (reply->http.status == 403)
        return zd_format("; check the AWS credentials and their permissions");
    return zd_format("%s", reply->xml.elements.count == 0 && reply->http.status < 500
                               ? "; check s3.endpoint"
                               : "");
}

/* Only the error's code is shown, because the rest may quote the request and its token. */
static bool fail_with_reply(const zd_s3 *s3, const zd_s3_reply *reply, bool is_write, zd_error *err)
{
    long status = reply->http.status;
    const char *code = zd_xml_find(&reply->xml, "Error/Code");
    bool is_in_doubt =
        reply->http.may_be_repeat || is_success(status) || (status >= 500 && status != 501);
    ZD_SCOPED(zd_text_free) char *advice = advice_for(s3, reply);
    return zd_fail_as(err,
                      zd_s3_is_error(reply, "NoSuchKey") ? ZD_ERROR_NOT_FOUND
                      : is_write && is_in_doubt          ? ZD_ERROR_UNKNOWN_OUTCOME
                                                         : ZD_ERROR_IO,
                      "%.*s answered %ld %.64s%s", ZD_SHOW(zd_url_host(s3->bucket_url)), status,
                      code ? code : "without an error code of S3", advice);
}

bool zd_s3_call(zd_s3 *s3, zd_s3_request request, zd_s3_reply *reply, zd_error *err)
{
    zd_xml_free(&reply->xml);
    if (!send_request(s3, request, &reply->http, err)) {
        reply->http.status = 0;
        return false;
    }
    bool succeeded = is_success(reply->http.status);
    if (!succeeded || request.result != NULL)
        zd_xml_parse(zd_buf_slice(&reply->http.body), &reply->xml);
    return (succeeded && (request.result == NULL || zd_xml_find(&reply->xml, request.result))) ||
           fail_with_reply(s3, reply, strcmp(request.method, "GET") != 0, err);
}

bool zd_s3_look_up(zd_s3 *s3, const char *path, zd_s3_reply *reply, zd_error *err)
{
    zd_s3_request request = {"GET", path, .headers = ZD_HEADERS("Range: bytes=0-0")};
    /* An empty object has no first byte. */
    return zd_s3_call(s3, request, reply, err) ||
           (reply->http.status == 416 &&
            zd_s3_call(s3, (zd_s3_request){"GET", .path = path}, reply, err));
}
