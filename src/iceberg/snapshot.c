/* From a commit to a snapshot: which manifests to keep, and which to write.
 *
 * The manifests that lose a file are pooled with the new files, and the pool is cut by path into as
 * few manifests as will do. So most snapshots write one, and one more if they have delete
 * files, which Iceberg keeps apart. Small manifests join the pool once there
 * are several, which bounds their number. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <stdlib.h>

enum { entries_max = 512, small_below = entries_max / 4, small_manifests_max = 8 };

typedef struct {
    uint64_t files, rows, bytes;
} file_totals;

typedef struct {
    file_totals of[ZD_ICE_POSITION_DELETES + 1][ZD_ICE_DELETED + 1]; /* by content, then status */
} snapshot_totals;

int64_t zd_ice_snapshot_id(const zd_manifest *commit)
{
    return (int64_t)(commit->token >> 1 | 1);
}

bool zd_ice_has_files(const zd_ice_state *state, const zd_output_listing *listing)
{
    if (state->entries.count != listing->files.count)
        return false;
    for (size_t i = 0; i < state->entries.count; i++)
        if (strcmp(state->entries.items[i]->path, listing->files.items[i].path) != 0)
            return false;
    return true;
}

/* Adds entries for the new files, and marks those of the files that have gone. */
static void compare_files(zd_ice_table *table, const zd_output_listing *listing,
                          const zd_ice_snapshot *snapshot)
{

    zd_data_files files = listing->files;
    zd_ice_entries old = table->state.entries, all = {0};
    for (size_t want = 0, have = 0; want < files.count || have < old.count;) {
        int order = want == files.count ? 1
                    : have == old.count ? -1
                                        : strcmp(files.items[want].path, old.items[have]->path);
        zd_ice_entry *entry = *ZD_PUSH(
            all, order < 0 ? zd_ice_entry_of(table, listing, &files.items[want]) : old.items[have]);
        if (order < 0) {
            entry->snapshot_id = snapshot->id;
            entry->sequence = snapshot->sequence;
        } else if (order > 0) {
            entry->status = ZD_ICE_DELETED;
            entry->manifest->replaced = true;
        }
        want += order <= 0;
        have += order >= 0;
    }
    free(old.items);
    table->state.entries = all;
}

/* Returns the entries that need a new manifest, and removes their old manifests from the state. */
static zd_ice_entries take_pool(zd_ice_state *state)
{
    size_t small = 0, kept = 0;
    ZD_EACH (manifest, state->manifests)
        small += !(*manifest)->replaced && (*manifest)->live < small_below;
    ZD_EACH (manifest, state->manifests)
        (*manifest)->replaced |=
            (*manifest)->live < (small < small_manifests_max ? 1 : small_below);

    zd_ice_entries pool = {0};
    ZD_EACH (entry, state->entries)
        if ((*entry)->manifest == NULL || (*entry)->manifest->replaced)
            ZD_PUSH(pool, *entry);
    ZD_EACH (manifest, state->manifests) {
        if ((*manifest)->replaced)
            zd_ice_manifest_free(*manifest);
        else
            state->manifests.items[kept++] = *manifest;
    }
    state->manifests.count = kept;
    return pool;
}

static bool write_manifests_of(zd_ice_table *table, const zd_ice_snapshot *snapshot,
                               zd_ice_entries pool, zd_ice_content content, zd_error *err)
{
    zd_ice_entries chosen = {0};
    ZD_EACH (entry, pool)
        if ((*entry)->content == content)
            ZD_PUSH(chosen, *entry);
    size_t parts = (chosen.count + entries_max - 1) / entries_max;
    bool ok = true;
    for (size_t part = 0; ok && part < parts; part++) {
        size_t start = chosen.count * part / parts, end = chosen.count * (part + 1) / parts;
        ok = zd_ice_write_manifest(table, snapshot,
                                   (zd_ice_entries){chosen.items + start, end - start, 0}, err);
    }
    free(chosen.items);
    return ok;
}

static bool write_manifests(zd_ice_table *table, const zd_ice_snapshot *snapshot, zd_error *err)
{
    zd_ice_entries pool = take_pool(&table->state);
    bool ok = write_manifests_of(table, snapshot, pool, ZD_ICE_DATA, err) &&
              write_manifests_of(table, snapshot, pool, ZD_ICE_POSITION_DELETES, err);
    free(pool.items);
    return ok;
}

/* Counts the entries by status. Then drops the deleted ones and marks the rest as existing, for the
 * next snapshot. */
static snapshot_totals count_and_reset_entries(zd_ice_entries *entries)
{
    snapshot_totals totals = {0};
    size_t kept = 0;
    ZD_EACH (each, *entries) {
        zd_ice_entry *entry = *each;
        file_totals *total = &totals.of[entry->content][entry->status];
        total->files++;
        total->rows += entry->rows;
        total->bytes += entry->bytes;
        if (entry->status == ZD_ICE_DELETED) {
            free(entry);
            continue;
        }
        entry->status = ZD_ICE_EXISTING;
        entries->items[kept++] = entry;
    }
    entries->count = kept;
    return totals;
}

