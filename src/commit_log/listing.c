/* Searches, copies and merges manifests in memory. */
#include "zipperd/commit_log/manifest.h"

#include <stdlib.h>

zd_data_files zd_files_below(const zd_output_listing *listing, const char *folder)
{
    const zd_data_files *all = &listing->files;
    size_t start = ZD_LOWER_BOUND(i, all->count, strcmp(all->items[i].path, folder) < 0);
    size_t end = start;
    while (end < all->count && strncmp(all->items[end].path, folder, strlen(folder)) == 0)
        end++;
    return end > start ? (zd_data_files){all->items + start, end - start, 0} : (zd_data_files){0};
}

zd_data_files zd_visible_files(const zd_table_listing *table, zd_output output)
{
    return table->has_no_folders ? (zd_data_files){0} : table->outputs[output].files;
}

bool zd_is_listed(const zd_output_listing *listing, const char *path)
{
    zd_data_files named = zd_files_below(listing, path);
    return named.count > 0 && strcmp(named.items[0].path, path) == 0;
}

bool zd_table_lists(const zd_table_listing *table, const char *path)
{
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        zd_scan scan = zd_scan_of(zd_slice_of(path));
        if (zd_take_text(&scan, zd_output_names[output]) && zd_take_text(&scan, "/"))
            return zd_is_listed(&table->outputs[output], scan.at);
    }
    return false;
}

/* Every digest is odd, so this is that of no folder. */
static const uint64_t no_location = 2;

uint64_t zd_location_digest(const char *output_dir)
{
    return zd_hash(zd_slice_of(output_dir), 0) | 1;
}

bool zd_listing_is_moved(const zd_output_listing *listing, const char *output_dir)
{
    return listing->location != 0 && listing->location != zd_location_digest(output_dir);
}

/* Returns the slot that has the name, or else the free slot where it belongs. */
static uint32_t *slot_of(const zd_manifest *manifest, const char *name)
{
    for (size_t at = zd_hash(zd_slice_of(name), 0);; at++) {
        uint32_t *slot = &manifest->by_name.slots[at & (manifest->by_name.size - 1)];
        if (*slot == 0 || strcmp(manifest->tables.items[*slot - 1].name, name) == 0)
            return slot;
    }
}

zd_table_listing *zd_manifest_table(const zd_manifest *manifest, const char *name)
{
    uint32_t number = manifest->tables.items != NULL ? *slot_of(manifest, name) : 0;
    return number > 0 ? &manifest->tables.items[number - 1] : NULL;
}

static void index_last_table(zd_manifest *manifest)
{
    size_t count = manifest->tables.count, first = count - 1;
    if (2 * count > manifest->by_name.size) {
        free(manifest->by_name.slots);
        manifest->by_name.size = ZD_MAX(2 * manifest->by_name.size, 8);
        manifest->by_name.slots = zd_alloc(manifest->by_name.size, sizeof(uint32_t));
        first = 0;
    }
    for (size_t i = first; i < count; i++)
        *slot_of(manifest, manifest->tables.items[i].name) = (uint32_t)i + 1;
}

static uint64_t next_revision(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

static zd_listing_memory *memory_new(void)
{
    zd_listing_memory *memory = zd_alloc(1, sizeof *memory);
    memory->references = 1;
    memory->revision = next_revision();
    return memory;
}

zd_table_listing zd_listing_share(const zd_table_listing *table)
{
    table->memory->references++;
    return *table;
}

void zd_listing_release(zd_table_listing *table)
{
    if (--table->memory->references > 0)
        return;
    for (int output = 0; output < ZD_OUTPUTS; output++)
        free(table->outputs[output].files.items);
    zd_arena_free(&table->memory->arena);
    zd_buf_free(&table->memory->printed);
    free(table->memory);
}

zd_table_listing *zd_manifest_add_table(zd_manifest *manifest, const char *name)
{
    zd_listing_memory *memory = memory_new();
    zd_table_listing *table =
        ZD_PUSH(manifest->tables,
                (zd_table_listing){memory, zd_arena_text(&memory->arena, name),
                                   .horizon = ZD_NO_HORIZON, .watermark = ZD_NO_WATERMARK});
    index_last_table(manifest);
    return table;
}

void zd_listing_edit(zd_table_listing *table)
{
    if (table->memory->references == 1) {
        table->memory->revision = next_revision();
        table->memory->matches = NULL;
        table->memory->printed.len = 0;
        return;
    }
    zd_table_listing shared = *table;
    table->memory = memory_new();
    zd_arena *arena = &table->memory->arena;
    table->name = zd_arena_text(arena, shared.name);
    table->definition = shared.definition ? zd_arena_text(arena, shared.definition) : NULL;
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        table->outputs[output].columns = zd_fields_copy(arena, shared.outputs[output].columns);
        zd_data_files files = {0};
        ZD_EACH (file, shared.outputs[output].files)
            ZD_PUSH(files, zd_data_file_copy(arena, *file));
        table->outputs[output].files = files;
    }
    zd_listing_release(&shared);
}

