/* The client of an Iceberg REST catalog. An entry's details are the table's metadata. */
#include "rest_commit.h"
#include "rest_session.h"

#include "zipperd/base/log.h"
#include "zipperd/commit_log/layout.h"
#include "zipperd/iceberg/iceberg.h"

#include <stdlib.h>

static const char metadata_ending[] = ".metadata.json";

typedef struct {
    zd_metastore metastore; /* first, so that it can be cast to this struct */
    const zd_config *config;
    const char *namespace_name;
    zd_rest_session *session;
} rest_catalog;

/* For a request whose reply does not matter. A failure of the kind `harmless` counts as success. */
static bool send_accepting(rest_catalog *self, zd_rest_request request, zd_error_kind harmless,
                           zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *reply = NULL;
    return zd_rest_send(self->session, request, &reply, err) || err->kind == harmless;
}

/* Says what failed, unless the whole catalog is down. */
static bool fail_to(const rest_catalog *self, const char *verb, const char *table, zd_error *err)
{
    return err->kind != ZD_ERROR_RETRY &&
           zd_fail_within(err, "cannot %s %s.%s in the catalog", verb, self->namespace_name, table);
}

static bool check(zd_metastore *metastore, zd_error *err)
{
    rest_catalog *self = (rest_catalog *)metastore;
    return send_accepting(self, (zd_rest_request){"GET", .namespace_name = self->namespace_name},
                          ZD_ERROR_NOT_FOUND, err);
}

/* The specification has no reply for a table whose metadata file is gone. So that is recognized by
 * the exception of Iceberg's Java library, whose message has the path. Returns NULL otherwise. */
static const char *missing_file_message(const json_t *reply)
{
    const json_t *error = json_object_get(reply, "error");
    const char *message = zd_member_text(error, "message");
    bool is_missing = strcmp(zd_member_text(error, "type"), "NotFoundException") == 0;
    return is_missing && strstr(message, metadata_ending) != NULL ? message : NULL;
}

/* The missing file was this output's if it was in output_dir, or if it has moved there. The catalog
 * gives each of its files a random name, so one of that name is the same file. */
static bool identify_unreadable(const zd_config *config, const char *name, const char *message,
                                zd_metastore_entry *out, zd_error *err)
{
    out->exists = out->is_unreadable = true;
    const char *output = strrchr(name, '_') + 1;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%.*s/_iceberg/%s/" ZD_CATALOG_FOLDER "/", (int)(output - 1 - name),
                             name, output),
         *uri = zd_output_uri(config->output_dir, folder);
    const char *start = strstr(message, folder),
               *end = start ? strstr(start, metadata_ending) : NULL;
    /* Hadoop writes a local URI with one slash. */
    ZD_SCOPED(zd_text_free) char *local = zd_format("file:%s/%s", config->output_dir, folder);
    out->is_orphaned = strstr(message, uri) != NULL || strstr(message, local) != NULL;
    if (out->is_orphaned || end == NULL)
        return true;

    ZD_SCOPED(zd_text_free)
    char *moved =
        zd_format("%s/%.*s%s", config->output_dir, (int)(end - start), start, metadata_ending);
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->output_dir, err);
    if (storage == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *metadata = zd_storage_get_json(storage, moved, err);
    out->is_orphaned = metadata != NULL;
    out->is_changed = metadata != NULL && zd_rest_is_changed(metadata);
    return metadata != NULL || err->kind == ZD_ERROR_NOT_FOUND;
}

static bool load(zd_metastore *metastore, const char *name, zd_metastore_entry *out, zd_error *err)
{
    rest_catalog *self = (rest_catalog *)metastore;
    ZD_SCOPED(zd_document_free) json_t *reply = NULL;
    zd_rest_request request = {"GET", self->namespace_name, .table = name};
    if (!zd_rest_send(self->session, request, &reply, err)) {
        const char *missing = missing_file_message(reply);
        return (missing ? identify_unreadable(self->config, name, missing, out, err)
                        : err->kind == ZD_ERROR_NOT_FOUND) ||
               fail_to(self, "load", name, err);
    }
    json_t *metadata = json_object_get(reply, "metadata");
    if (!json_is_object(metadata)) {
        zd_fail_as(err, ZD_ERROR_IO, "the reply has no table metadata");
        return fail_to(self, "load", name, err);
    }
    *out = (zd_metastore_entry){.exists = true,
                                .properties = json_incref(json_object_get(metadata, "properties")),
                                .is_changed = zd_rest_is_changed(metadata),
                                .details = json_incref(metadata)};
    return true;
}

