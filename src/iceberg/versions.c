/* Reads and writes vN.metadata.json and version-hint.text. A version starts with the table's
 * identity and ends with its own checksum. So a version that is torn, moved or from another writer
 * is detected without parsing it.
 *
 * A version lists every retained snapshot, and is itself retained as long as its current one. With
 * many snapshots, their size together would be quadratic. So once a large version is no longer
 * among the newest few, it is trimmed to its current snapshot. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

enum { untrimmed_snapshots_max = 64, untrimmed_versions = 4 };

static void put_member(zd_buf *out, const char *name, const json_t *value)
{
    zd_buf_printf(out, "\"%s\":", name);
    zd_document_print(out, value, JSON_COMPACT);
    zd_put_byte(out, ',');
}

static void put_number(zd_buf *out, const char *name, int64_t value)
{
    zd_buf_printf(out, "\"%s\":%" PRId64 ",", name, value);
}

static void put_opening(zd_buf *out, const zd_ice_table *table)
{
    ZD_SCOPED(zd_document_free) json_t *location = json_string(table->location);
    zd_buf_printf(out, "{\"format-version\":2,\"table-uuid\":\"%s\",", table->uuid);
    put_member(out, "location", location);
}

/* With gc.enabled, an engine that drops the table would delete the data files. */
static char *ending_of(zd_slice text)
{
    return zd_format("\"properties\":{\"gc.enabled\":\"false\",\"write.format.default\":\"avro\","
                     "\"zipperd.checksum\":\"%016" PRIx64 "\"}}\n",
                     zd_hash(text, 0));
}

static void put_snapshots(zd_buf *out, const zd_ice_state *state, bool as_log)
{
    zd_buf_printf(out, "\"%s\":[", as_log ? "snapshot-log" : "snapshots");
    ZD_EACH (snapshot, state->snapshots) {
        if (snapshot != state->snapshots.items)
            zd_put_byte(out, ',');
        zd_put(out, zd_slice_of(as_log ? snapshot->log_text : snapshot->text));
    }
    zd_put(out, zd_slice_of("],"));
}

void zd_ice_print_version(zd_buf *out, const zd_ice_table *table)
{
    const zd_ice_state *state = &table->state;
    const zd_ice_snapshot *newest = zd_ice_newest(state);
    put_opening(out, table);
    put_number(out, "last-sequence-number", newest ? (int64_t)newest->sequence : 0);
    int64_t now_ms = zd_now() / ZD_MILLISECOND;
    put_number(out, "last-updated-ms", newest ? ZD_MAX(now_ms, newest->time_ms) : now_ms);
    put_number(out, "last-column-id", state->last_column_id);
    put_number(out, "current-schema-id",
               zd_member_long(zd_ice_current(state->schemas), "schema-id"));
    put_member(out, "schemas", state->schemas);
    put_number(out, "last-partition-id", zd_ice_last_partition_id());
    put_number(out, "default-spec-id", zd_member_long(zd_ice_current(state->specs), "spec-id"));
    put_member(out, "partition-specs", state->specs);
    zd_buf_printf(out,
                  "\"default-sort-order-id\":0,\"sort-orders\":[{\"order-id\":0,\"fields\":[]}],");
    put_number(out, "current-snapshot-id", newest ? newest->id : -1);
    if (newest != NULL)
        zd_buf_printf(out, "\"refs\":{\"main\":{\"type\":\"branch\",\"snapshot-id\":%" PRId64 "}},",
                      newest->id);
    put_snapshots(out, state, false);
    put_snapshots(out, state, true);
    ZD_SCOPED(zd_text_free) char *ending = ending_of(zd_buf_slice(out));
    zd_put(out, zd_slice_of(ending));
}

/* The hint has no newline, because pyiceberg would read that as part of a file name. */
static char *hint_of(uint64_t version)
{
    return zd_format("%" PRIu64, version);
}

static bool read_whole(zd_ice_table *table, const char *path, zd_buf *text)
{
    zd_error fault;
    return zd_storage_get(table->storage, path, text, &fault) ||
           zd_ice_note_read_failure(table, &fault);
}

