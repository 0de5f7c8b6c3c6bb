/* `compare`: merges a sorted dump with the table's keys, on whichever shards have them. */
#pragma once

#include "zipperd/ingest/dump.h"
#include "zipperd/service/service.h"

enum { ZD_EXAMPLES_MAX = 100 };

typedef struct {
    zd_load_options load; /* the table and the files */
    int64_t at;
    bool has_no_escapes; /* as in zd_dump_options */
    bool keeps_corrections;
} zd_compare_options;

typedef struct {
    zd_dump_summary dump;
    uint64_t dump_keys, keys[ZD_VERDICTS];
    /* The lowest keys of each kind, as objects. Each has "key", and a differing one also has
     * "columns", with each one's value in the "table" and in the "dump". */
    json_t *examples[ZD_DIFFERENCES];
    json_t *compared_columns; /* an object whose members are named for them */
    int64_t watermark;        /* the lowest of any shard, or ZD_NO_WATERMARK */
    zd_corrections corrections;
} zd_compare_result;

/* It changes nothing. The caller frees *out whatever the result. */
bool zd_service_compare(zd_service *service, const zd_compare_options *options, zd_console *console,
                        zd_compare_result *out, zd_error *err);
void zd_compare_result_free(zd_compare_result *result);
