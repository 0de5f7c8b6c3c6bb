/* The requests of one client to an Iceberg REST catalog: the catalog's config, authentication, and
 * what each kind of reply means. */
#pragma once

#include "clients.h"

typedef struct zd_rest_session zd_rest_session;

/* As zd_metastore_open. */
zd_rest_session *zd_rest_session_new(const zd_config *config, const atomic_bool *cancelled);
void zd_rest_session_free(zd_rest_session *session);

/* Fetches the catalog's config, unless the session has it already. */
bool zd_rest_connect(zd_rest_session *session, zd_error *err);

typedef struct {
    const char *method;
    /* The request is for the list of namespaces if this is NULL. Its levels have dots between them.
     */
    const char *namespace_name;
    const char *table;  /* or NULL for the namespace itself */
    const char *query;  /* encoded, or NULL */
    const json_t *body; /* or NULL */
} zd_rest_request;

/* Connects if needed, and fails unless the reply is a success. The kinds of failure are those of
 * metastore.h, and ZD_ERROR_NOT_FOUND for a 404. *reply is the reply's JSON, also after a failure,
 * or NULL if it has none. The caller frees it. */
bool zd_rest_send(zd_rest_session *session, zd_rest_request request, json_t **reply, zd_error *err);
