/* Recovers what a commit says about its tables: their definitions, and how far they had read. */
#include "zipperd/engine/recover.h"

#include "zipperd/publish/publish.h"

static const zd_output_listing *first_output(const zd_table_listing *listing)
{
    for (int output = 0; output < ZD_SNAPSHOT; output++)
        if (listing->outputs[output].columns.count > 0)
            return &listing->outputs[output];
    return NULL;
}

/* A commit of release 0.1.0 lists only the columns. The config must supply the rest. */
static json_t *derive_definition(const zd_config *config, const zd_table_listing *listing,
                                 zd_error *err)
{
    zd_table table;
    if (!zd_config_settings(config, listing->name, &table, &(zd_error){0}))
        return json_object();
    const zd_output_listing *output = first_output(listing);
    ZD_SCOPED(zd_document_free) json_t *key = json_array(), *columns = json_array();
    ZD_EACH (column, table.key)
        json_array_append_new(key, json_string(table.columns.items[*column].name));
    const char *first_key_column = "";
    int last_id = 0;
    for (size_t i = 0; i < zd_count_table_columns(output->columns); i++) {
        const zd_field *field = &output->columns.items[i];
        json_array_append_new(columns, json_pack("{si ss ss}", "id", field->id, "name", field->name,
                                                 "type", zd_type_name(field->type).text));
        last_id = ZD_MAX(last_id, field->id);
        if (field->id == output->key_id)
            first_key_column = field->name;
    }
    if (table.key.count > 0 &&
        strcmp(table.columns.items[table.key.items[0]].name, first_key_column) == 0)
        return json_pack("{ss sO ss si s[{sO}]}", "timezone", zd_zone_name(table.zone), "key", key,
                         "deleted_field", table.deleted_field ? table.deleted_field : "",
                         "last_column", last_id, "layouts", "columns", columns);
    zd_fail_usage(err,
                  "%s:%d: the files of \"%s\" have a key that starts with \"%s\"; set 'key' to it",
                  config->path, table.line, table.name, first_key_column);
    return NULL;
}

/* Each table gets an id that the commit does not have, so that its first flush writes all its files
 * again, and with that fills the chain index. */
static json_t *stored_catalog(const zd_config *config, const zd_manifest *manifest, zd_error *err)
{
    json_int_t id = 0;
    ZD_EACH (listing, manifest->tables)
        id = ZD_MAX(id, listing->id < UINT32_MAX ? listing->id : 0);
    ZD_SCOPED(zd_document_free) json_t *tables = json_object();
    ZD_EACH (listing, manifest->tables) {
        if (first_output(listing) == NULL)
            continue;
        json_t *entry = listing->definition
                            ? zd_document_parse(zd_slice_of(listing->definition), "a manifest", err)
                            : derive_definition(config, listing, err);
        if (entry == NULL)
            return NULL;
        if (json_object_size(entry) > 0) {
            json_object_set_new(entry, "id", json_integer(++id));
            json_object_set(tables, listing->name, entry);
        }
        json_decref(entry);
    }
    return json_pack("{sI sO}", "last_id", id, "tables", tables);
}

/* Says what in the config would take rows or values from the files, or returns NULL. The rules of
 * release 0.1.0 have another digest, so they can't be compared. */
static const char *find_difference(const zd_table_listing *listing, const zd_schema *schema)
{
    for (int output = 0; output < ZD_SNAPSHOT; output++)
        if (listing->outputs[output].layout != 0 && !schema->table->outputs[output])
            return "it lacks one of their outputs";
    ZD_EACH (slot, schema->layouts.items[0])
        if (slot->column == ZD_NO_COLUMN)
            return "it lacks one of their columns";
    if (listing->definition != NULL && listing->rules != 0 &&
        listing->rules != zd_rules_digest(schema->table))
        return "a setting such as 'time', 'deletes', 'grain', 'open_end' or 'merge' differs";
    return NULL;
}

static bool check_same_tables(zd_catalog *catalog, const zd_config *config,
                              const zd_manifest *manifest, zd_error *err)
{
    ZD_EACH (listing, manifest->tables) {
        if (first_output(listing) == NULL)
            continue;
        const zd_table *table = zd_catalog_table(catalog, listing->name, &(zd_error){0});
        if (table == NULL)
            return zd_fail_usage(
                err,
                "%s has the table \"%s\", which %s lacks. Put it back, or add --force to recover the "
                "others; that table would then start with no history if it came back",
                config->output_dir, listing->name, config->path);
        const char *difference = find_difference(listing, zd_catalog_schema(catalog, table));
        if (difference != NULL)
            return zd_fail_usage(
                err,
                "%s:%d: this is not the config that wrote the files of \"%s\": %s. "
                "Recover with that one, or add --force to let the rows change",
                config->path, table->line, table->name, difference);
    }
    return true;
}

zd_catalog *zd_recover_catalog(const zd_config *config, const zd_manifest *manifest, bool force,
                               zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *stored = stored_catalog(config, manifest, err);
    if (stored == NULL)
        return NULL;
    zd_catalog *catalog = zd_catalog_open(config, stored, (zd_catalog_options){0}, err);
    if (catalog == NULL)
        zd_fail_within(err, "recover with the config that wrote the files");
    else if (force || check_same_tables(catalog, config, manifest, err))
        return catalog;
    zd_catalog_free(catalog);
    return NULL;
}

/* The offsets of a table that a commit has skipped are ahead of its files. */
static bool lacks_changes(const zd_recovery_source *source, const zd_manifest *commit,
                          const zd_table *reader)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(source->catalog);
    ZD_EACH (table, tables) {
        const zd_table_listing *listing = zd_manifest_table(commit, (*table)->name);
        if ((*table)->reader != reader || listing == NULL ||
            (!listing->held_back && listing->rules != 0))
            continue;
        zd_console_log(source->console, ZD_WARNING,
                       "the files of \"%s\" lack some changes that had been read, so its topics "
                       "will be read again from their start",
                       listing->name);
        return true;
    }
    return false;
}

void zd_recover_offsets(const zd_recovery_source *source, const zd_manifest *commit,
                        zd_offset_map *out)
{
    ZD_EACH (reader, source->config->tables) {
        if (reader->topics.count == 0 || lacks_changes(source, commit, reader))
            continue;
        ZD_EACH (offset, commit->ingested.offsets) {
            if (strcmp(offset->table, reader->name) != 0)
                continue;
            zd_cursor cursor = offset->cursor;
            cursor.table_id = zd_catalog_schema(source->catalog, reader)->id;
            cursor.last = commit->ingested.has_log ? cursor.last : -1;
            zd_offset_map_note(out, &cursor);
        }
    }
}
