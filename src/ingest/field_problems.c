/* The problems new_field and missing_field. A review of the decoded rows is compared with what is
 * saved of the source's fields, so that a restart or another node comes to the same result:
 *
 *   fields     every field that the source has had
 *   log_time   of the newest complete row; older rows say nothing of what is missing now
 *   missing    what that row lacked, and what an evolving table names but has never seen; a problem
 *              is saved only when it enters this list, so that one that was acknowledged stays away
 */
#include "internal.h"
#include "unseen_fields.h"

#include "zipperd/base/clock.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

/* A source may use data as field names. Past this limit, one more problem covers all the rest. */
enum { new_fields_listed_max = 20 };
static const char more_fields_subject[] = "";

static void read_names(const json_t *array, zd_names *out)
{
    size_t index;
    const json_t *name;
    json_array_foreach (array, index, name)
        if (json_is_string(name))
            ZD_PUSH(*out, zd_format("%s", json_string_value(name)));
}

zd_mapping *zd_new_mapping(const zd_ingest_state *state, const zd_schema *schema, zd_error *err)
{
    /* Release 0.1.0 kept only the list of fields, under this name. */
    ZD_SCOPED(zd_text_free) char *former_name = zd_format("fields/%u", schema->id);
    ZD_SCOPED(zd_document_free)
    json_t *saved = zd_saved_fields_get(state->problems, schema->table->name), *former = NULL;
    if (saved == NULL && !state->problems->get(state->problems, former_name, &former, err))
        return NULL;
    ZD_SCOPED(zd_names_free) zd_names fields = {0};
    read_names(saved ? json_object_get(saved, "fields") : former, &fields);
    return zd_mapping_new(schema, &fields);
}

static bool table_reads_field(const zd_table *table, const char *field)
{
    ZD_EACH (column, table->columns)
        ZD_EACH (name, column->from)
            if (strcasecmp(*name, field) == 0)
                return true;
    return table->deleted_field != NULL && strcasecmp(table->deleted_field, field) == 0;
}

/* Formats the names as `"a" or "b"`. This text is also the subject of a missing_field problem. */
static char *quote_names(zd_texts names)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    ZD_EACH (name, names)
        zd_buf_printf(&text, "%s\"%s\"", text.len > 0 ? " or " : "", *name);
    return zd_format("%s", zd_buf_text(&text));
}

static bool is_subject(zd_texts names, const char *subject)
{
    ZD_SCOPED(zd_text_free) char *quoted = quote_names(names);
    return strcmp(quoted, subject) == 0;
}

bool zd_field_problem_is_fixed(const zd_table *table, const zd_saved_problem *saved)
{
    if (saved->problem.code == ZD_PROBLEM_NEW_FIELD)
        return table_reads_field(table, saved->subject);
    if (saved->problem.code != ZD_PROBLEM_MISSING_FIELD)
        return false;
    ZD_EACH (column, table->columns)
        if (!column->is_discovered && is_subject(column->from, saved->subject))
            return false;
    return table->deleted_field == NULL ||
           !is_subject(zd_deleted_field_names(table), saved->subject);
}

typedef struct {
    zd_documents *store;
    const zd_saved_problem_list *listed; /* as saved before this review */
    const zd_table *table;
    const zd_review *review;
    json_t *saved;
} comparison;

static bool is_table_problem(const comparison *work, const zd_saved_problem *saved,
                             zd_problem_code code)
{
    const char *table = saved->problem.table;
    return saved->problem.code == code && table != NULL && strcmp(table, work->table->name) == 0;
}

/* `already_listed` is the number of the table's new fields that have a problem so far. */
static bool save_new_field(const comparison *work, const char *field, size_t already_listed,
                           zd_error *err)
{
    bool named = already_listed < new_fields_listed_max;
    const char *table = work->table->name;
    ZD_SCOPED(zd_text_free)
    char *message = named ? zd_format("the source has a new field \"%s\", which no column takes, "
                                      "so its values are not stored",
                                      field)
                          : zd_format("the source has more new fields than are listed; the log "
                                      "names them");
    ZD_SCOPED(zd_text_free)
    char *action = zd_format("Add a column for it, and run `zipperd backfill --table %s` for the "
                             "values that were missed. If you do not need it, run `zipperd "
                             "acknowledge new_field --table %s`.",
                             table, table);
    return zd_problem_save(work->store, (zd_problem){ZD_PROBLEM_NEW_FIELD, table, message, action},
                           named ? field : more_fields_subject, err);
}

