/* Gives a catalog's follower what it needs of the published tables. */
#include "internal.h"

#include <stdlib.h>

static const zd_ice_table *table_at(const zd_iceberg *iceberg, size_t table, zd_output output)
{
    static const zd_ice_table closed;
    const zd_ice_table *found = iceberg->slots.items[table * ZD_OUTPUTS + output].table;
    return found != NULL ? found : &closed;
}

uint64_t zd_iceberg_version_number(const zd_iceberg *iceberg, size_t table, zd_output output)
{
    return table_at(iceberg, table, output)->state.version;
}

/* The list is short or empty for a snapshot from before a reshard. */
static zd_shard_commits commits_of(const zd_ice_table *table, const zd_ice_snapshot *snapshot)
{
    ZD_SCOPED(zd_document_free) json_t *described = json_loads(snapshot->text, 0, NULL);
    const char *text = zd_member_text(json_object_get(described, "summary"),
                                      table->shared ? "zipperd.shard-commits" : "zipperd.commit");
    zd_shard_commits commits = {0};
    for (char *end; *text != '\0'; text = *end == ',' ? end + 1 : "")
        ZD_PUSH(commits, strtoull(text, &end, 10));
    return commits;
}

zd_shard_commits zd_iceberg_oldest_commits(const zd_iceberg *iceberg, const zd_manifest *manifest,
                                           size_t index, zd_output output)
{
    const zd_ice_table *table = table_at(iceberg, index, output);
    if (table->state.snapshots.count > 1)
        return commits_of(table, table->state.snapshots.items);
    /* The current snapshot has just the manifest's files, however long ago it was made. */
    zd_shard_commits commits = {0};
    ZD_EACH (commit, manifest->shard_commits)
        ZD_PUSH(commits, *commit);
    if (commits.count == 0)
        ZD_PUSH(commits, manifest->number);
    return commits;
}

zd_iceberg_version zd_iceberg_copy_version(const zd_iceberg *iceberg, const zd_manifest *manifest,
                                           size_t table, zd_output output)
{
    const zd_ice_table *found = table_at(iceberg, table, output);
    const zd_ice_state *state = &found->state;
    if (state->version == 0)
        return (zd_iceberg_version){0};
    zd_ice_file file = {.kind = ZD_ICE_VERSION, .version = state->version};
    zd_iceberg_version copy = {
        .number = state->version,
        .path = zd_ice_path(found, file),
        .uri = zd_ice_uri(found, file),
        .location = zd_format("%s", found->location),
        .oldest_version =
            state->snapshots.count ? state->snapshots.items[0].sequence : state->version,
        .oldest_commits = zd_iceberg_oldest_commits(iceberg, manifest, table, output)};
    zd_ice_print_version(&copy.text, found);
    return copy;
}

void zd_iceberg_version_free(zd_iceberg_version *version)
{
    free(version->path);
    free(version->uri);
    free(version->location);
    zd_buf_free(&version->text);
    free(version->oldest_commits.items);
}

char *zd_iceberg_sibling_path(const zd_iceberg_version *version, uint64_t number)
{
    ZD_SCOPED(zd_text_free)
    char *sibling = zd_ice_path(&(zd_ice_table){.root = ""},
                                (zd_ice_file){.kind = ZD_ICE_VERSION, .version = number});
    return zd_format("%.*s%s", (int)(basename(version->path) - version->path), version->path,
                     basename(sibling));
}
