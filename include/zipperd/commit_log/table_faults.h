/* The tables whose part of the output can't be written. Each step of a flush that works on one
 * table's files notes its failure here, and goes on with the other tables. Later steps skip a table
 * that is listed. Any thread may add and look up tables. */
#pragma once

#include "zipperd/storage/storage.h"

#include <pthread.h>

typedef struct {
    char *table;
    zd_error cause;
} zd_table_fault;

typedef struct {
    zd_storage *storage;
    const char *probe_folder; /* which belongs to no table */

    pthread_mutex_t lock; /* guards the rest */
    size_t tables;        /* how many the output has. With 0, no failure is one table's. */
    bool is_total;        /* the storage has failed as a whole */
    ZD_LIST(zd_table_fault) list;
} zd_table_faults;

/* Empties the list, so that all tables are tried again. */
void zd_table_faults_reset(zd_table_faults *faults, size_t tables);
/* Lists the table, and returns true, if the failure concerns only that table. It does not if all
 * the other tables have failed too, or if the storage refuses a small file elsewhere. So an outage
 * costs one more request, however many tables there are. `faults` may be NULL for both functions.
 */
bool zd_table_faults_add(zd_table_faults *faults, const char *table, const zd_error *failure);
bool zd_table_faults_have(zd_table_faults *faults, const char *table);
/* Lists a table that has not failed, so that it is skipped all the same. */
void zd_table_faults_skip(zd_table_faults *faults, const char *table);

/* The table that a path below the output directory belongs to, or an empty text. The caller frees
 * it. */
char *zd_table_of_path(const char *path);
