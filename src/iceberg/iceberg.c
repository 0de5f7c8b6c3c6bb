/* Updates each output's Iceberg table to match a commit. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"
#include "zipperd/commit_log/layout.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each commit writes a version that lists every retained snapshot, so this bounds its cost. */
enum { snapshots_max = 1000 };

static char *root_below(const char *table, zd_output output)
{
    return zd_format("%s/_iceberg/%s", table, zd_output_names[output]);
}

char *zd_iceberg_uuid(uint64_t pair, const char *table, zd_output output)
{
    ZD_SCOPED(zd_text_free) char *name = root_below(table, output);
    uint64_t high = zd_hash(zd_slice_of(name), pair), low = zd_hash(zd_slice_of(name), ~pair);
    return zd_format("%08" PRIx64 "-%04" PRIx64 "-8%03" PRIx64 "-a%03" PRIx64 "-%012" PRIx64,
                     high >> 32, high >> 16 & 0xffff, high & 0xfff, low >> 52,
                     low & 0xffffffffffff);
}

static zd_ice_table table_of(const zd_iceberg *iceberg, zd_ice_source source)
{
    const zd_config *config = iceberg->config;
    const char *name = source.table->name;
    ZD_SCOPED(zd_text_free) char *below = root_below(name, source.output);
    ZD_SCOPED(zd_text_free) char *stored = zd_stored_path(name, source.output, "");
    return (zd_ice_table){.storage = iceberg->storage,
                          .root = zd_format("%s/%s", config->output_dir, below),
                          .folder = zd_format("%s/%s/metadata", config->output_dir, below),
                          .location = zd_output_uri(config->output_dir, below),
                          .store = zd_output_uri(config->output_dir, stored),
                          .uuid = zd_iceberg_uuid(source.commit->pair, name, source.output),
                          .name = zd_format("%s", name),
                          .shared = iceberg->shared};
}

static void table_free(zd_ice_table *table)
{
    free(table->root);
    free(table->folder);
    free(table->location);
    free(table->store);
    free(table->uuid);
    free(table->name);
    free(table->files.items);
    free(table->invalid.items);
    zd_names_free(&table->unsynced);
    zd_ice_state_free(&table->state);
    *table = (zd_ice_table){0};
}

/* A moved output has no table until the next flush has written it again. */
static bool is_wanted(const zd_config *config, zd_ice_source source)
{
    const zd_output_listing *listing = zd_ice_listing(source);
    return config->flush.iceberg && listing->columns.count > 0 &&
           !zd_listing_is_moved(listing, config->output_dir);
}

/* Files that look damaged may only have expired while other nodes wrote newer versions. */
static bool check_still_newest(zd_ice_table *table, zd_error *err)
{
    uint64_t seen = zd_ice_last_listed_version(table);
    return zd_ice_list_folder(table, err) &&
           (zd_ice_last_listed_version(table) == seen ||
            zd_fail(err, "%s changed while it was being read", table->folder));
}

static bool open_table(const zd_iceberg *iceberg, zd_ice_table *table, zd_ice_source source,
                       zd_error *err)
{
    if (!zd_ice_list_folder(table, err))
        return false;
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    zd_ice_recover(table, source.commit, iceberg->checks_older_versions, &faulty);
    if (!zd_ice_check_reachable(table, err))
        return false;
    zd_ice_note_manifests_used(table);
    if (faulty.count > 0 && table->shared && !check_still_newest(table, err))
        return false;
    if (faulty.count > 0)
        zd_log(ZD_WARNING,
               "%s is incomplete, moved or not ours; writing that Iceberg metadata again",
               faulty.items[0]);
    return zd_ice_sweep(table, err) && (table->state.version == 0 || zd_ice_hint_is_right(table) ||
                                        zd_ice_write_hint(table, err));
}

