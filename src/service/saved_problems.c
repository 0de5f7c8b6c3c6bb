/* Saves problems and known source fields, in the state or in a cluster's shared folder. */
#include "saved_problems.h"

#include "zipperd/file.h"
#include "zipperd/log.h"
#include "zipperd/relay.h"
#include "zipperd/thread.h"

#include <inttypes.h>
#include <stdlib.h>

static const char document_name[] = "problems", acknowledgement_subject[] = "acknowledged",
                  fields_folder[] = "source_fields";

/* The subject is hashed, since it may be any text and the result may be used as a file name. */
static char *record_name(zd_problem_code code, const char *table, const char *subject)
{
    return zd_format("%s-%016" PRIx64 ".json", zd_problem_names[code],
                     zd_hash(zd_slice_of(subject), zd_hash(zd_slice_of(table ? table : ""), 0)));
}

/* Here and below, a NULL record deletes the saved record. */
static bool put_in_store(zd_saved_problems *saved, const char *name, json_t *record, zd_error *err)
{
    ZD_LOCK(&saved->lock);
    ZD_SCOPED(zd_document_free) json_t *records = NULL;
    if (!zd_store_get(saved->store, document_name, &records, err))
        return false;
    const json_t *old = json_object_get(records, name);
    if (old == record || json_equal(old, record))
        return true;
    if (records == NULL)
        records = json_object();
    if (record != NULL)
        json_object_set(records, name, record);
    else
        json_object_del(records, name);
    return zd_store_put(saved->store, document_name, records, err) &&
           zd_store_sync(saved->store, err);
}

static bool put_in_folder(const char *folder, const char *name, const json_t *record, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, name);
    if (record == NULL)
        return zd_file_remove(path, err);
    ZD_SCOPED(zd_document_free) json_t *old = zd_document_read(path, &(zd_error){0});
    if (json_equal(old, record))
        return true;
    ZD_SCOPED(zd_text_free) char *draft = zd_format("%s/%016" PRIx64 ".tmp", folder, zd_random());
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, record, JSON_COMPACT);
    return zd_folder_make(folder, err) && zd_file_write(draft, zd_buf_slice(&text), err) &&
           zd_file_rename(draft, path, err) && zd_folder_sync(folder, err);
}

static bool put(zd_saved_problems *saved, const char *name, json_t *record, zd_error *err)
{
    if (saved->store != NULL)
        return put_in_store(saved, name, record, err);
    return saved->folder == NULL || put_in_folder(saved->folder, name, record, err);
}

bool zd_problem_save(zd_saved_problems *saved, zd_problem problem, const char *subject,
                     zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(problem.code, problem.table, subject);
    ZD_SCOPED(zd_document_free) json_t *record = zd_problem_to_json(&problem);
    json_object_set_new(record, "subject", zd_document_text(subject));
    return put(saved, name, record, err);
}

bool zd_problem_clear(zd_saved_problems *saved, zd_problem_code code, const char *table,
                      const char *subject, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, subject);
    return put(saved, name, NULL, err);
}

bool zd_problem_acknowledge(zd_saved_problems *saved, zd_problem_code code, const char *table,
                            zd_problem_extent extent, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, acknowledgement_subject);
    ZD_SCOPED(zd_document_free)
    json_t *record =
        json_pack("{ss ss sI sI}", "acknowledged", zd_problem_names[code], "table", table,
                  "table_id", (json_int_t)extent.table_id, "amount", (json_int_t)extent.amount);
    return put(saved, name, record, err);
}

bool zd_problem_is_acknowledged(const zd_saved_problem_list *list, zd_problem_code code,
                                const char *table, zd_problem_extent extent)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, acknowledgement_subject);
    const json_t *record = json_object_get(list->document, name);
    return zd_member_long(record, "table_id") == extent.table_id &&
           zd_member_long(record, "amount") >= extent.amount;
}

static bool read_folder(const char *folder, json_t **records, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_folder_entries(folder, &names, err))
        return false;
    *records = json_object();
    ZD_EACH (name, names) {
        if (strstr(*name, ".json") == NULL)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        json_t *record = zd_document_read(path, err);
        if (record != NULL)
            json_object_set_new(*records, *name, record);
        else if (zd_file_exists(path)) /* Otherwise another node has just cleared it. */
            return false;
    }
    return true;
}

bool zd_saved_problems_list(zd_saved_problems *saved, zd_saved_problem_list *out, zd_error *err)
{
    if (saved->store != NULL ? !zd_store_get(saved->store, document_name, &out->document, err)
                             : saved->folder && !read_folder(saved->folder, &out->document, err))
        return false;
    const char *name;
    const json_t *record;
    zd_problem problem;
    json_object_foreach (out->document, name, record)
        if (zd_problem_from_json(record, &problem))
            ZD_PUSH(*out, (zd_saved_problem){problem, zd_member_text(record, "subject")});
    return true;
}

void zd_saved_problem_list_free(zd_saved_problem_list *list)
{
    free(list->items);
    json_decref(list->document);
}

bool zd_saved_fields_get(zd_saved_problems *saved, const char *table, json_t **out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%s/%s", fields_folder, table);
    *out = NULL;
    if (saved->store != NULL)
        return zd_store_get(saved->store, name, out, err);
    ZD_SCOPED(zd_text_free)
    char *path = saved->folder ? zd_format("%s/%s.json", saved->folder, name) : NULL;
    if (path == NULL || !zd_file_exists(path))
        return true;
    /* A damaged file must not stop a node. The next review writes it again. */
    zd_error failure;
    *out = zd_document_read(path, &failure);
    if (*out == NULL)
        zd_log(ZD_WARNING, "the known fields of \"%s\" start again from its next row: %s", table,
               failure.text);
    return true;
}

bool zd_saved_fields_put(zd_saved_problems *saved, const char *table, const json_t *fields,
                         zd_error *err)
{
    if (saved->store != NULL) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("%s/%s", fields_folder, table);
        return zd_store_put(saved->store, name, fields, err);
    }
    if (saved->folder == NULL)
        return true;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s", saved->folder, fields_folder),
         *name = zd_format("%s.json", table);
    return put_in_folder(folder, name, fields, err);
}

bool zd_copy_saved_problems(const zd_config *config, zd_problems_location from,
                            zd_problems_location to, zd_error *err)
{
    zd_saved_problems source = {from.store, from.folder, PTHREAD_MUTEX_INITIALIZER},
                      target = {to.store, to.folder, PTHREAD_MUTEX_INITIALIZER};
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list list = {0};
    bool ok = zd_saved_problems_list(&source, &list, err);
    const char *name;
    json_t *record;
    zd_problem problem;
    /* A failing flush or backup belongs to the state that is being replaced. */
    json_object_foreach (list.document, name, record)
        if (!zd_problem_from_json(record, &problem) || zd_problem_can_be_acknowledged(problem.code))
            ok = ok && put(&target, name, record, err);
    ZD_EACH (table, config->tables) {
        ZD_SCOPED(zd_document_free) json_t *fields = NULL;
        ok = ok && zd_saved_fields_get(&source, table->name, &fields, err) &&
             (fields == NULL || zd_saved_fields_put(&target, table->name, fields, err));
    }
    return ok;
}
