/* A draft config: what CREATE TABLE statements or a sample show about a source's tables. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/config/config.h"

typedef struct {
    zd_type type;
    const char *reading; /* NULL, or a setting that says how to read it, as the config has it */
    const char *note;    /* NULL, or a comment for the user */
    bool huge_integer;   /* a decimal only since a long may not hold a BIGINT UNSIGNED */
    int length;          /* of a BINARY, or 0 */
} zd_draft_type;

typedef struct {
    const char *field, *doc; /* doc may be NULL */
    const char *name;        /* in the config; NULL until zd_draft_name */
    zd_draft_type as;
    bool set_on_insert, set_on_update; /* to the current time, by the database */
    bool not_null;                     /* by its definition */
    bool unfit_for_key;                /* it is declared optional, or holds nested values */
} zd_draft_column;

typedef struct {
    const zd_draft_column *column; /* NULL if nothing suggests one */
    const char *reason;
    bool certain; /* the source's definition says so */
} zd_guess;

/* Rows that share a key become one, so a key that is not unique loses rows. */
typedef enum {
    ZD_KEY_UNKNOWN,    /* the source has not said, and nothing is guessed yet */
    ZD_KEY_DECLARED,   /* the database keeps it unique */
    ZD_KEY_NAMED,      /* its name calls it the key */
    ZD_KEY_WEAK_GUESS, /* it is only the likeliest column */
    ZD_KEY_NONE,       /* the user must choose it */
} zd_key_basis;

typedef struct {
    const char *database, *source; /* the source's names; database may be NULL */
    const char *name;              /* in the config; NULL until zd_draft_name */
    bool any_source;               /* messages may not carry those names */
    const char *topic;             /* NULL if it is not known */
    const char *doc, *note;        /* either may be NULL */
    ZD_LIST(zd_draft_column) columns;
    ZD_LIST(size_t) key; /* indexes into columns */
    zd_key_basis key_basis;
    const char *key_reason; /* why it is the key, or why there is none */
    zd_guess time, created, deleted;

    bool sampled, plain_rows;
    bool log_is_utc;      /* its log times name no zone, and differ from its rows' clock */
    bool needs_time;      /* its messages have no log time */
    bool times_as_text;   /* as is usual in Hive */
    bool unsure_decimals; /* they may come from Debezium, with no schema */
} zd_draft_table;

/* The draft's strings are allocated in its arena. */
typedef struct {
    const char *file_name; /* the file that the draft was made from */
    zd_console *console;   /* for warnings */
    ZD_LIST(zd_draft_table) tables;
    const char *timezone; /* NULL if nothing suggests one */
    zd_arena arena;
} zd_draft;

void zd_draft_free(zd_draft *draft);
/* An exact match, or else one in another letter case, or else NULL. */
zd_draft_column *zd_draft_find(const zd_draft_table *table, zd_slice field);

/* Leaves the table with no key, for the reason given. */
void zd_draft_withdraw_key(zd_draft *draft, zd_draft_table *table, const char *format, ...)
    ZD_PRINTF(3, 4);

/* Fills in the key if it is unknown, and time, created and deleted. */
void zd_draft_guess(zd_draft_table *table);
/* Whether the field's name is like those that hold a time. */
bool zd_sounds_like_time(const char *field);
/* Whether the field's name says that it holds the time of the row's insert, or of its last
 * update. */
bool zd_sounds_like_write_time(const char *field, bool of_insert);
/* Gives every table and column a name that the config accepts. */
void zd_draft_name(zd_draft *draft);
/* Parses the draft as a config, using the first column as a placeholder for a missing key. Returns
 * NULL on failure. */
zd_config *zd_draft_parse(const zd_draft *draft, zd_error *err);
/* Appends the config. If a table has no key, still appends the config, and then fails. */
bool zd_draft_print(const zd_draft *draft, zd_buf *out, zd_error *err);