static bool drop(zd_metastore *metastore, const char *name, const zd_metastore_entry *found,
                 zd_error *err)
{
    (void)found; /* the protocol has no conditional drop */
    rest_catalog *self = (rest_catalog *)metastore;
    zd_rest_request request = {"DELETE", self->namespace_name, name,
                               .query = "purgeRequested=false"};
    return send_accepting(self, request, ZD_ERROR_NOT_FOUND, err) ||
           fail_to(self, "drop", name, err);
}

/* It asks first, because a client may be allowed to use a namespace but not to create one. */
static bool provide_namespace(rest_catalog *self, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *reply = NULL, *levels = json_array();
    zd_rest_request lookup = {"GET", .namespace_name = self->namespace_name};
    if (zd_rest_send(self->session, lookup, &reply, err))
        return true;
    bool ok = err->kind == ZD_ERROR_NOT_FOUND;
    ZD_SCOPED(zd_text_free) char *names = zd_format("%s", self->namespace_name);
    for (char *rest = names, *level; ok && (level = strtok_r(rest, ".", &rest)) != NULL;) {
        json_array_append_new(levels, zd_document_text(level));
        ZD_SCOPED(zd_document_free)
        json_t *body = json_pack("{sO s{}}", "namespace", levels, "properties");
        ok = send_accepting(self, (zd_rest_request){"POST", .body = body}, ZD_ERROR_CONFLICT, err);
    }
    return ok || (err->kind != ZD_ERROR_RETRY &&
                  zd_fail_within(err, "cannot create the namespace %s in the catalog",
                                 self->namespace_name));
}

static bool send_commit(rest_catalog *self, const zd_metastore_table *table, const json_t *body,
                        zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *reply = NULL;
    zd_rest_request request = {"POST", self->namespace_name, table->name, .body = body};
    if (zd_rest_send(self->session, request, &reply, err)) {
        if (zd_rest_has_same_ids(json_object_get(reply, "metadata"), table))
            return true;
        zd_fail_as(err, ZD_ERROR_UNKNOWN_OUTCOME,
                   "the catalog's reply does not have the field ids and the partition spec that "
                   "the files need");
    }
    if (err->kind == ZD_ERROR_NOT_FOUND) /* it was dropped meanwhile */
        err->kind = ZD_ERROR_CONFLICT;
    return fail_to(self, "commit to", table->name, err);
}

static bool commit(zd_metastore *metastore, const zd_metastore_table *table,
                   const zd_metastore_entry *found, zd_error *err)
{
    rest_catalog *self = (rest_catalog *)metastore;
    ZD_SCOPED(zd_document_free)
    json_t *update = found->details ? zd_rest_commit_request(found->details, table) : NULL;
    if (update != NULL)
        return json_array_size(json_object_get(update, "updates")) == 0 ||
               send_commit(self, table, update, err);

    if (found->exists)
        zd_log(ZD_WARNING, "%s.%s in the catalog can't be updated in place, so it is created again",
               self->namespace_name, table->name);
    ZD_SCOPED(zd_document_free) json_t *creation = zd_rest_commit_request(NULL, table);
    return (found->exists ? drop(metastore, table->name, found, err)
                          : provide_namespace(self, err)) &&
           send_commit(self, table, creation, err);
}

static void close_catalog(zd_metastore *metastore)
{
    rest_catalog *self = (rest_catalog *)metastore;
    zd_rest_session_free(self->session);
    free(self);
}

zd_metastore *zd_rest_catalog_open(const zd_config *config, const atomic_bool *cancelled)
{
    rest_catalog *self = zd_alloc(1, sizeof *self);
    *self = (rest_catalog){{check, load, commit, drop, close_catalog},
                           config,
                           config->catalog.namespace_name,
                           zd_rest_session_new(config, cancelled)};
    return &self->metastore;
}