/* Returns true if it dropped a snapshot. */
static bool drop_expired(zd_ice_state *state, uint64_t oldest_commit)
{
    size_t count = 0;
    while (count + 1 < state->snapshots.count &&
           (state->snapshots.items[count + 1].commit <= oldest_commit ||
            state->snapshots.count - count > snapshots_max))
        count++;
    zd_ice_drop_snapshots(state, count);

    int64_t needed = state->snapshots.count ? state->snapshots.items[0].schema_id : INT64_MAX;
    while (json_array_size(state->schemas) > 1 &&
           zd_member_long(json_array_get(state->schemas, 0), "schema-id") < needed)
        json_array_remove(state->schemas, 0);
    return count > 0;
}

/* Returns the commit of the newest snapshot that is at least retain_s old, or 0. */
static uint64_t oldest_by_age(const zd_config *config, const zd_ice_state *state)
{
    uint64_t commit = 0;
    ZD_EACH (snapshot, state->snapshots)
        if (snapshot->time_ms * ZD_MILLISECOND <= zd_now() - config->flush.retain_s * ZD_SECOND)
            commit = snapshot->commit;
    return commit;
}

/* Returns true if there are any. */
static bool replace_manifests_with_deleted_entries(zd_ice_state *state)
{
    bool found = false;
    ZD_EACH (manifest, state->manifests)
        found |= (*manifest)->replaced = (*manifest)->has_deleted_entries;
    return found;
}

static bool advance(const zd_iceberg *iceberg, zd_ice_table *table, zd_ice_source source,
                    zd_error *err)
{
    zd_ice_state *state = &table->state;
    const zd_output_listing *listing = zd_ice_listing(source);
    size_t had_columns = json_array_size(json_object_get(zd_ice_current(state->schemas), "fields"));
    /* Some readers take the columns from the current snapshot's schema, and not from the table's.
     */
    bool gains_columns = listing->appended_columns > 0 && listing->columns.count > had_columns;
    bool had_snapshot = state->snapshots.count > 0,
         new_schema = zd_ice_evolve_schema(state, listing->columns),
         new_spec = zd_ice_evolve_spec(state, listing->columns),
         new_snapshot =
             ((new_spec || gains_columns) && had_snapshot) || !zd_ice_has_files(state, listing);
    new_snapshot |= iceberg->is_purging && replace_manifests_with_deleted_entries(state);
    /* A purge may start from an older version, if the newest was unreadable. A snapshot that went
     * on from there would list the files that have gone, with their bounds. */
    bool afresh = new_spec || (iceberg->is_purging && !zd_ice_has_files(state, listing));
    if (new_snapshot && !zd_ice_add_snapshot(table, source, afresh, err))
        return false;
    uint64_t oldest_commit = iceberg->is_purging ? UINT64_MAX
                             : table->shared     ? oldest_by_age(iceberg->config, state)
                                                 : iceberg->oldest_commit;
    table->is_ahead = drop_expired(state, oldest_commit) || new_schema || new_spec ||
                      new_snapshot || table->invalid.count > 0;
    return true;
}

static bool prepare_table(const zd_iceberg *iceberg, zd_ice_table *table, zd_ice_source source,
                          zd_error *err)
{
    if (!is_wanted(iceberg->config, source)) {
        if (!table->is_unwanted && zd_ice_listing(source)->since != 0) {
            table_free(table);
            *table = table_of(iceberg, source);
            table->is_unwanted = true;
        }
        return true;
    }
    if (table->is_unwanted)
        table_free(table);
    if (table->root == NULL) {
        *table = table_of(iceberg, source);
        if (table->shared)
            return zd_fail(err, "%s came into use during a commit attempt", table->root);
        if (!open_table(iceberg, table, source, err))
            return false;
    }
    return advance(iceberg, table, source, err);
}

static zd_ice_source source_of(const zd_manifest *manifest, size_t slot)
{
    return (zd_ice_source){manifest, &manifest->tables.items[slot / ZD_OUTPUTS], slot % ZD_OUTPUTS};
}

