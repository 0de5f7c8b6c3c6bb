#include "definitions.h"

#include "outline.h"

#include "zipperd/base/thread.h"

static bool check_generation(const zd_definitions *definitions, uint64_t newest, zd_error *err)
{
    return newest == definitions->generation ||
           zd_fail_as(
               err, ZD_ERROR_RETRY,
               "a reload or a rebuild has changed the cluster's tables since this process read its config");
}

bool zd_definitions_check_current(const zd_definitions *definitions, zd_error *err)
{
    return check_generation(definitions, definitions->log->generation, err);
}

static json_t *read_newest(void *context, zd_error *err)
{
    zd_definitions *definitions = context;
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(definitions->log);
    return check_generation(definitions, zd_member_unsigned(document, "generation"), err)
               ? zd_document_hold(document)
               : NULL;
}

static void note_new_catalog(json_t *next)
{
    json_object_set(next, "catalog_revision", json_object_get(next, "revision"));
}

typedef struct {
    const zd_definitions *definitions;
    const json_t *seen;
    json_t *changes;
} proposal;

static bool add_entries(void *context, json_t *next, zd_error *err)
{
    const proposal *work = context;
    if (zd_member_long(next, "catalog_revision") != zd_member_long(work->seen, "catalog_revision"))
        return zd_fail_as(err, ZD_ERROR_CONFLICT, "another node has changed the tables");
    uint64_t rebuild = work->definitions->rebuild;
    if (rebuild != 0 && zd_member_hex(next, "rebuild") != rebuild)
        return zd_fail(err, "another rebuild has taken the place of this one");
    ZD_SCOPED(zd_document_free) json_t *changes = json_deep_copy(work->changes);
    json_object_update(json_object_get(next, "tables"), json_object_get(changes, "tables"));
    json_object_update(json_object_get(next, "spare"), json_object_get(changes, "spare"));
    json_object_set(next, "last_id", json_object_get(changes, "last_id"));
    note_new_catalog(next);
    return true;
}

static bool commit_entries(void *context, const json_t *seen, json_t *changes, zd_error *err)
{
    zd_definitions *definitions = context;
    bool ok = zd_metadata_log_update(definitions->log, add_entries,
                                     &(proposal){definitions, seen, changes}, err);
    ZD_LOCK(&definitions->lock);
    definitions->failure = ok || err->kind == ZD_ERROR_CONFLICT ? (zd_error){0} : *err;
    return ok;
}

zd_error zd_definitions_failure(zd_definitions *definitions)
{
    ZD_LOCK(&definitions->lock);
    return definitions->failure;
}

/* Another release may have stored the entries, and have read the same config in another way. */
static bool commit_if_different(zd_definitions *definitions, const json_t *document, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *own = zd_catalog_to_json(definitions->catalog);
    const json_t *stored = json_object_get(document, "tables"), *entry;
    const char *name;
    json_object_foreach (json_object_get(own, "tables"), name, entry)
        if (json_array_size(json_object_get(entry, "layouts")) !=
            json_array_size(json_object_get(json_object_get(stored, name), "layouts")))
            return commit_entries(definitions, document, own, err);
    return true;
}

bool zd_definitions_open(zd_definitions *out, zd_metadata_log *log, const zd_config *config,
                         zd_definitions_purpose purpose, const char *rebuilding, zd_error *err)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    zd_catalog_options options = {rebuilding, .may_add_masks = purpose == ZD_TO_TRY,
                                  .keeps_shards = purpose == ZD_TO_REBUILD};
    *out = (zd_definitions){log,
                            config,
                            zd_catalog_open(config, document, options, err),
                            zd_member_unsigned(document, "generation"),
                            zd_member_unsigned(document, "revision"),
                            .first = zd_document_hold(document),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (out->catalog == NULL || purpose == ZD_TO_TRY)
        return out->catalog != NULL;
    zd_catalog_share(out->catalog,
                     (zd_catalog_log){out, read_newest, commit_entries, purpose == ZD_TO_REBUILD},
                     document);
    out->is_shared = true;
    return purpose == ZD_TO_REBUILD || commit_if_different(out, document, err);
}

void zd_definitions_close(zd_definitions *definitions)
{
    zd_catalog_free(definitions->catalog);
    zd_document_release(&definitions->first);
    definitions->catalog = NULL;
}

bool zd_definitions_refresh(zd_definitions *definitions, zd_error *err)
{
    if (!zd_metadata_log_refresh(definitions->log, err))
        return false;
    uint64_t revision = definitions->log->revision;
    if (!zd_definitions_check_current(definitions, err) ||
        (definitions->is_shared && !zd_catalog_follow(definitions->catalog, err)))
        return false;
    ZD_LOCK(&definitions->lock);
    definitions->revision = ZD_MAX(definitions->revision, revision);
    return true;
}

bool zd_definitions_reach(zd_definitions *definitions, uint64_t revision, zd_error *err)
{
    return definitions->revision >= revision ||
           (zd_definitions_refresh(definitions, err) &&
            (definitions->revision >= revision ||
             zd_fail(err,
                     "%s lacks the table definitions that another node has used; check that "
                     "all nodes share output_dir",
                     definitions->config->output_dir)));
}

bool zd_definitions_check_undisturbed(const zd_definitions *definitions, zd_error *err)
{
    if (!zd_metadata_log_refresh(definitions->log, err))
        return false;
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(definitions->log);
    return check_generation(definitions, zd_member_unsigned(document, "generation"), err) &&
           zd_check_no_other_rebuild(document, definitions->rebuild, err);
}

bool zd_check_no_new_masks(const json_t *document, const zd_config *config, zd_error *err)
{
    ZD_EACH (table, config->masked_tables) {
        const json_t *stored = json_object_get(json_object_get(document, "tables"), (*table)->name);
        if (stored != NULL && zd_member_hex(stored, "masks") != (*table)->masks &&
            !zd_only_replaces_masks(config, *table, stored))
            return zd_fail_usage(
                err,
                "%s:%d: \"%s\" has a new mask, which a running cluster can't apply to all "
                "that it has stored; stop the nodes and run `zipperd reshard`",
                config->path, (*table)->line, (*table)->name);
    }
    return true;
}

void zd_start_generation(json_t *next)
{
    json_object_clear(json_object_get(next, "spare"));
    json_object_del(next, "rebuild");
    json_object_set(next, "generation", json_object_get(next, "revision"));
    note_new_catalog(next);
}

bool zd_configure_cluster(json_t *next, const zd_config *config, zd_error *err)
{
    const json_t *outline = json_object_get(next, "outline");
    if (json_object_get(next, "reshard") != NULL)
        return zd_fail(err, "`zipperd reshard` is at work in %s; wait for it", config->output_dir);
    if (json_object_get(next, "rebuild") == NULL && zd_outline_check(outline, config, err))
        return true;
    if (!zd_outline_check_fixed(outline, config, err) || !zd_check_no_new_masks(next, config, err))
        return false;
    zd_start_generation(next);
    zd_catalog *catalog =
        zd_catalog_open(config, next, (zd_catalog_options){.keeps_shards = true}, err);
    if (catalog == NULL)
        return false;
    ZD_SCOPED(zd_document_free) json_t *stored = zd_catalog_to_json(catalog);
    zd_catalog_free(catalog);
    json_object_update(next, stored);
    json_object_set_new(next, "outline", zd_outline_to_json(config));
    return true;
}
