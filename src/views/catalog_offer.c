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
    for (size_t table = 0; table < manifest->tables.count; table++) {
        if (zd_iceberg_has_fault(iceberg, manifest->tables.items[table].name))
            continue;
        for (int output = 0; output < ZD_OUTPUTS; output++)
            digest = hash_number(zd_iceberg_version_number(iceberg, table, output) << 32 ^ table,
                                 digest);
    }
    return digest;
}

static zd_offer_part *part_new(const zd_config *config, const zd_manifest *manifest,
                               const zd_iceberg *iceberg, size_t index, zd_output output)
{
    zd_offer_part *part = zd_alloc(1, sizeof *part);
    part->references = 1;
    part->listing = zd_listing_share(&manifest->tables.items[index]);
    part->table = zd_offered_table_of(manifest, &part->listing, output);
    part->table.version = zd_iceberg_copy_version(iceberg, manifest, index, output);
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s", part->listing.name, zd_output_names[output]);
    part->table.folder_uri = zd_output_uri(config->output_dir, folder);
    return part;
}

/* Returns the part that the previous offer has for the output if it still holds, or else NULL. */
static zd_offer_part *reuse_part(const zd_offer *previous, const zd_table_listing *table,
                                 size_t slot, uint64_t version)
{
    zd_offer_part *part =
        previous != NULL && slot < previous->parts.count ? previous->parts.items[slot] : NULL;
    if (part == NULL || part->listing.memory->revision != table->memory->revision ||
        part->table.version.number != version)
        return NULL;
    part->references++;
    return part;
}

zd_offer *zd_offer_new(const zd_config *config, const zd_manifest *manifest,
                       const zd_iceberg *iceberg, const zd_offer *previous)
{
    zd_offer *offer = zd_alloc(1, sizeof *offer);
    offer->commit = manifest->number;
    for (size_t slot = 0; slot < manifest->tables.count * ZD_OUTPUTS; slot++) {
        size_t index = slot / ZD_OUTPUTS;
        zd_output output = slot % ZD_OUTPUTS;
        const zd_table_listing *table = &manifest->tables.items[index];
        zd_offer_part *part = NULL;
        if (table->outputs[output].since != 0 && !zd_iceberg_has_fault(iceberg, table->name) &&
            (part = reuse_part(previous, table, slot,
                               zd_iceberg_version_number(iceberg, index, output))) == NULL) {
            part = part_new(config, manifest, iceberg, index, output);
            part->is_moved = zd_listing_is_moved(&table->outputs[output], config->output_dir);
        }
        ZD_PUSH(offer->parts, part);
    }
    return offer;
}

static void release(zd_offer_part *part)
{
    if (part == NULL || --part->references > 0)
        return;
    zd_offered_table_free(&part->table);
    zd_listing_release(&part->listing);
    free(part);
}

void zd_offer_free(zd_offer *offer)
{
    if (offer == NULL)
        return;
    ZD_EACH (part, offer->parts)
        release(*part);
    free(offer->parts.items);
    free(offer);
}
