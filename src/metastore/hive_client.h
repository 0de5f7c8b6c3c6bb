/* Calls Hive Metastore over TCP, on one of the servers that the config names. */
#pragma once

#include "hive_api.h"

#include "zipperd/config/config.h"

#include <stdatomic.h>

typedef struct {
    const zd_catalog_settings *settings;
    const atomic_bool *cancelled;
    char *user;     /* whom the metastore acts as, when it touches the file system */
    char *database; /* in lower case, as the metastore keeps it */
    size_t server;  /* the index of the one in use, or of the next one to try */
    int socket;     /* -1 while there is no connection */
    int32_t sequence;
} zd_hive_client;

/* Makes no connection yet. */
zd_hive_client zd_hive_client_of(const zd_config *config, const atomic_bool *cancelled);
void zd_hive_client_free(zd_hive_client *client);

/* Makes one call, and connects first if need be. It takes the reference to `arguments`. Unless
 * `success` is NULL, it sets *success to what the call returned, and the caller frees that.
 *
 * If no reply came, the kind of the failure is ZD_ERROR_RETRY or ZD_ERROR_UNKNOWN_OUTCOME. If the
 * reply is an exception, it is ZD_ERROR_NOT_FOUND, ZD_ERROR_CONFLICT or ZD_ERROR_OTHER. */
bool zd_hive_call(zd_hive_client *client, zd_hive_method method, json_t *arguments,
                  json_t **success, zd_error *err);

/* Returns a copy in lower case, as the metastore keeps names. The caller frees it. */
char *zd_hive_name(const char *name);