/* Adds the slot if it is the next one. */
static zd_ice_source source_at(zd_iceberg *iceberg, const zd_manifest *manifest, size_t index)
{
    if (index == iceberg->slots.count)
        ZD_PUSH(iceberg->slots, (zd_ice_slot){0});
    return source_of(manifest, index);
}

static zd_ice_table *table_in(zd_ice_slot *slot)
{
    if (slot->table == NULL)
        slot->table = zd_alloc(1, sizeof *slot->table);
    return slot->table;
}

bool zd_iceberg_start_commit_attempt(zd_iceberg *iceberg, const zd_manifest *manifest,
                                     bool *has_read, zd_error *err)
{
    if (iceberg->is_prepared)
        zd_iceberg_forget(iceberg);
    iceberg->token = 0;
    *has_read = false;
    for (size_t i = 0; i < manifest->tables.count * ZD_OUTPUTS; i++) {
        zd_ice_source source = source_at(iceberg, manifest, i);
        if (!is_wanted(iceberg->config, source) ||
            zd_iceberg_has_fault(iceberg, source.table->name))
            continue;
        zd_ice_table *table = table_in(&iceberg->slots.items[i]);
        if (table->root != NULL && !table->is_unwanted)
            continue;
        table_free(table);
        *table = table_of(iceberg, source);
        *has_read = true;
        if (!open_table(iceberg, table, source, err)) {
            zd_iceberg_forget(iceberg);
            return false;
        }
    }
    return true;
}

/* The table in memory may be ahead of the disk, so it is read again once its fault has ended. */
static bool leave_behind(zd_iceberg *iceberg, zd_ice_slot *slot)
{
    table_free(slot->table);
    slot->revision = 0;
    iceberg->has_lagging_table = true;
    return true;
}

typedef struct {
    zd_iceberg *iceberg;
    const zd_manifest *manifest;
    ZD_LIST(size_t) slots;
} preparing;

static bool prepare_slot(void *context, size_t index, zd_error *err)
{
    const preparing *work = context;
    zd_iceberg *iceberg = work->iceberg;
    zd_ice_slot *slot = &iceberg->slots.items[work->slots.items[index]];
    zd_ice_source source = source_of(work->manifest, work->slots.items[index]);
    if (zd_iceberg_has_fault(iceberg, source.table->name))
        return leave_behind(iceberg, slot);
    return prepare_table(iceberg, slot->table, source, err) ||
           (zd_table_faults_add(iceberg->faults, source.table->name, err) &&
            leave_behind(iceberg, slot));
}

/* Whether the output has changed, or has something to expire. If so, its table is allocated. */
static bool claim_if_due(zd_iceberg *iceberg, const zd_manifest *manifest, size_t index)
{
    zd_ice_source source = source_at(iceberg, manifest, index);
    zd_ice_slot *slot = &iceberg->slots.items[index];
    uint64_t revision = source.table->memory->revision;
    if (slot->revision == revision && iceberg->oldest_commit < slot->next_expiry)
        return false;
    slot->revision = revision;
    slot->next_expiry = UINT64_MAX;
    if (slot->table == NULL && zd_ice_listing(source)->since == 0)
        return false;
    table_in(slot);
    if (!slot->is_unfinished)
        ZD_PUSH(iceberg->unfinished, index);
    slot->is_unfinished = true;
    return true;
}

bool zd_iceberg_prepare(zd_iceberg *iceberg, const zd_manifest *manifest, uint64_t oldest_commit,
                        zd_names *unsynced, zd_error *err)
{
    if (iceberg->is_prepared)
        zd_iceberg_forget(iceberg);
    if (manifest->token == iceberg->token && oldest_commit == iceberg->oldest_commit &&
        !iceberg->has_lagging_table)
        return true;
    iceberg->has_lagging_table = false;
    iceberg->token = manifest->token;
    iceberg->oldest_commit = oldest_commit;
    iceberg->is_prepared = true;
    preparing work = {iceberg, .manifest = manifest};
    for (size_t i = 0; i < manifest->tables.count * ZD_OUTPUTS; i++)
        if (claim_if_due(iceberg, manifest, i))
            ZD_PUSH(work.slots, i);
    bool ok = zd_run_parallel(work.slots.count, zd_storage_threads(work.slots.count), prepare_slot,
                              &work, err);
    ZD_EACH (slot, work.slots) {
        zd_names *written = &iceberg->slots.items[*slot].table->unsynced;
        ZD_EACH (path, *written)
            ZD_PUSH(*unsynced, *path);
        written->count = 0;
    }
    free(work.slots.items);
    return ok;
}

