/* The one list of what needs attention. `status`, the page and the metrics all show it, so it holds
 * no row data: no values and no keys. */
#pragma once

#include "zipperd/base/document.h"

/* The list is sorted in this order. */
typedef enum {
    ZD_PROBLEM_KAFKA_DOWN,
    ZD_PROBLEM_INTAKE_STALLED,
    ZD_PROBLEM_TOPIC_MISSING,
    ZD_PROBLEM_MESSAGES_MISSED,
    ZD_PROBLEM_FLUSH_FAILING,
    ZD_PROBLEM_CATALOG_FAILING,
    ZD_PROBLEM_CATALOG_CONFLICT,
    ZD_PROBLEM_BACKUP_FAILING,
    ZD_PROBLEM_ERASURE_UNFINISHED,
    ZD_PROBLEM_KEY_NOT_UNIQUE,
    ZD_PROBLEM_DEAD_LETTERS,
    ZD_PROBLEM_MISSING_FIELD,
    ZD_PROBLEM_NEW_FIELD,
    ZD_PROBLEM_UNUSED_SETTING,
    ZD_PROBLEM_NEW_SNAPSHOT,
    ZD_PROBLEM_TRUNCATE_IGNORED,
    ZD_PROBLEM_WATERMARK_STUCK,
    ZD_PROBLEM_NO_BACKUP,
    ZD_PROBLEM_INVALID_VALUES,
    ZD_PROBLEM_EXPIRED_CHANGES,
    ZD_PROBLEM_REBUILD_UNFINISHED,
    ZD_PROBLEM_CODES,
} zd_problem_code;
extern const char *const zd_problem_names[];

/* Whether the code describes a past event. Only a user can say that such a problem is dealt
 * with. */
bool zd_problem_can_be_acknowledged(zd_problem_code code);

typedef struct {
    zd_problem_code code;
    const char *table;   /* NULL if it is not about one table */
    const char *message; /* what is wrong */
    const char *action;  /* what to do next */
} zd_problem;

/* The list stays sorted. A zeroed struct is an empty list. */
typedef struct {
    zd_problem *items;
    size_t count, capacity;
    zd_arena arena;
} zd_problems;

/* Copies the texts. A problem that the list already has is not added again. */
void zd_problems_add(zd_problems *problems, zd_problem problem);
void zd_problems_free(zd_problems *problems);

/* {code, severity, table, message, action} */
json_t *zd_problem_to_json(const zd_problem *problem);
/* *out borrows from the JSON. Returns false for an unknown code, which a newer release may
 * write. */
bool zd_problem_from_json(const json_t *json, zd_problem *out);

/* Adds each of `more`. */
void zd_problems_add_all(zd_problems *problems, const zd_problems *more);
/* "error", "warning" or "info". */
const char *zd_problem_severity(zd_problem_code code);
