/* What the files of the S3 driver share. A storage is one bucket, and a path is s3://BUCKET/KEY. */
#pragma once

#include "driver.h"

#include "zipperd/aws/aws.h"
#include "zipperd/aws/xml.h"

#include <pthread.h>

typedef struct {
    zd_aws *aws;
    zd_http_client *client;
    char *root;       /* s3://BUCKET */
    char *bucket_url; /* it does not end with a slash */

    pthread_mutex_t lock; /* guards the rest */
    json_t *etags;        /* of the latest atomic puts, by path */
    zd_names removals;    /* the paths that are queued */
} zd_s3;

/* s3_request.c */

typedef struct {
    const char *method;
    const char *path;           /* the object's, or the root for a request to the bucket */
    const char *query;          /* encoded and sorted, or NULL */
    const char *const *headers; /* as in zd_http_request */
    zd_slice body;
    /* The root element that a successful reply must have, or NULL if the reply is not XML. */
    const char *result;
} zd_s3_request;

/* Initialize it to zero. */
typedef struct {
    zd_http_response http;
    zd_xml xml; /* of a result or an error */
} zd_s3_reply;

void zd_s3_reply_free(zd_s3_reply *reply);
/* Sends the request, with retries. Unless it succeeds, this fails with:
 *
 *   ZD_ERROR_NOT_FOUND        if the server says that the key does not exist
 *   ZD_ERROR_UNKNOWN_OUTCOME  if it is a write that may have taken effect
 *   ZD_ERROR_IO               otherwise */
bool zd_s3_call(zd_s3 *s3, zd_s3_request request, zd_s3_reply *reply, zd_error *err);
/* Whether the reply is an error with this code. */
bool zd_s3_is_error(const zd_s3_reply *reply, const char *code);
const char *zd_s3_key(const zd_s3 *s3, const char *path);
/* Appends NAME=VALUE to a query. */
void zd_s3_put_parameter(zd_buf *query, const char *name, const char *value);
/* Gets an object's headers. Unlike the reply to a HEAD request, this one tells a missing key from
 * a missing bucket or a proxy's 404. */
bool zd_s3_look_up(zd_s3 *s3, const char *path, zd_s3_reply *reply, zd_error *err);

/* The rest are members of the driver. */

/* s3_upload.c */
bool zd_s3_create(zd_upload *upload, zd_error *err);
bool zd_s3_write(zd_upload *upload, zd_slice bytes, zd_error *err);
bool zd_s3_end(zd_upload *upload, bool keep, zd_error *err);
/* Aborts the multipart uploads at any depth below the folder. */
bool zd_s3_sweep(zd_storage *storage, const char *folder, int64_t before, zd_error *err);

/* s3_list.c */
bool zd_s3_list(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                zd_error *err);
bool zd_s3_entries_after(zd_storage *storage, const char *folder, const char *name, zd_names *out,
                         zd_error *err);
bool zd_s3_has_objects(zd_s3 *s3, const char *folder, bool *out, zd_error *err);
/* Adds the paths of all objects below the folder, including the markers of folders. */
bool zd_s3_list_objects(zd_s3 *s3, const char *folder, zd_names *out, zd_error *err);
