/* Finds what an erasure would remove from one shard. */
#include "erased_letters.h"
#include "internal.h"

#include <stdlib.h>

enum { keys_per_report = 1024 };

typedef struct {
    const zd_schema *schema;
    zd_suppression suppression;
    zd_erased_set *of_values; /* NULL unless the keys are chosen by a value */
    zd_buf mismatch;          /* the last cell that was found not to have that value */
    zd_erasure_extent *extent;
    zd_console *console;
    zd_progress progress;
    uint64_t keys;
} searching;

static bool has_wanted_value(searching *work, const zd_change *change)
{
    const zd_schema *schema = work->schema;
    zd_erased_set *set = work->of_values;
    if (change->layout >= schema->layouts.count)
        return false;
    zd_body body = zd_body_open(change->body, &schema->layouts.items[change->layout]);
    for (zd_stored_cell stored; zd_body_next_value(&body, set->columns[0], &stored);) {
        /* Most changes repeat the value of the one before, which saves hashing it. */
        zd_buf *text = &set->hasher.text;
        text->len = 0;
        zd_cell_print(text, stored.cell, stored.type, schema->table->zone);
        if (work->mismatch.len > 0 &&
            zd_slice_equal(zd_buf_slice(text), zd_buf_slice(&work->mismatch)))
            continue;
        zd_key_hasher_add_text(&set->hasher, zd_buf_slice(text), schema->table->zone);
        if (zd_erased_set_find(set, zd_key_hasher_finish(&set->hasher)) != NULL)
            return true;
        zd_buf_set(&work->mismatch, zd_buf_slice(text));
    }
    return false;
}

static bool find_wanted_value(searching *work, const zd_history *history, bool *found,
                              zd_error *err)
{
    *found = false;
    for (size_t i = 0; !*found && i < history->changes.count; i++) {
        zd_change change = history->changes.items[i];
        if (change.body.data == NULL &&
            !history->fetch(history->context, &history->changes.items[i], &change.body, err))
            return false;
        *found = has_wanted_value(work, &change);
    }
    return true;
}

static bool note_progress(searching *work, zd_error *err)
{
    if (++work->keys % keys_per_report != 0)
        return true;
    zd_progress_show(&work->progress, work->keys, -1);
    return !work->console->interrupted(work->console) || zd_fail(err, "interrupted");
}

static bool take_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    searching *work = context;
    const zd_history *history = stored->history;
    if (!note_progress(work, err))
        return false;
    bool is_wanted =
        zd_suppression_judge_key(&work->suppression, work->schema, stored->key) == ZD_ERASED;
    bool needs_value = !is_wanted && work->of_values != NULL;
    work->extent->unreadable_keys += needs_value && history == NULL;
    if (needs_value && history != NULL && !find_wanted_value(work, history, &is_wanted, err))
        return false;
    if (!is_wanted || (history != NULL && history->changes.count == 0))
        return true;
    work->extent->keys++;
    work->extent->changes += history ? history->changes.count : 0;
    zd_suppression_draft_key(&work->suppression, work->schema, stored->key, history);
    return true;
}

bool zd_engine_find_erased_keys(zd_engine *engine, const zd_table *table, zd_erasure *draft,
                                zd_console *console, zd_erasure_extent *extent, zd_error *err)
{
    if (engine->store == NULL)
        return true;
    if (engine->setup.writer && !zd_check_no_rebuild(engine, err))
        return false;
    searching work = {
        .suppression = zd_suppression_new(engine->config, engine->catalog, draft, 1),
        .extent = extent,
        .console = console,
        .progress = zd_progress_start(console, "searching", "chains"),
    };
    work.suppression.draft = draft;
    zd_view *view = zd_engine_view_table(engine, table, &work.schema);
    bool ok = !zd_schema_lacks_masks(work.schema) ||
              zd_fail(err, "\"%s\" has a new mask; run `zipperd flush` to apply it", table->name);
    ZD_EACH (set, work.suppression.sets) {
        ok = ok && (zd_erased_set_bind(&work.suppression, set, work.schema) ||
                    zd_fail_evolved(table, err));
        if (set->is_of_values)
            work.of_values = set;
    }
    zd_walk walk = {work.schema->id, ZD_ALL_KEYS, .context = &work, .take = take_key,
                    .take_damaged = take_key};
    ok = ok && zd_view_walk(view, &walk, err);
    zd_view_free(view);
    zd_buf_free(&work.mismatch);
    zd_suppression_free(&work.suppression);
    return ok;
}

static bool count_letter(void *context, const zd_dead_letter *stored, zd_error *err)
{
    searching *work = context;
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_dead_letter letter = *stored;
    zd_letter_verdict verdict;
    if (!zd_suppress_in_letter(&work->suppression, ZD_ONLY_SHARD, &letter, &message, &verdict, err))
        return false;
    work->extent->dead_letters += verdict != ZD_LETTER_KEPT;
    return true;
}

bool zd_engine_find_erased_letters(zd_engine *engine, zd_erasure *draft, zd_erasure_extent *extent,
                                   zd_error *err)
{
    if (engine->store == NULL)
        return true;
    searching work = {.suppression = zd_suppression_new(engine->config, engine->catalog, draft, 1),
                      .extent = extent};
    work.suppression.draft = draft;
    zd_view *view = zd_store_view(engine->store);
    bool ok = zd_view_dead_letters(view, ZD_ALL_BUNDLES, count_letter, &work, err);
    zd_view_free(view);
    zd_suppression_free(&work.suppression);
    return ok;
}
