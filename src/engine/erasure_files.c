#include "erasure_files.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

static const char group[] = "erasures", record_ending[] = ".json", mark_ending[] = ".done";

char *zd_erasure_name(const zd_erasure *erasure)
{
    return zd_format("%s.%016" PRIx64, erasure->table, erasure->id);
}

static char *path_of(const zd_config *config, const char *name, const char *ending)
{
    return zd_format("%s/_erasures/%s%s", config->output_dir, name, ending);
}

static bool has_file(const zd_names *files, const char *name, const char *ending)
{
    ZD_SCOPED(zd_text_free) char *wanted = zd_format("%s%s", name, ending);
    ZD_EACH (file, *files)
        if (strcmp(*file, wanted) == 0)
            return true;
    return false;
}

/* Sets *records to a JSON object, which says of each record's name whether it is finished. */
static bool list_records(zd_storage *output, const zd_config *config, json_t **records,
                         zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/_erasures", config->output_dir);
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    bool ok = zd_storage_entries(output, folder, &files, err);
    *records = json_object();
    ZD_EACH (file, files) {
        if (fnmatch("?*.????????????????.json", *file, 0) != 0 || zd_is_temporary(*file))
            continue;
        ZD_SCOPED(zd_text_free)
        char *name = zd_format("%.*s", (int)(strlen(*file) - strlen(record_ending)), *file);
        json_object_set_new(*records, name, json_boolean(has_file(&files, name, mark_ending)));
    }
    return ok;
}

static bool read_record(zd_storage *output, const zd_config *config, const char *name,
                        zd_erasure *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = path_of(config, name, record_ending);
    ZD_SCOPED(zd_document_free) json_t *json = zd_storage_get_json(output, path, err);
    if (json != NULL && zd_erasure_from_json(json, path, out, err))
        return true;
    return zd_fail_as(err, err->kind,
                      "%s. If that file is damaged, move it away, and the next writer whose state "
                      "has the erasure writes it again",
                      err->text);
}

static int compare_times(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_erasure *)a)->time, ((const zd_erasure *)b)->time);
}

static zd_slice table_of(const char *name)
{
    return (zd_slice){name, strcspn(name, ".")};
}

bool zd_erasures_read(zd_storage *output, const zd_config *config, const char *table,
                      zd_erasures *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *records;
    if (!list_records(output, config, &records, err))
        return false;
    const char *name;
    const json_t *is_finished;
    json_object_foreach (records, name, is_finished) {
        if (table != NULL && !zd_slice_is(table_of(name), table))
            continue;
        zd_erasure *erasure = ZD_PUSH(*out, (zd_erasure){0});
        if (!read_record(output, config, name, erasure, err))
            return false;
        erasure->is_finished = json_is_true(is_finished);
    }
    ZD_SORT(*out, compare_times);
    return true;
}

bool zd_erasure_write(zd_storage *output, const zd_config *config, const zd_erasure *erasure,
                      zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *name = zd_erasure_name(erasure), *path = path_of(config, name, record_ending);
    ZD_SCOPED(zd_document_free) json_t *json = zd_erasure_to_json(erasure);
    return zd_storage_put_json(output, path, json, ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
}

bool zd_erasure_mark_finished(zd_storage *output, const zd_config *config,
                              const zd_erasure *erasure, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *name = zd_erasure_name(erasure), *path = path_of(config, name, mark_ending);
    return zd_storage_put(output, path, zd_slice_of(""), ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
}

bool zd_output_has_erasures(zd_storage *output, const zd_config *config, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *records;
    bool ok = list_records(output, config, &records, err);
    *out = json_object_size(records) > 0;
    return ok;
}

static void add_problems(json_t *records, zd_problems *problems)
{
    const char *name;
    const json_t *is_finished;
    json_object_foreach (records, name, is_finished) {
        ZD_SCOPED(zd_text_free) char *table = zd_format("%.*s", ZD_SHOW(table_of(name)));
        if (!json_is_true(is_finished))
            zd_problems_add(
                problems,
                (zd_problem){
                    ZD_PROBLEM_ERASURE_UNFINISHED, table,
                    "an erasure has not finished, so some of its values may still be on disk",
                    "Unless that `zipperd erase` is still running, run it again. Any other erasure of this table finishes it too."});
    }
}

bool zd_add_erasure_problems(zd_storage *output, const zd_config *config, zd_problems *problems,
                             zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *records;
    bool ok = list_records(output, config, &records, err);
    add_problems(records, problems);
    return ok;
}

static bool list_documents(zd_store *store, json_t **out, zd_error *err)
{
    zd_documents *documents = zd_store_documents(store);
    return documents->list(documents, group, *out = json_object(), err);
}

bool zd_erasures_copy(zd_store *from, zd_store *to, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *documents;
    bool ok = list_documents(from, &documents, err);
    const char *name;
    const json_t *document;
    json_object_foreach (documents, name, document)
        ok = ok && zd_store_put(to, name, document, err);
    return ok;
}

/* Takes the state's records, and removes their names from `records`. An output that has lost one is
 * written again from the state, so that erasure needs no more work. */
static bool take_stored(zd_storage *output, const zd_config *config, zd_store *store,
                        json_t *records, zd_erasures *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *documents;
    if (!list_documents(store, &documents, err))
        return false;
    const char *whole_name;
    const json_t *document;
    json_object_foreach (documents, whole_name, document) {
        const char *name = whole_name + sizeof group;
        zd_erasure *erasure = ZD_PUSH(*out, (zd_erasure){0});
        const json_t *is_finished = json_object_get(records, name);
        if (!zd_erasure_from_json(document, "the state's record of an erasure", erasure, err) ||
            (is_finished == NULL && !(zd_erasure_mark_finished(output, config, erasure, err) &&
                                      zd_erasure_write(output, config, erasure, err))))
            return false;
        erasure->is_finished = !json_is_false(is_finished);
        json_object_del(records, name);
    }
    return true;
}

bool zd_erasures_exchange(zd_storage *output, const zd_config *config, zd_store *store,
                          zd_erasures *out, zd_problems *problems, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *records;
    if (!list_records(output, config, &records, err))
        return false;
    add_problems(records, problems);
    if (!take_stored(output, config, store, records, out, err))
        return false;
    const char *name;
    const json_t *is_finished;
    json_object_foreach (records, name, is_finished) {
        zd_erasure *erasure = ZD_PUSH(*out, (zd_erasure){0});
        if (!read_record(output, config, name, erasure, err))
            return false;
        erasure->is_finished = json_is_true(is_finished);
        ZD_SCOPED(zd_text_free) char *whole_name = zd_format("%s/%s", group, name);
        ZD_SCOPED(zd_document_free) json_t *document = zd_erasure_to_json(erasure);
        if (!zd_store_put(store, whole_name, document, err))
            return false;
    }
    return true;
}
