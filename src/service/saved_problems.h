/* Problems that must outlast the process, since nothing would detect them again. A single machine
 * and each shard keep them in the state. A cluster's nodes have no state of their own, so they
 * share a folder. It has one file for each problem, so the nodes need no lock. Any thread may call
 * these functions. */
#pragma once

#include "zipperd/problem.h"
#include "zipperd/store.h"

#include <pthread.h>

typedef struct {
    zd_store *store; /* both are NULL where nothing has been stored yet */
    char *folder;
    pthread_mutex_t lock; /* held to change the store's document */
} zd_saved_problems;

/* A saved problem is identified by its code, its table and a subject, such as a topic or a field.
 * The subject may be empty. Saving replaces what was saved before. Both do nothing, and are cheap,
 * when there is nothing to change. */
bool zd_problem_save(zd_saved_problems *saved, zd_problem problem, const char *subject,
                     zd_error *err);
bool zd_problem_clear(zd_saved_problems *saved, zd_problem_code code, const char *table,
                      const char *subject, zd_error *err);

/* The size of a problem that is found in the manifest. The amount grows when the problem happens
 * again. A rebuild gives a table a new id. */
typedef struct {
    uint32_t table_id;
    int64_t amount;
} zd_problem_extent;

/* Saves that a user has dealt with such a problem, up to this extent. */
bool zd_problem_acknowledge(zd_saved_problems *saved, zd_problem_code code, const char *table,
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

bool zd_saved_problems_list(zd_saved_problems *saved, zd_saved_problem_list *out, zd_error *err);
bool zd_problem_is_acknowledged(const zd_saved_problem_list *list, zd_problem_code code,
                                const char *table, zd_problem_extent extent);
void zd_saved_problem_list_free(zd_saved_problem_list *list);

/* Gets or saves the known fields of a table's source, which later rows are compared with. *out is
 * NULL if none are saved. If two nodes save at once, the last write wins. */
bool zd_saved_fields_get(zd_saved_problems *saved, const char *table, json_t **out, zd_error *err);
bool zd_saved_fields_put(zd_saved_problems *saved, const char *table, const json_t *fields,
                         zd_error *err);