static bool delete_unneeded(const zd_iceberg *iceberg, zd_ice_table *table, zd_output output,
                            zd_error *err)
{
    uint64_t pinned =
        iceberg->pinned ? iceberg->pinned(iceberg->pin_context, table->name, output) : ZD_NO_PIN;
    if (!table->is_unwanted)
        return zd_ice_expire(table, iceberg->oldest_commit, pinned, err);
    if (table->is_removed || pinned != ZD_NO_PIN)
        return true;
    return table->is_removed = zd_ice_remove(table, iceberg->config->output_dir, err);
}

static uint64_t next_expiry(const zd_ice_table *table)
{
    /* The snapshots of a shared table expire by their age, so each commit must look at them. */
    if (table->shared)
        return 0;
    const zd_ice_state *state = &table->state;
    uint64_t of_files = zd_ice_next_expiry(table),
             of_snapshot =
                 state->snapshots.count > 1 ? state->snapshots.items[1].commit : UINT64_MAX;
    return ZD_MIN(of_files, of_snapshot);
}

static bool write_and_expire(zd_iceberg *iceberg, zd_ice_table *table, zd_output output,
                             zd_error *err)
{
    if (table->is_ahead) {
        if (!zd_ice_write_version(table, err))
            return false;
        table->is_ahead = false;
        zd_ice_note_manifests_used(table);
    }
    return delete_unneeded(iceberg, table, output, err);
}

static bool finish_table(void *context, size_t task, zd_error *err)
{
    zd_iceberg *iceberg = context;
    size_t index = iceberg->unfinished.items[task];
    zd_ice_slot *slot = &iceberg->slots.items[index];
    zd_ice_table *table = slot->table;
    if (table->root != NULL && (zd_iceberg_has_fault(iceberg, table->name) ||
                                !write_and_expire(iceberg, table, index % ZD_OUTPUTS, err))) {
        if (!zd_table_faults_add(iceberg->faults, table->name, err))
            return false;
        leave_behind(iceberg, slot);
    }
    slot->next_expiry = next_expiry(table);
    /* If a pin has kept some files, each later call tries again, because the pin may have moved. */
    slot->is_unfinished =
        table->is_unwanted ? !table->is_removed : slot->next_expiry <= iceberg->oldest_commit;
    return true;
}

bool zd_iceberg_publish(zd_iceberg *iceberg, zd_error *err)
{
    iceberg->is_prepared = true; /* so that a failure drops the cache */
    size_t count = iceberg->unfinished.count, kept = 0;
    if (!zd_run_parallel(count, zd_storage_threads(count), finish_table, iceberg, err))
        return false;
    ZD_EACH (index, iceberg->unfinished)
        if (iceberg->slots.items[*index].is_unfinished)
            iceberg->unfinished.items[kept++] = *index;
    iceberg->unfinished.count = kept;
    iceberg->is_prepared = iceberg->is_purging = false;
    return true;
}

zd_iceberg *zd_iceberg_new(const zd_config *config, zd_storage *storage, bool shared)
{
    zd_iceberg *iceberg = zd_alloc(1, sizeof *iceberg);
    /* A power cut can tear any recent file of a file system, but no object of a remote storage. */
    *iceberg = (zd_iceberg){config, storage, shared,
                            .checks_older_versions = !zd_storage_is_remote(storage)};
    return iceberg;
}

void zd_iceberg_keep_pinned(zd_iceberg *iceberg, zd_pinned_version *pinned, void *context)
{
    iceberg->pinned = pinned;
    iceberg->pin_context = context;
}

