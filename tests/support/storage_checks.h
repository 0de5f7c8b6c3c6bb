/* Checks on errors and on the files of a storage, and a plan of faults for the in-memory one. */
#pragma once

#include "checks.h"

#include "zipperd/storage/in_memory.h"

#include <stdatomic.h>
#include <stdlib.h>

/* `err` points to the error that the call fills in. */
#define assert_succeeds(call, err)                         \
    do {                                                   \
        if (!(call))                                       \
            fail_msg("%s failed: %s", #call, (err)->text); \
    } while (0)

/* The error is cleared first, so that an earlier failure can't pass for this one. */
#define assert_fails_as(call, err, wanted)     \
    do {                                       \
        *(err) = (zd_error){0};                \
        assert_false(call);                    \
        assert_int_equal((err)->kind, wanted); \
    } while (0)

/* Replaces the contents of `out` with the names, separated by spaces. */
static inline const char *join_names(zd_buf *out, const zd_names *names)
{
    out->len = 0;
    ZD_EACH (name, *names)
        zd_buf_printf(out, "%s%s", out->len > 0 ? " " : "", *name);
    return zd_buf_text(out);
}

static inline const char *list_files(zd_buf *out, zd_storage *storage, const char *folder)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error err;
    assert_succeeds(zd_storage_list(storage, folder, &names, &err), &err);
    return join_names(out, &names);
}

static inline size_t count_files(zd_storage *storage, const char *folder)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error err;
    assert_succeeds(zd_storage_list(storage, folder, &names, &err), &err);
    return names.count;
}

static inline void put_text(zd_storage *storage, const char *path, const char *text)
{
    zd_error err;
    assert_succeeds(zd_storage_put(storage, path, zd_slice_of(text), 0, &err), &err);
}

enum { any_operation = -1 };

/* A fault that hits one operation. A commit writes on several threads, so the count is atomic. */
typedef struct {
    zd_storage_fault fault;
    int operation; /* a zd_operation, or any_operation */
    int nth;       /* of the operations of that kind, from 1 */
    atomic_int seen;
} single_fault;

static inline zd_storage_fault hit_once(void *context, zd_operation operation, const char *path)
{
    (void)path;
    single_fault *plan = context;
    bool counts = plan->operation == any_operation || plan->operation == (int)operation;
    return counts && ++plan->seen == plan->nth ? plan->fault : ZD_NO_FAULT;
}

/* The storage borrows `plan`. */
static inline void plan_fault(zd_storage *storage, single_fault *plan, zd_storage_fault fault,
                              int operation, int nth)
{
    plan->fault = fault;
    plan->operation = operation;
    plan->nth = nth;
    plan->seen = 0;
    zd_memory_storage_set_plan(storage, hit_once, plan);
}
