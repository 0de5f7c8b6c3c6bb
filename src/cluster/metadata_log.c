/* A record is {"format", "id", "changes"}. The changes have the members that differ, with null for
 * one that is gone, and likewise for the members of an object. A checkpoint is a record whose
 * changes start from nothing, so that a process need not read all the records. None is ever
 * deleted. */
#include "metadata_log.h"

#include "migration.h"
#include "outline.h"

#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>

enum { record_format = 1, records_per_checkpoint = 64, unknown_outcomes_max = 3 };

zd_metadata_log zd_metadata_log_new(const zd_cluster_metadata *metadata)
{
    return (zd_metadata_log){metadata, .io = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
}

void zd_metadata_log_free(zd_metadata_log *log)
{
    zd_document_release(&log->document);
    ZD_EACH (document, log->replaced)
        zd_document_release(document);
    free(log->replaced.items);
    *log = zd_metadata_log_new(log->metadata);
}

json_t *zd_metadata_log_read(zd_metadata_log *log)
{
    ZD_LOCK(&log->lock);
    return zd_document_hold(log->document);
}

static void free_replaced(zd_metadata_log *log)
{
    size_t kept = 0;
    ZD_EACH (document, log->replaced) {
        if (zd_document_has_one_holder(*document))
            json_decref(*document);
        else
            log->replaced.items[kept++] = *document;
    }
    log->replaced.count = kept;
}

static void set_document(zd_metadata_log *log, json_t *document)
{
    free_replaced(log);
    ZD_LOCK(&log->lock);
    if (log->document != NULL)
        ZD_PUSH(log->replaced, log->document);
    log->document = document;
    log->generation = zd_member_unsigned(document, "generation");
    log->revision = zd_member_unsigned(document, "revision");
}

static bool is_checkpoint(uint64_t revision)
{
    return revision % records_per_checkpoint == 1;
}

static char *record_path(const zd_metadata_log *log, uint64_t revision)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(log->metadata,
                                            is_checkpoint(revision) ? "log/checkpoints" : "log");
    return zd_manifest_path(folder, revision);
}

/* Copies the members too, but shares what lies deeper. `document` may be NULL. */
static json_t *editable_copy(json_t *document)
{
    json_t *copy = json_object(), *member;
    const char *name;
    json_object_foreach (document, name, member)
        json_object_set_new(copy, name, json_copy(member));
    return copy;
}

static json_t *find_changes(json_t *old, json_t *now, bool is_member)
{
    json_t *changes = json_object(), *value;
    const char *name;
    json_object_foreach (old, name, value)
        if (json_object_get(now, name) == NULL)
            json_object_set_new(changes, name, json_null());
    json_object_foreach (now, name, value) {
        json_t *before = json_object_get(old, name);
        if (!json_equal(before, value))
            json_object_set_new(changes, name,
                                !is_member && json_is_object(before)
                                    ? find_changes(before, value, true)
                                    : json_incref(value));
    }
    return changes;
}

static void apply_changes(json_t *document, json_t *changes, bool is_member)
{
    const char *name;
    json_t *value;
    json_object_foreach (changes, name, value) {
        json_t *before = json_object_get(document, name);
        if (json_is_null(value))
            json_object_del(document, name);
        else if (!is_member && json_is_object(before))
            apply_changes(before, value, true);
        else
            json_object_set(document, name, value);
    }
}

/* Fails with ZD_ERROR_NOT_FOUND if there is no such record yet. The caller of this function, and of
 * all that use it, holds `io`. */
static bool read_record(zd_metadata_log *log, uint64_t revision, uint64_t *id, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = record_path(log, revision);
    ZD_SCOPED(zd_document_free)
    json_t *record = zd_storage_get_json(log->metadata->storage, path, err);
    if (record == NULL)
        return false;
    if (zd_member_long(record, "format") > record_format)
        return zd_fail(
            err, "%s has format %" PRId64 ", and this zipperd reads up to %d; run a newer release",
            path, zd_member_long(record, "format"), record_format);
    json_t *changes = json_object_get(record, "changes");
    if (zd_member_long(changes, "revision") != (int64_t)revision)
        return zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", path);
    json_t *next = editable_copy(is_checkpoint(revision) ? NULL : log->document);
    apply_changes(next, changes, false);
    set_document(log, next);
    *id = zd_member_hex(record, "id");
    return true;
}

static json_t *object_or_empty(const json_t *parent, const char *name)
{
    json_t *member = json_object_get(parent, name);
    return member ? json_deep_copy(member) : json_object();
}

