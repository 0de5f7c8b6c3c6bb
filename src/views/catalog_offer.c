/* Copies a commit for the catalog follower's thread. */
#include "catalog_offer.h"

#include "zipperd/commit_log/layout.h"

#include <stdlib.h>

static uint64_t hash_number(uint64_t number, uint64_t seed)
{
    number = htole64(number);
    return zd_hash((zd_slice){(const char *)&number, sizeof number}, seed);
}

/* This leaves output_dir out, so that `wait` gets the same digest wherever the output is mounted.
 */
static uint64_t digest_of(const zd_output_listing *listing)
{
    uint64_t digest = 0;
    ZD_EACH (column, listing->columns) {
        ZD_SCOPED(zd_text_free)
        char *text =
            zd_format("%d %s %s %d %s", column->id, column->name, zd_type_name(column->type).text,
                      column->partition, column->doc ? column->doc : "");
        digest = zd_hash(zd_slice_of(text), digest);
    }
    ZD_EACH (file, listing->files)
        digest = zd_hash(zd_slice_of(file->path), digest);
    return digest;
}

zd_offered_table zd_offered_table_of(const zd_manifest *manifest, const zd_table_listing *table,
                                     zd_output output)
{
    return (zd_offered_table){.table = table->name,
                              .output = output,
                              .name = zd_format("%s_%s", table->name, zd_output_names[output]),
                              .owner = zd_iceberg_uuid(manifest->pair, table->name, output),
                              .listing = &table->outputs[output],
                              .commit = manifest->number,
                              .contents = digest_of(&table->outputs[output])};
}

void zd_offered_table_free(zd_offered_table *table)
{
    free(table->name);
    free(table->owner);
    free(table->folder_uri);
    zd_iceberg_version_free(&table->version);
}

uint64_t zd_offer_digest(const zd_manifest *manifest, const zd_iceberg *iceberg)
{
    uint64_t digest = manifest->token;
    for (size_t table = 0; table < manifest->tables.count; table++)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            digest = hash_number(zd_iceberg_version_number(iceberg, table, output), digest);
    return digest;
}

zd_offer *zd_offer_new(const zd_config *config, const zd_manifest *manifest,
                       const zd_iceberg *iceberg)
{
    zd_offer *offer = zd_alloc(1, sizeof *offer);
    offer->manifest = zd_manifest_copy(manifest);
    for (size_t index = 0; index < manifest->tables.count; index++) {
        const zd_table_listing *table = &offer->manifest.tables.items[index];
        for (int output = 0; output < ZD_OUTPUTS; output++) {
            const zd_output_listing *listing = &table->outputs[output];
            /* A moved output is offered once the next flush has written it again. */
            if (listing->since == 0 || zd_listing_is_moved(listing, config->output_dir))
                continue;
            zd_offered_table *offered =
                ZD_PUSH(offer->tables, zd_offered_table_of(manifest, table, output));
            offered->version = zd_iceberg_copy_version(iceberg, manifest, index, output);
            ZD_SCOPED(zd_text_free)
            char *folder = zd_format("%s/%s", table->name, zd_output_names[output]);
            offered->folder_uri = zd_output_uri(config->output_dir, folder);
        }
    }
    return offer;
}

void zd_offer_free(zd_offer *offer)
{
    if (offer == NULL)
        return;
    ZD_EACH (table, offer->tables)
        zd_offered_table_free(table);
    free(offer->tables.items);
    zd_manifest_free(&offer->manifest);
    free(offer);
}
