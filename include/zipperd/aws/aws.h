/* Finds the credentials, the region and the endpoints where the AWS tools find them. Any thread may
 * use a zd_aws. No message holds a secret. */
#pragma once

#include "zipperd/http/client.h"

typedef struct zd_aws zd_aws;

/* Reads the environment and the shared files, but contacts no server yet. `region` takes precedence
 * over the region that they name, and may be NULL; it is borrowed. Returns NULL on failure. */
zd_aws *zd_aws_new(const char *region, zd_error *err);
/* Accepts NULL. */
void zd_aws_free(zd_aws *aws);

/* us-east-1, if nothing names a region. */
const char *zd_aws_region(const zd_aws *aws);
/* The PEM file of the authorities to trust, or NULL for the system's. */
const char *zd_aws_ca_bundle(const zd_aws *aws);
/* The URL that replaces AWS's own for a service such as "s3", or NULL. */
const char *zd_aws_custom_endpoint(const zd_aws *aws, const char *service);
/* AWS's own host for a service in the region. The caller frees it. */
char *zd_aws_host(const zd_aws *aws, const char *service);

/* Does zd_http_send with a signature for the service. Credentials are fetched when they are first
 * needed, and again before they expire. If the server refuses them and newer ones can be had, the
 * request is sent once more. */
bool zd_aws_send(zd_aws *aws, const char *service, zd_http_client *client,
                 const zd_http_request *request, zd_http_response *response, zd_error *err);