static json_t *initial_document(const json_t *initial)
{
    const json_t *catalog = json_object_get(initial, "catalog"),
                 *sources = json_object_get(initial, "sources");
    /* clang-format off */
    return json_pack("{so so s{} sI s{} so sI s{}}",
        "outline", object_or_empty(initial, "outline"),
        "tables", object_or_empty(catalog, "tables"),
        "spare",
        "last_id", (json_int_t)zd_member_long(catalog, "last_id"),
        "first_offsets",
        "sources", object_or_empty(sources, "partitions"),
        "last_source", (json_int_t)zd_member_long(sources, "last"),
        "purges");
    /* clang-format on */
}

static bool read_start(zd_metadata_log *log, zd_error *err)
{
    const zd_cluster_metadata *metadata = log->metadata;
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "log/checkpoints");
    uint64_t oldest, newest = 0;
    if (metadata->token != 0 &&
        !zd_manifest_range(metadata->storage, folder, &oldest, &newest, err))
        return false;
    if (newest > 0)
        return read_record(log, newest, &(uint64_t){0}, err);
    json_t *document = initial_document(metadata->initial);
    if (!zd_migrate_source_numbers(metadata, document, err)) {
        json_decref(document);
        return false;
    }
    set_document(log, document);
    return true;
}

static bool read_new_records(zd_metadata_log *log, zd_error *err)
{
    if (log->document == NULL && !read_start(log, err))
        return false;
    if (log->metadata->token == 0)
        return true;
    while (read_record(log, log->revision + 1, &(uint64_t){0}, err))
        continue;
    return err->kind == ZD_ERROR_NOT_FOUND;
}

bool zd_metadata_log_refresh(zd_metadata_log *log, zd_error *err)
{
    ZD_LOCK(&log->io);
    return read_new_records(log, err);
}

/* Takes in the record that has won the next number, and sets *is_ours if that is this one. */
static bool put_record(zd_metadata_log *log, json_t *changes, bool *is_ours, zd_error *err)
{
    uint64_t revision = log->revision + 1, id = zd_random(), winner;
    ZD_SCOPED(zd_text_free) char *path = record_path(log, revision);
    ZD_SCOPED(zd_document_free)
    json_t *record = json_pack("{si so sO}", "format", record_format, "id", zd_document_hex(id),
                               "changes", changes);
    zd_storage *storage = log->metadata->storage;
    for (int tries = 1;
         !zd_storage_put_json(storage, path, record, ZD_PUT_IF_ABSENT | ZD_PUT_SYNC, err) &&
         err->kind != ZD_ERROR_CONFLICT;
         tries++)
        if (err->kind != ZD_ERROR_UNKNOWN_OUTCOME || tries == unknown_outcomes_max)
            return false;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_folder_of(path);
    if (!zd_storage_sync_folder(storage, folder, err) || !read_record(log, revision, &winner, err))
        return false;
    *is_ours = winner == id;
    return true;
}

bool zd_metadata_log_update(zd_metadata_log *log, zd_metadata_edit *edit, void *context,
                            zd_error *err)
{
    ZD_LOCK(&log->io);
    for (bool is_done = false; !is_done;) {
        if (!read_new_records(log, err))
            return false;
        ZD_SCOPED(zd_document_free) json_t *next = editable_copy(log->document);
        json_object_set_new(next, "revision", json_integer((json_int_t)log->revision + 1));
        if (!edit(context, next, err))
            return false;
        ZD_SCOPED(zd_document_free) json_t *changes = find_changes(log->document, next, false);
        is_done = json_object_size(changes) == 1;
        if (!is_done &&
            !(zd_cluster_metadata_check_current(log->metadata, err) &&
              put_record(log, is_checkpoint(log->revision + 1) ? next : changes, &is_done, err)))
            return false;
    }
    return true;
}

bool zd_metadata_log_check_reshard(zd_metadata_log *log, uint64_t id, zd_error *err)
{
    if (!zd_metadata_log_refresh(log, err) ||
        !zd_cluster_metadata_check_current(log->metadata, err))
        return false;
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    return zd_member_hex(document, "reshard") == id ||
           zd_fail_as(
               err, ZD_ERROR_LOCKED,
               "`zipperd reshard` is at work in %s; wait for it or, if it was interrupted, run it again",
               log->metadata->output_dir);
}

bool zd_metadata_log_check_outline(zd_metadata_log *log, const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    return zd_outline_check(json_object_get(document, "outline"), config, err);
}

bool zd_check_no_other_rebuild(const json_t *document, uint64_t id, zd_error *err)
{
    return json_object_get(document, "rebuild") == NULL ||
           zd_member_hex(document, "rebuild") == id ||
           zd_fail(err, "the cluster is busy with a rebuild; run this again when that is done. If "
                        "it was interrupted, `zipperd reload` gives it up");
}
