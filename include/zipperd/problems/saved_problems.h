/* Problems that must outlast the process, since nothing would detect them again. They are
 * documents, one for each problem, so the processes that share them need no lock. Any thread may
 * call these functions. */
#pragma once

#include "zipperd/config/config.h"
#include "zipperd/problems/problem.h"
#include "zipperd/storage/documents.h"

/* A saved problem is identified by its code, its table and a subject, such as a topic or a field.
 * The subject may be empty. Saving replaces what was saved before. Both do nothing, and are cheap,
 * when there is nothing to change. */
bool zd_problem_save(zd_documents *saved, zd_problem problem, const char *subject, zd_error *err);
bool zd_problem_clear(zd_documents *saved, zd_problem_code code, const char *table,
                      const char *subject, zd_error *err);

/* The size of a problem that is found in the manifest. The amount grows when the problem happens
 * again. A rebuild gives a table a new id. */
typedef struct {
    uint32_t table_id;
    int64_t amount;
} zd_problem_extent;

/* Saves that a user has dealt with such a problem, up to this extent. */
bool zd_problem_acknowledge(zd_documents *saved, zd_problem_code code, const char *table,
                            zd_problem_extent extent, zd_error *err);

typedef struct {
    zd_problem problem;
    const char *subject;
} zd_saved_problem;

typedef struct {
    zd_saved_problem *items;
    size_t count, capacity;
    json_t *document; /* that the items borrow from */
} zd_saved_problem_list;

bool zd_saved_problems_list(zd_documents *saved, zd_saved_problem_list *out, zd_error *err);
bool zd_problem_is_acknowledged(const zd_saved_problem_list *list, zd_problem_code code,
                                const char *table, zd_problem_extent extent);
void zd_saved_problem_list_free(zd_saved_problem_list *list);

/* Gets or saves the known fields of a table's source, which later rows are compared with. The
 * result is NULL if none are saved. If two nodes save at once, the last write wins. */
json_t *zd_saved_fields_get(zd_documents *saved, const char *table);
bool zd_saved_fields_put(zd_documents *saved, const char *table, const json_t *fields,
                         zd_error *err);

/* Copies the problems that could not be detected again, the acknowledgements and the known
 * fields. */
bool zd_saved_problems_copy(const zd_config *config, zd_documents *from, zd_documents *to,
                            zd_error *err);