void zd_listing_reset_counts(zd_table_listing *table)
{
    table->active_chains = table->history_chains = 0;
    table->key_conflicts = table->resnapshot_time = table->newest_log_time = 0;
}

static void *duplicate(const void *items, size_t count, size_t size)
{
    return count > 0 ? memcpy(zd_realloc(NULL, count, size), items, count * size) : NULL;
}

zd_manifest zd_manifest_copy(const zd_manifest *manifest)
{
    size_t count = manifest->tables.count, slots = manifest->by_name.size;
    ZD_EACH (table, manifest->tables)
        table->memory->references++;
    return (zd_manifest){
        .tables = {duplicate(manifest->tables.items, count, sizeof(zd_table_listing)), count,
                   count},
        .by_name = {duplicate(manifest->by_name.slots, slots, sizeof(uint32_t)), slots}};
}

static void absorb_output(zd_arena *arena, zd_output_listing *whole, const zd_output_listing *part)
{
    if (part->since == 0)
        return;
    /* After a move, some shards may not have written their files again yet. */
    bool is_partly_moved = whole->since != 0 && whole->location != part->location;
    size_t appended_columns = ZD_MAX(whole->appended_columns, part->appended_columns);
    if (whole->since == 0 || part->since < whole->since) {
        zd_data_files files = whole->files;
        *whole = *part;
        whole->columns = zd_fields_copy(arena, part->columns);
        whole->files = files;
    }
    whole->appended_columns = appended_columns;
    if (is_partly_moved)
        whole->location = no_location;
    ZD_EACH (file, part->files)
        ZD_PUSH(whole->files, zd_data_file_copy(arena, *file));
}

void zd_manifest_absorb(zd_manifest *whole, const zd_manifest *part)
{
    ZD_EACH (more, part->tables) {
        zd_table_listing *table = zd_manifest_table(whole, more->name);
        if (table == NULL)
            table = zd_manifest_add_table(whole, more->name);
        zd_listing_edit(table);
        if (table->id == 0)
            table->id = more->id;
        table->has_no_folders |= more->has_no_folders;
        table->held_back |= more->held_back;
        table->rules = ZD_MAX(table->rules, more->rules);
        table->active_chains += more->active_chains;
        table->history_chains += more->history_chains;
        table->key_conflicts += more->key_conflicts;
        table->resnapshot_time = ZD_MAX(table->resnapshot_time, more->resnapshot_time);
        table->newest_log_time = ZD_MAX(table->newest_log_time, more->newest_log_time);
        table->horizon = ZD_MAX(table->horizon, more->horizon);
        table->expired_changes += more->expired_changes;
        if (table->definition == NULL && more->definition != NULL)
            table->definition = zd_arena_text(&table->memory->arena, more->definition);
        for (int output = 0; output < ZD_OUTPUTS; output++)
            absorb_output(&table->memory->arena, &table->outputs[output], &more->outputs[output]);
    }
}

void zd_manifest_sort(zd_manifest *manifest)
{
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            zd_data_files_sort(&table->outputs[output].files);
}

void zd_manifest_free(zd_manifest *manifest)
{
    ZD_EACH (table, manifest->tables)
        zd_listing_release(table);
    free(manifest->tables.items);
    free(manifest->by_name.slots);
    free(manifest->table_segments.items);
    free(manifest->replaced.items);
    free(manifest->changed.items);
    free(manifest->shard_commits.items);
    zd_ingested_free(&manifest->ingested);
    json_decref(manifest->metadata);
    zd_arena_free(&manifest->arena);
    *manifest = (zd_manifest){0};
}
