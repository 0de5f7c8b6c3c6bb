/* The erasure of keys. Its record is written to the output first, and all else follows from that:
 *
 *   1. Each shard finds what the record would cover, which may add digests to it.
 *   2. The record is written. From then on, any writer that starts applies it.
 *   3. Each shard keeps the record's keys out, removes them from its state, and rewrites their
 * files.
 *   4. Each shard purges what it has replaced.
 *   5. The record is marked as finished.
 *
 * A record has keyed digests in place of keys, and no step needs more. So it can be finished after
 * a crash, and applied to an older state, when nobody knows the keys any more. */
#pragma once

#include "zipperd/engine/engine.h"

/* The first half of an HMAC-SHA256. */
typedef struct {
    uint8_t bytes[16];
} zd_keyed_digest;

typedef ZD_LIST(zd_keyed_digest) zd_keyed_digests;

/* A column as it was at the erasure. It may be renamed, widened or taken out of the key later. */
typedef struct {
    const char *name, *field;
    zd_kind kind;
    uint64_t mask; /* a digest of how its values were masked, or 0 if they were clear */
} zd_erased_column;

typedef struct {
    zd_erased_column *items;
    size_t count;
} zd_erased_columns;

enum { ZD_ERASURE_SECRET_BYTES = 32 };

typedef struct {
    const char *table;
    uint64_t id;
    int64_t time;   /* it covers its keys' changes that were logged until then */
    int64_t latest; /* the greatest log time that it covers; see `digests` */
    uint64_t keys;
    uint64_t request; /* the same for two runs of one command */
    uint8_t secret[ZD_ERASURE_SECRET_BYTES];
    zd_erased_columns key;
    zd_erased_columns where; /* the one column that the keys were chosen by, or none */
    /* Of each key, of the value of `where`, and of each erased change that claims a later time than
     * the erasure's, as one from a wrong clock does. */
    zd_keyed_digests digests;
    bool is_finished;
    zd_arena arena;
} zd_erasure;

/* Oldest first. */
typedef ZD_LIST(zd_erasure) zd_erasures;

void zd_erasure_free(zd_erasure *erasure);
void zd_erasures_free(zd_erasures *erasures);

/* Drafting a record */

/* It has the present time and no key. `earlier` may have a secret for it to share. */
zd_erasure zd_erasure_start(const zd_table *table, const zd_erasures *earlier);
/* These two take texts as a user writes them: one for each key column, or one value. */
bool zd_erasure_add_key(zd_erasure *draft, const zd_table *table, const char *const *texts,
                        zd_error *err);
bool zd_erasure_set_where(zd_erasure *draft, const zd_table *table, int column, const char *text,
                          zd_error *err);
/* Call it after those. It drops repeated keys, and counts the others. */
void zd_erasure_end_request(zd_erasure *draft);

/* The caller frees the result. */
json_t *zd_erasure_to_json(const zd_erasure *erasure);
/* The caller frees *out also after a failure. `what` names the document in the error. */
bool zd_erasure_from_json(const json_t *json, const char *what, zd_erasure *out, zd_error *err);

/* The records in OUTPUT_DIR/_erasures */

/* Reads those of one table or, if that is NULL, of all. */
bool zd_erasures_read(zd_storage *output, const zd_config *config, const char *table,
                      zd_erasures *out, zd_error *err);
bool zd_erasure_write(zd_storage *output, const zd_config *config, const zd_erasure *erasure,
                      zd_error *err);
bool zd_erasure_mark_finished(zd_storage *output, const zd_config *config,
                              const zd_erasure *erasure, zd_error *err);
bool zd_output_has_erasures(zd_storage *output, const zd_config *config, bool *out, zd_error *err);
/* Adds `erasure_unfinished` for each table that has such a record. */
bool zd_add_erasure_problems(zd_storage *output, const zd_config *config, zd_problems *problems,
                             zd_error *err);
/* Gives another state the copies of the records that this one has. */
bool zd_erasures_copy(zd_store *from, zd_store *to, zd_error *err);

/* One shard's part */

typedef struct {
    uint64_t keys, changes, dead_letters;
    uint64_t unreadable_keys; /* whose damaged changes may have the value of `where` */
} zd_erasure_extent;

/* These two add to *extent what the shard has stored of the draft's keys, and add to the draft the
 * digests that it lacks. They change nothing. Look for dead letters once the draft has the keys of
 * all shards. */
bool zd_engine_find_erased_keys(zd_engine *engine, const zd_table *table, zd_erasure *draft,
                                zd_console *console, zd_erasure_extent *extent, zd_error *err);
bool zd_engine_find_erased_letters(zd_engine *engine, zd_erasure *draft, zd_erasure_extent *extent,
                                   zd_error *err);

/* Reads the output's records, keeps their keys out from now on, and removes them from the state if
 * that has not been done. A writer also does this when it opens. */
bool zd_engine_follow_erasures(zd_engine *engine, zd_console *console, zd_error *err);
/* Does that, flushes, and rewrites the data files that still have rows of the table's unfinished
 * erasures. */
bool zd_engine_erase(zd_engine *engine, const zd_table *table, zd_console *console, zd_error *err);
/* As zd_add_erasure_problems. A writer answers from memory. */
bool zd_engine_add_erasure_problems(zd_engine *engine, zd_problems *problems, zd_error *err);