bool zd_ice_hint_is_right(zd_ice_table *table)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_hint_path(table);
    ZD_SCOPED(zd_text_free) char *hint = hint_of(table->state.version);
    ZD_SCOPED(zd_buf_free) zd_buf found = {0};
    return read_whole(table, path, &found) && zd_slice_is(zd_buf_slice(&found), hint);
}

static bool replace_hint(const zd_ice_table *table, uint64_t version, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_hint_path(table);
    ZD_SCOPED(zd_text_free) char *hint = hint_of(version);
    return zd_storage_put(table->storage, path, zd_slice_of(hint), ZD_PUT_REPLACE, err);
}

bool zd_ice_write_hint(zd_ice_table *table, zd_error *err)
{
    if (!table->shared)
        return replace_hint(table, table->state.version, err);
    /* The node that writes the hint last must leave the newest version in it, even if another node
     * wrote that version. */
    for (uint64_t hinted = 0; zd_ice_list_folder(table, err);) {
        uint64_t newest = zd_ice_last_listed_version(table);
        /* The number of a version may have been free only because it had expired. */
        if (newest == hinted)
            return newest == table->state.version || table->invalid.count > 0 ||
                   zd_fail_as(err, ZD_ERROR_CONFLICT, "another node has committed to %s",
                              table->root);
        if (!replace_hint(table, hinted = newest, err))
            return false;
    }
    return false;
}

static bool put_version(zd_ice_table *table, zd_ice_file version, zd_slice text, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, version);
    ZD_PUSH(table->files, version);
    return zd_storage_put(table->storage, path, text, ZD_PUT_IF_ABSENT, err);
}

static bool read_own(zd_ice_table *table, const char *path, zd_buf *text)
{
    ZD_SCOPED(zd_buf_free) zd_buf opening = {0};
    put_opening(&opening, table);
    ZD_SCOPED(zd_text_free) char *any_ending = ending_of(zd_slice_of(""));
    if (!read_whole(table, path, text) || text->len < strlen(any_ending))
        return false;
    zd_slice body = {text->data, text->len - strlen(any_ending)};
    ZD_SCOPED(zd_text_free) char *ending = ending_of(body);
    return zd_slice_starts(body, zd_buf_slice(&opening)) &&
           zd_slice_is(zd_slice_from(zd_buf_slice(text), body.len), ending);
}

/* Fills all of the state but its version and its files. */
static bool parse_version(zd_slice text, zd_ice_state *state)
{
    zd_error fault;
    ZD_SCOPED(zd_document_free) json_t *metadata = zd_document_parse(text, "metadata", &fault);
    state->schemas = json_incref(json_object_get(metadata, "schemas"));
    state->specs = json_incref(json_object_get(metadata, "partition-specs"));
    state->last_column_id = zd_member_long(metadata, "last-column-id");
    const json_t *snapshots = json_object_get(metadata, "snapshots"), *snapshot;
    size_t index;
    json_array_foreach (snapshots, index, snapshot)
        zd_ice_list_snapshot(state, snapshot);
    return metadata != NULL;
}

uint64_t zd_ice_hinted_commit(zd_ice_table *table)
{
    ZD_SCOPED(zd_text_free) char *hint_path = zd_ice_hint_path(table);
    ZD_SCOPED(zd_buf_free) zd_buf hint = {0}, text = {0};
    if (!read_whole(table, hint_path, &hint))
        return 0;
    ZD_SCOPED(zd_text_free)
    char *path = zd_ice_path(
        table, (zd_ice_file){ZD_ICE_VERSION, .version = strtoull(zd_buf_text(&hint), NULL, 10)});
    ZD_SCOPED(zd_ice_state_free) zd_ice_state state = {0};
    return read_own(table, path, &text) && parse_version(zd_buf_slice(&text), &state) &&
                   state.snapshots.count > 0
               ? zd_ice_newest(&state)->commit
               : 0;
}

static bool is_listed(const zd_ice_table *table, uint64_t version)
{
    ZD_EACH (file, table->files)
        if (file->kind == ZD_ICE_VERSION && file->version == version)
            return true;
    return false;
}

/* The state still has that version's current snapshot, so the version need not be read. One from
 * before a change of the schema is left as it is, because the state's schema is not its own. */
