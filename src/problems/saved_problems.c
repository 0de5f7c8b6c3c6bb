/* Saves problems, and the known fields of the tables' sources. */
#include "zipperd/problems/saved_problems.h"

#include "zipperd/base/log.h"

#include <inttypes.h>
#include <stdlib.h>

static const char group[] = "problems", acknowledgement_subject[] = "acknowledged";

/* The subject is hashed, since it may be any text and the result may be used as a file name. */
static char *record_name(zd_problem_code code, const char *table, const char *subject)
{
    return zd_format("%s/%s-%016" PRIx64, group, zd_problem_names[code],
                     zd_hash(zd_slice_of(subject), zd_hash(zd_slice_of(table ? table : ""), 0)));
}

/* A NULL record deletes the saved one. A saved one that can't be read is replaced. */
static bool put(zd_documents *saved, const char *name, const json_t *record, bool durable,
                zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *old = NULL;
    return (saved->get(saved, name, &old, err) && (old == record || json_equal(old, record))) ||
           saved->put(saved, name, record, durable, err);
}

bool zd_problem_save(zd_documents *saved, zd_problem problem, const char *subject, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(problem.code, problem.table, subject);
    ZD_SCOPED(zd_document_free) json_t *record = zd_problem_to_json(&problem);
    json_object_set_new(record, "subject", zd_document_text(subject));
    return put(saved, name, record, true, err);
}

bool zd_problem_clear(zd_documents *saved, zd_problem_code code, const char *table,
                      const char *subject, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, subject);
    return put(saved, name, NULL, true, err);
}

bool zd_problem_acknowledge(zd_documents *saved, zd_problem_code code, const char *table,
                            zd_problem_extent extent, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, acknowledgement_subject);
    ZD_SCOPED(zd_document_free)
    json_t *record =
        json_pack("{ss ss sI sI}", "acknowledged", zd_problem_names[code], "table", table,
                  "table_id", (json_int_t)extent.table_id, "amount", (json_int_t)extent.amount);
    return put(saved, name, record, true, err);
}

bool zd_problem_is_acknowledged(const zd_saved_problem_list *list, zd_problem_code code,
                                const char *table, zd_problem_extent extent)
{
    ZD_SCOPED(zd_text_free) char *name = record_name(code, table, acknowledgement_subject);
    const json_t *record = json_object_get(list->document, name);
    return zd_member_long(record, "table_id") == extent.table_id &&
           zd_member_long(record, "amount") >= extent.amount;
}

bool zd_saved_problems_list(zd_documents *saved, zd_saved_problem_list *out, zd_error *err)
{
    out->document = json_object();
    if (!saved->list(saved, group, out->document, err))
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

static char *fields_name(const char *table)
{
    return zd_format("source_fields/%s", table);
}

json_t *zd_saved_fields_get(zd_documents *saved, const char *table)
{
    ZD_SCOPED(zd_text_free) char *name = fields_name(table);
    json_t *fields = NULL;
    zd_error failure;
    /* A damaged record must not stop ingestion. The next review writes it again. */
    if (!saved->get(saved, name, &fields, &failure))
        zd_log(ZD_WARNING, "the known fields of \"%s\" start again from its next row: %s", table,
               failure.text);
    return fields;
}

bool zd_saved_fields_put(zd_documents *saved, const char *table, const json_t *fields,
                         zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = fields_name(table);
    return put(saved, name, fields, false, err);
}

bool zd_saved_problems_copy(const zd_config *config, zd_documents *from, zd_documents *to,
                            zd_error *err)
{
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list list = {0};
    bool ok = zd_saved_problems_list(from, &list, err);
    const char *name;
    json_t *record;
    zd_problem problem;
    /* A failing flush or backup belongs to the state that is being replaced. */
    json_object_foreach (list.document, name, record)
        if (!zd_problem_from_json(record, &problem) || zd_problem_can_be_acknowledged(problem.code))
            ok = ok && put(to, name, record, true, err);
    ZD_EACH (table, config->tables) {
        ZD_SCOPED(zd_document_free) json_t *fields = zd_saved_fields_get(from, table->name);
        ok = ok && (fields == NULL || zd_saved_fields_put(to, table->name, fields, err));
    }
    return ok;
}