void zd_iceberg_isolate_faults(zd_iceberg *iceberg, zd_table_faults *faults)
{
    iceberg->faults = faults;
}

bool zd_iceberg_has_fault(const zd_iceberg *iceberg, const char *table)
{
    return zd_table_faults_have(iceberg->faults, table);
}

void zd_iceberg_forget(zd_iceberg *iceberg)
{
    ZD_EACH (slot, iceberg->slots) {
        if (slot->table != NULL)
            table_free(slot->table);
        free(slot->table);
        *slot = (zd_ice_slot){0};
    }
    iceberg->unfinished.count = 0;
    iceberg->token = 0;
    iceberg->is_prepared = false;
    iceberg->checks_older_versions = true;
}

void zd_iceberg_start_purge(zd_iceberg *iceberg)
{
    zd_iceberg_forget(iceberg);
    iceberg->is_purging = true;
}

zd_storage *zd_iceberg_storage(const zd_iceberg *iceberg)
{
    return iceberg->storage;
}

void zd_iceberg_free(zd_iceberg *iceberg)
{
    if (iceberg == NULL)
        return;
    zd_iceberg_forget(iceberg);
    free(iceberg->slots.items);
    free(iceberg->unfinished.items);
    free(iceberg);
}

static bool find_faults(zd_ice_table *found, zd_ice_source source, bool checks_older,
                        zd_names *faulty, zd_error *err)
{
    if (!zd_ice_list_folder(found, err))
        return false;
    zd_ice_recover(found, source.commit, checks_older, faulty);
    if (found->invalid.count > 0)
        return zd_ice_check_reachable(found, err);

    const zd_output_listing *listing = zd_ice_listing(source);
    zd_ice_file next = {.kind = ZD_ICE_VERSION, .version = zd_ice_next_version(found)};
    if (zd_ice_evolve_schema(&found->state, listing->columns) ||
        !zd_ice_has_files(&found->state, listing))
        ZD_PUSH(*faulty, zd_ice_path(found, next));
    else if (!zd_ice_hint_is_right(found))
        ZD_PUSH(*faulty, zd_ice_hint_path(found));
    return zd_ice_check_reachable(found, err);
}

bool zd_iceberg_verify(const zd_iceberg *iceberg, const zd_manifest *manifest,
                       const zd_table_listing *table, zd_output output, zd_names *faulty,
                       zd_error *err)
{
    zd_ice_source source = {manifest, table, output};
    ZD_SCOPED(table_free) zd_ice_table found = table_of(iceberg, source);
    if (zd_listing_is_moved(zd_ice_listing(source), iceberg->config->output_dir))
        ZD_PUSH(*faulty, zd_ice_hint_path(&found));
    return !is_wanted(iceberg->config, source) || find_faults(&found, source, true, faulty, err);
}

static bool check_output_shown(const zd_iceberg *iceberg, zd_ice_source source, zd_error *err)
{
    ZD_SCOPED(table_free) zd_ice_table found = table_of(iceberg, source);
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    /* A commit that left the output alone has no snapshot, so then the files are compared. */
    if (zd_ice_hinted_commit(&found) >= source.commit->number)
        return true;
    return find_faults(&found, source, false, &faulty, err) &&
           (faulty.count == 0 ||
            zd_fail(err,
                    "%s does not show the last commit; if no flush is under way, "
                    "start the service or run `zipperd verify --repair`",
                    found.root));
}

bool zd_iceberg_check_shown(const zd_iceberg *iceberg, const zd_manifest *manifest,
                            const zd_table_listing *table, zd_error *err)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_ice_source source = {manifest, table, output};
        if (zd_listing_is_moved(zd_ice_listing(source), iceberg->config->output_dir))
            return zd_fail(
                err,
                "output_dir has moved, so table %s has no Iceberg table until a flush has written it again",
                table->name);
        if (is_wanted(iceberg->config, source) && !check_output_shown(iceberg, source, err))
            return false;
    }
    return true;
}