static bool trim_version(zd_ice_table *table, uint64_t number, zd_error *err)
{
    zd_ice_snapshot *current = NULL;
    ZD_EACH (snapshot, table->state.snapshots)
        if (snapshot->sequence <= number)
            current = snapshot;
    if (current == NULL || current->schema_id != zd_ice_newest(&table->state)->schema_id ||
        !is_listed(table, number))
        return true;

    zd_ice_table trimmed = *table;
    trimmed.state.snapshots.items = current;
    trimmed.state.snapshots.count = 1;
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_ice_print_version(&text, &trimmed);
    ZD_SCOPED(zd_text_free)
    char *path = zd_ice_path(table, (zd_ice_file){ZD_ICE_VERSION, .version = number});
    return zd_storage_put(table->storage, path, zd_buf_slice(&text), ZD_PUT_REPLACE, err);
}

bool zd_ice_write_version(zd_ice_table *table, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_ice_print_version(&text, table);

    zd_ice_file version = {.kind = ZD_ICE_VERSION, .version = zd_ice_next_version(table)};
    if (!put_version(table, version, zd_buf_slice(&text), err))
        return false;
    table->state.version = version.version;
    /* A reader counts up from the version that it knows, and would stop at a gap. */
    ZD_EACH (invalid, table->invalid)
        if (!put_version(table, *invalid, zd_buf_slice(&text), err))
            return false;
    table->invalid.count = 0;
    return zd_ice_write_hint(table, err) &&
           (table->state.snapshots.count <= untrimmed_snapshots_max ||
            trim_version(table, version.version - untrimmed_versions, err));
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(zd_ice_entry *const *)a)->path, (*(zd_ice_entry *const *)b)->path);
}

/* Fills the state. *culprit is the version at first, and on failure the file at fault. */
static bool load(zd_ice_table *table, zd_slice text, const zd_manifest *commit,
                 zd_ice_file *culprit)
{
    zd_ice_state *state = &table->state;
    if (!parse_version(text, state))
        return false;
    const zd_ice_snapshot *newest = zd_ice_newest(state);
    if (newest == NULL)
        return true;

    /* If commits were lost and made again, the snapshot may belong to a commit that no longer
     * exists. */
    if (!table->shared && newest->commit >= commit->number &&
        newest->id != zd_ice_snapshot_id(commit))
        return false;
    zd_ice_file version = *culprit, list = newest->list;
    if (list.version == 0)
        return false;
    *culprit = list;
    if (!zd_ice_read_list(table, list, &state->manifests))
        return false;
    ZD_EACH (manifest, state->manifests) {
        *culprit = (*manifest)->file;
        if (!zd_ice_read_entries(table, *manifest))
            return false;
    }
    ZD_SORT(state->entries, compare_paths);
    /* A version that replaced an invalid one refers to later files, which zd_ice_sweep would
     * delete. */
    *culprit = version;
    return list.version <= version.version;
}

void zd_ice_recover(zd_ice_table *table, const zd_manifest *commit, bool checks_older,
                    zd_names *faulty)
{
    /* In a shared table, another node may be deleting older versions right now. */
    checks_older &= !table->shared;
    for (size_t i = table->files.count; i-- > 0 && (checks_older || table->state.version == 0) &&
                                        table->unreachable.kind != ZD_ERROR_IO;) {
        zd_ice_file version = table->files.items[i], culprit = version;
        if (version.kind != ZD_ICE_VERSION)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_ice_path(table, version);
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        if (read_own(table, path, &text)) {
            if (table->state.version != 0)
                continue;
            if (load(table, zd_buf_slice(&text), commit, &culprit)) {
                table->state.version = version.version;
                continue;
            }
            zd_ice_state_free(&table->state);
        }
        ZD_PUSH(table->invalid, version);
        /* Consecutive versions may share a manifest, so a repeated path is listed once. */
        ZD_PUSH(*faulty, zd_ice_path(table, culprit));
        if (faulty->count > 1 &&
            strcmp(faulty->items[faulty->count - 1], faulty->items[faulty->count - 2]) == 0)
            free(faulty->items[--faulty->count]);
    }
}
