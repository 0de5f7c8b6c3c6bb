/* The working memory of a fold, and the steps that change a key's state. */
#pragma once

#include "grain.h"
#include "source_rows.h"
#include "stored_versions.h"

#include "zipperd/chain/snapshot.h"

typedef struct {
    zd_buf bytes;
    zd_slice *cells; /* into bytes */
} zd_row;

/* What the changes so far have made of one key. base_record.c stores all of it. */
typedef struct {
    bool has_state; /* merging goes on from fold->state */
    bool soft_deleted;
    enum { ZD_NO_VERSION, ZD_LIVE, ZD_MARKED } open;
    int64_t opened_at;
    int64_t happened, newest_time;
    const zd_change *last;
    size_t passed_truncates, passed_snapshots;
    zd_source_rows source_rows;
    zd_chain chain;
} zd_key_state;

/* Where a stored version starts, or the gap after one. */
typedef struct {
    const zd_distinct *version; /* NULL for a gap */
    int64_t start;
    bool by_time; /* the start is the value of the `time` column, and not a log time */
} zd_boundary;

/* A key's stored versions, as far as the fold has applied them. */
typedef struct {
    zd_boundary *items;
    size_t count, next;
    int64_t covers_until;   /* as in zd_stored_version */
    int64_t truncates_from; /* the versions already show the truncates before this log time */
    int64_t times_before;   /* a `time` from this one on is no evidence of the key's clock */
    const zd_change *first; /* the record that has the chain's number and day, or NULL */

    /* The rest is for recovered versions. */
    bool may_be_replayed; /* the next change may be one that they show */
    size_t old_changes;   /* how many of the first logged changes come before the last boundary */
    size_t last_match;    /* the boundary that last had a change's values */
    bool follows_late_change, is_updated;
} zd_boundaries;

/* The digest of a recovered row of the `changes` output. */
typedef struct {
    uint64_t digest;
    uint32_t unmatched; /* how many such rows no logged change has repeated yet */
} zd_known_event;

struct zd_fold {
    const zd_table *table;
    zd_changes truncates;   /* in order */
    zd_snapshots snapshots; /* those that replace the table's rows, in order */
    int64_t horizon;
    uint64_t events_digest; /* of all the table's events */
    zd_arena scratch;
    zd_grain grain;

    zd_unpacker sent, stored; /* the change in hand, and the stored version in hand */
    zd_row state, next;
    zd_buf marked_row, text;
    zd_key_state key;

    zd_history_parts parts;
    zd_boundaries boundaries;
    ZD_LIST(zd_known_event) known_events; /* sorted */
    zd_sequence logged;                   /* in order */
    size_t taken;                         /* how many of those the fold has taken */
};

/* What the column's `merge` rule makes of the two. */
zd_slice zd_merged_cell(const zd_column *column, zd_slice old, zd_slice sent);
/* Leaves *out alone, and returns false, if the column has no value. */
bool zd_instant_in(const zd_table *table, const zd_slice *cells, int column, int64_t near,
                   int64_t *out);
/* Whether merging `sent` into `row` would change a tracked column. */
bool zd_alters_row(const zd_fold *fold, const zd_slice *row, const zd_slice *sent);

/* These take the change whose values are in fold->sent. */
bool zd_deletes_key(const zd_fold *fold, const zd_change *change);
void zd_advance_clock(zd_fold *fold, const zd_change *change);
bool zd_apply_change(zd_fold *fold, const zd_change *change, zd_error *err);
/* Does the same at the time key.happened, whatever the change's own times are. */
bool zd_apply_change_now(zd_fold *fold, const zd_change *change, zd_error *err);
void zd_update_in_place(zd_fold *fold);

/* These two also happen at key.happened. The version's values are in fold->stored. With
 * `continues`, they replace those of the open version. */
bool zd_apply_version(zd_fold *fold, const zd_change *stored, bool continues, zd_error *err);
bool zd_apply_gap(zd_fold *fold, zd_error *err);

bool zd_finish_chain(zd_fold *fold, zd_chain *out, zd_error *err);

/* fold.c */
/* Folds the stored versions, and the changes up to the first that was logged at `until` or later.
 */
bool zd_fold_until(zd_fold *fold, const zd_history *history, int64_t until,
                   const zd_fold_sink *sink, zd_chain *out, zd_error *err);
/* Its three steps. */
bool zd_start_key(zd_fold *fold, const zd_history *history, int64_t until, const zd_fold_sink *sink,
                  zd_error *err);
bool zd_take_logged(zd_fold *fold, const zd_history *history, int64_t until, zd_error *err);
bool zd_end_key(zd_fold *fold, const zd_history *history, int64_t until, zd_chain *out,
                zd_error *err);
