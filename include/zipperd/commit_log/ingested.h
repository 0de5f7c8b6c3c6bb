/* A commit's record of what went into the tables. A state that is behind the files compares it with
 * its own, to learn what it lacks. */
#pragma once

#include "zipperd/store/store.h"

/* An input other than live ingestion. */
typedef struct {
    enum {
        ZD_INPUT_LOAD,
        ZD_INPUT_RETRY,
        ZD_INPUT_BACKFILL,
        ZD_INPUT_REBUILD,
        ZD_INPUT_IMPORT,
        ZD_INPUT_FIX
    } kind;
    const char *table;                    /* NULL for all */
    const char *file, *topic, *from, *to; /* each may be NULL */
    uint64_t digest; /* of a loaded file's contents, once it is read to the end */
    uint64_t id;
    enum { ZD_INPUT_RUNNING, ZD_INPUT_PARTIAL, ZD_INPUT_WHOLE } progress;
    const char *options; /* those that an import needs, as on the command line; otherwise NULL */
    uint64_t number;     /* under which the state saves it; a manifest does not have it */
} zd_input;

/* The command of each kind. */
extern const char *const zd_input_commands[];

/* Oldest first. Zero is an empty list. */
typedef struct {
    zd_input *items;
    size_t count, capacity;
    zd_arena arena;
} zd_inputs;

/* Copies the texts. */
void zd_inputs_add(zd_inputs *inputs, zd_input input);
json_t *zd_inputs_to_json(const zd_inputs *inputs);
zd_inputs zd_inputs_from_json(const json_t *list);
void zd_inputs_free(zd_inputs *inputs);

typedef struct {
    const char *table;
    zd_cursor cursor; /* its table_id and logged are not recorded */
} zd_table_offset;

/* Zero is an empty record. */
typedef struct {
    ZD_LIST(zd_table_offset) offsets; /* sorted; see zd_ingested_sort */
    zd_inputs inputs;

    /* A state that gets all its changes through one log needs no list of inputs. It records its
     * position in that log, and what other processes can't read from the state itself. */
    bool has_log;
    int64_t log_offset;  /* of the next message */
    uint64_t log_digest; /* of the message before that */
    uint64_t revision;   /* of the table definitions that the state had */
    zd_dead_letter_counts dead_letters;

    zd_arena arena;
} zd_ingested;

/* Copies the names. Call zd_ingested_sort after the last one. */
void zd_ingested_add(zd_ingested *ingested, const char *table, const zd_cursor *cursor);
void zd_ingested_sort(zd_ingested *ingested);
/* Returns NULL if the table has read nothing of the partition. */
const zd_cursor *zd_ingested_find(const zd_ingested *ingested, const char *table, const char *topic,
                                  int32_t partition);
json_t *zd_ingested_to_json(const zd_ingested *ingested);
zd_ingested zd_ingested_from_json(const json_t *json);
zd_ingested zd_ingested_copy(const zd_ingested *ingested);
void zd_ingested_free(zd_ingested *ingested);