/* Names are compared without regard to case. Returns false if the set already had the name. */
static bool add_to_set(json_t *set, const char *name)
{
    ZD_SCOPED(zd_text_free) char *key = zd_format("%s", name);
    for (char *c = key; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
    size_t size = json_object_size(set);
    json_object_set_new_nocheck(set, key, json_true());
    return json_object_size(set) > size;
}

static bool is_among(const zd_names *names, const char *wanted)
{
    ZD_EACH (name, *names)
        if (strcmp(*name, wanted) == 0)
            return true;
    return false;
}

static bool compare_known(const comparison *work, zd_error *err)
{
    json_t *fields = json_object_get(work->saved, "fields");
    ZD_SCOPED(zd_names_free) zd_names old = {0};
    ZD_SCOPED(zd_document_free) json_t *known = json_object();
    read_names(fields, &old);
    ZD_EACH (name, old)
        add_to_set(known, *name);

    size_t listed = 0;
    ZD_EACH (saved, *work->listed)
        listed += is_table_problem(work, saved, ZD_PROBLEM_NEW_FIELD) &&
                  !table_reads_field(work->table, saved->subject);
    ZD_EACH (name, work->review->fields) {
        if (!add_to_set(known, *name))
            continue;
        json_array_append_new(fields, zd_document_text(*name));
        /* Another node may have saved the fields after this one started. */
        bool is_new = old.count > 0 ? !table_reads_field(work->table, *name)
                                    : is_among(&work->review->added, *name);
        if (is_new && !work->table->evolve && !save_new_field(work, *name, listed++, err))
            return false;
    }
    return true;
}

static bool save_missing_field(const comparison *work, const char *subject, const char *nearest,
                               zd_error *err)
{
    const char *table = work->table->name;
    ZD_SCOPED(zd_text_free)
    char *hint = nearest ? zd_format("; the nearest is \"%s\"", nearest) : NULL;
    ZD_SCOPED(zd_text_free)
    char *message = zd_format("the newest rows lack the field %s, which the table reads%s", subject,
                              hint ? hint : "");
    ZD_SCOPED(zd_text_free)
    char *action = zd_format("If it was renamed, add the new name to the column's `from`, and run "
                             "`zipperd backfill --table %s`. If it was dropped, run `zipperd "
                             "acknowledge missing_field --table %s`.",
                             table, table);
    return zd_problem_save(
        work->store, (zd_problem){ZD_PROBLEM_MISSING_FIELD, table, message, action}, subject, err);
}

static bool save_unseen_field(const comparison *work, const char *subject, zd_unseen_field unseen,
                              zd_error *err)
{
    const char *table = work->table->name;
    ZD_SCOPED(zd_text_free)
    char *hint = unseen.nearest ? zd_format("; the nearest is \"%s\"", unseen.nearest) : NULL;
    ZD_SCOPED(zd_text_free)
    char *message = zd_format("no row has had the field \"%s\", which the table reads%s",
                              unseen.name, hint ? hint : "");
    ZD_SCOPED(zd_text_free)
    char *action = zd_format("Correct the name in the config. If the source will have the field "
                             "later, run `zipperd acknowledge missing_field --table %s`.",
                             table);
    return zd_problem_save(
        work->store, (zd_problem){ZD_PROBLEM_MISSING_FIELD, table, message, action}, subject, err);
}

/* Adds the subject of each to `now`. */
static bool compare_unseen(const comparison *work, const zd_names *before, zd_names *now,
                           zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names known = {0};
    read_names(json_object_get(work->saved, "fields"), &known);
    zd_unseen_fields found = zd_find_unseen_fields(work->table, &known);
    bool ok = true;
    ZD_EACH (unseen, found) {
        const char *subject = *ZD_PUSH(*now, quote_names(unseen->from));
        ok = ok && (is_among(before, subject) || save_unseen_field(work, subject, *unseen, err));
    }
    free(found.items);
    return ok;
}

/* Adds to `now` what the newest complete row lacks, and ends the problems of what it has. */
static bool compare_newest_row(const comparison *work, const zd_names *before, zd_names *now,
                               zd_error *err)
{
    ZD_EACH (missing, work->review->missing) {
        ZD_SCOPED(zd_text_free) char *subject = quote_names(missing->names);
        bool was_missing = is_among(before, subject);
        if (is_among(now, subject) || !(was_missing || missing->gone))
            continue;
        ZD_PUSH(*now, zd_format("%s", subject));
        if (!was_missing && !save_missing_field(work, subject, missing->nearest, err))
            return false;
    }
    ZD_EACH (saved, *work->listed)
        if (is_table_problem(work, saved, ZD_PROBLEM_MISSING_FIELD) &&
            !is_among(now, saved->subject) &&
            !zd_problem_clear(work->store, ZD_PROBLEM_MISSING_FIELD, work->table->name,
                              saved->subject, err))
            return false;
    return true;
}

static bool compare_missing(const comparison *work, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names before = {0}, now = {0};
    read_names(json_object_get(work->saved, "missing"), &before);
    if (work->table->evolve && !compare_unseen(work, &before, &now, err))
        return false;

    /* Cap the time, or one row from the future would make all later rows look too old. */
    int64_t log_time = ZD_MIN(work->review->log_time, zd_now());
    const json_t *saved_time = json_object_get(work->saved, "log_time");
    if (work->review->has_complete_row &&
        (saved_time == NULL || log_time >= json_integer_value(saved_time))) {
        json_object_set_new(work->saved, "log_time", json_integer(log_time));
        if (!compare_newest_row(work, &before, &now, err))
            return false;
    } else {
        ZD_EACH (subject, before)
            if (!is_among(&now, *subject))
                ZD_PUSH(now, zd_format("%s", *subject));
    }
    json_t *subjects = json_array();
    ZD_EACH (subject, now)
        json_array_append_new(subjects, zd_document_text(*subject));
    json_object_set_new(work->saved, "missing", subjects);
    return true;
}

static bool names_any_field(const zd_table *table)
{
    ZD_EACH (column, table->columns)
        if (!column->is_discovered)
            return true;
    return table->deleted_field != NULL;
}

static bool review_source(zd_ingest *ingest, const zd_saved_problem_list *listed,
                          zd_mapping *mapping, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_review_free) zd_review review = zd_mapping_review(mapping);
    ZD_EACH (warning, review.warnings) {
        zd_log(ZD_WARNING, "%s", *warning);
        if (console != NULL && console != zd_terminal())
            console->log(console, ZD_WARNING, *warning);
    }
    const zd_table *table = zd_mapping_schema(mapping)->table;
    bool may_be_edited = table->evolve && !ingest->has_reviewed;
    if (review.fields.count == 0 && !may_be_edited)
        return true;

    /* The fields are saved even if the config names none, since a later config may. */
    zd_documents *store = ingest->state->problems;
    ZD_SCOPED(zd_document_free) json_t *saved = zd_saved_fields_get(store, table->name);
    if (saved == NULL && review.fields.count == 0)
        return true;
    if (saved == NULL)
        saved = json_pack("{s[]}", "fields");
    /* The fields are saved last, so that after a crash the next row raises the problem again. */
    comparison work = {store, listed, table, &review, saved};
    return compare_known(&work, err) && (!names_any_field(table) || compare_missing(&work, err)) &&
           zd_saved_fields_put(store, table->name, saved, err);
}

