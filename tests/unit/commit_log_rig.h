/* The fixture of the tests of the commit log: a log on a storage in memory. */
#pragma once

#include "../support/storage_checks.h"

#include "zipperd/commit_log/commit_log.h"

#define OUTPUT_DIR "/out"
#define MANIFESTS OUTPUT_DIR "/_manifests/0"

typedef struct {
    zd_storage *storage;
    zd_commit_log *log;
    zd_manifest next; /* what the last append left with its caller */
    zd_manifest read; /* what a test has read back */
    single_fault plan;
    zd_error err;
    zd_buf text;
} rig;

static inline zd_commit_log *open_log(zd_storage *storage, uint64_t base)
{
    zd_error err;
    zd_commit_log *log = zd_commit_log_open(storage, OUTPUT_DIR, MANIFESTS, base, &err);
    assert_succeeds(log != NULL, &err);
    return log;
}

static inline void reopen(rig *test, uint64_t base)
{
    zd_commit_log_close(test->log);
    test->log = open_log(test->storage, base);
}

static inline int open_rig(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    test->storage = zd_memory_storage_new();
    reopen(test, 0);
    return 0;
}

static inline int close_rig(void **state)
{
    rig *test = *state;
    zd_commit_log_close(test->log);
    zd_storage_free(test->storage);
    zd_manifest_free(&test->next);
    zd_manifest_free(&test->read);
    zd_buf_free(&test->text);
    free(test);
    return 0;
}