/* {"TOPIC": {"PARTITION": the next offset}} as text, or NULL if the table has read none. */
static json_t *offsets_of(zd_ice_source source)
{
    ZD_SCOPED(zd_document_free) json_t *topics = json_object();
    ZD_EACH (offset, source.commit->ingested.offsets) {
        const zd_cursor *cursor = &offset->cursor;
        if (strcmp(offset->table, source.table->name) != 0)
            continue;
        if (json_object_get(topics, cursor->topic) == NULL)
            json_object_set_new(topics, cursor->topic, json_object());
        ZD_SCOPED(zd_text_free) char *partition = zd_format("%d", cursor->partition);
        json_object_set_new(json_object_get(topics, cursor->topic), partition,
                            json_integer(cursor->next));
    }
    ZD_SCOPED(zd_text_free) char *text = json_dumps(topics, JSON_COMPACT);
    return json_object_size(topics) > 0 ? json_string(text) : NULL;
}

/* Such as "12,15,9", or NULL for one machine. */
static json_t *shard_commits_of(const zd_manifest *commit)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    ZD_EACH (number, commit->shard_commits)
        zd_buf_printf(&text, "%s%" PRIu64, text.len > 0 ? "," : "", *number);
    return text.len > 0 ? json_string(zd_buf_text(&text)) : NULL;
}

static const char *operation_of(const snapshot_totals *totals)
{
    const file_totals *data = totals->of[ZD_ICE_DATA],
                      *deletes = totals->of[ZD_ICE_POSITION_DELETES];
    if (data[ZD_ICE_DELETED].files + deletes[ZD_ICE_ADDED].files + deletes[ZD_ICE_DELETED].files ==
        0)
        return "append";
    return data[ZD_ICE_ADDED].files > 0 ? "overwrite" : "delete";
}

static json_t *summary_of(zd_ice_source source, const snapshot_totals *totals)
{
    const file_totals *data = totals->of[ZD_ICE_DATA],
                      *deletes = totals->of[ZD_ICE_POSITION_DELETES];
    file_totals kept = data[ZD_ICE_EXISTING], added = data[ZD_ICE_ADDED],
                deleted = data[ZD_ICE_DELETED];
    file_totals kept_deletes = deletes[ZD_ICE_EXISTING], added_deletes = deletes[ZD_ICE_ADDED];
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"added-data-files", added.files},
        {"added-records", added.rows},
        {"deleted-data-files", deleted.files},
        {"deleted-records", deleted.rows},
        {"total-data-files", kept.files + added.files},
        {"total-records", kept.rows + added.rows},
        {"total-files-size", kept.bytes + added.bytes + kept_deletes.bytes + added_deletes.bytes},
        {"total-delete-files", kept_deletes.files + added_deletes.files},
        {"total-position-deletes", kept_deletes.rows + added_deletes.rows},
        {"total-equality-deletes", 0},
        {"zipperd.commit", source.commit->number},
    };
    int64_t watermark = source.table->watermark;
    json_t *summary = json_pack(
        "{ss so* so* so*}", "operation", operation_of(totals), "zipperd.shard-commits",
        shard_commits_of(source.commit), "zipperd.kafka-offsets", offsets_of(source),
        "zipperd.watermark-ms",
        watermark == ZD_NO_WATERMARK ? NULL : json_sprintf("%" PRId64, watermark / ZD_MILLISECOND));
    for (size_t i = 0; i < ZD_COUNT(counts); i++)
        json_object_set_new(summary, counts[i].name, json_sprintf("%" PRIu64, counts[i].value));
    return summary;
}

bool zd_ice_add_snapshot(zd_ice_table *table, zd_ice_source source, bool afresh, zd_error *err)
{
    zd_ice_state *state = &table->state;
    const zd_ice_snapshot *last = zd_ice_newest(state), *parent = afresh ? NULL : last;
    zd_ice_snapshot snapshot = {
        .id = zd_ice_snapshot_id(source.commit),
        .sequence = zd_ice_next_version(table),
        .commit = source.commit->number,
        /* Readers refuse a log that goes back in time, as a clock may. */
        .time_ms = ZD_MAX(source.commit->time / ZD_MILLISECOND, last ? last->time_ms + 1 : 0),
        .schema_id = zd_member_long(zd_ice_current(state->schemas), "schema-id"),
    };
    /* In a purge, another node may already have made a snapshot of the same commits. */
    if (last != NULL && table->shared && last->commit == snapshot.commit)
        snapshot.id = (int64_t)(zd_random() >> 1 | 1);
    if (afresh)
        zd_ice_forget_files(state);
    compare_files(table, zd_ice_listing(source), &snapshot);
    zd_ice_file list;
    if (!write_manifests(table, &snapshot, err) ||
        !zd_ice_write_list(table, &snapshot, parent, &list, err))
        return false;

    snapshot_totals totals = count_and_reset_entries(&state->entries);
    ZD_SCOPED(zd_text_free) char *list_uri = zd_ice_uri(table, list);
    ZD_SCOPED(zd_document_free)
    json_t *described = json_pack(
        "{sI so* sI sI sI ss so}", "snapshot-id", (json_int_t)snapshot.id, "parent-snapshot-id",
        parent ? json_integer(parent->id) : NULL, "sequence-number", (json_int_t)snapshot.sequence,
        "timestamp-ms", (json_int_t)snapshot.time_ms, "schema-id", (json_int_t)snapshot.schema_id,
        "manifest-list", list_uri, "summary", summary_of(source, &totals));
    zd_ice_list_snapshot(state, described);
    return true;
}