/* A discovered table otherwise gets its mapping only with its next row. */
static void map_tables_that_name_fields(zd_ingest *ingest)
{
    zd_catalog *catalog = ingest->state->catalog;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(catalog);
    ZD_EACH (each, tables) {
        const zd_table *table = *each;
        const zd_schema *schema = zd_catalog_schema(catalog, table);
        if (schema != NULL && zd_table_is_discovered(table) && names_any_field(table))
            zd_mapping_of_discovered(ingest->mappings.items[table->reader->index], schema);
    }
}

bool zd_review_fields(zd_ingest *ingest, zd_console *console, zd_error *err)
{
    assert(zd_is_locked(&ingest->reviewing));
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list listed = {0};
    /* A failure to read the saved problems shows in every report, so it need not stop a flush. */
    (void)zd_saved_problems_list(ingest->state->problems, &listed, &(zd_error){0});
    if (!ingest->has_reviewed)
        map_tables_that_name_fields(ingest);
    zd_mappings tables = {0};
    ZD_EACH (mapping, ingest->mappings)
        if (*mapping != NULL)
            zd_mapping_list_tables(*mapping, &tables);
    bool ok = true;
    ZD_EACH (mapping, tables)
        ok = ok && review_source(ingest, &listed, *mapping, console, err);
    free(tables.items);
    ingest->has_reviewed |= ok;
    return ok;
}
