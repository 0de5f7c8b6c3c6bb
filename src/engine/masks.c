/* Applies new masks to a state, top to bottom:
 *
 *   1. Copy each table that has one under a new id, with its values masked (rekey.c).
 *   2. Mask the dead letters, and drop the digests of whole messages and files.
 *   3. Note in the document "masks" that the state has these masks, and that it needs a purge.
 *   4. Flush. One commit replaces all the table's files, with its snapshots.
 *   5. Purge the files from before, and note that.
 *
 * A table's entry of the catalog says which of its values are masked, and changes at once with the
 * switch to the copy. The other steps can be repeated. So after a crash, the next start goes on. */
#include "zipperd/engine/masks.h"

#include "internal.h"

#include "zipperd/config/masks.h"
#include "zipperd/engine/input_log.h"

#include <inttypes.h>

static const char document_name[] = "masks";
static const size_t batch_bytes = ZD_MIB;

static json_t *masks_of(const zd_config *config)
{
    json_t *tables = json_object();
    ZD_EACH (table, config->masked_tables)
        json_object_set_new(tables, (*table)->name, zd_document_hex((*table)->masks));
    return tables;
}

bool zd_store_note_masks(zd_store *store, const zd_config *config, bool needs_purge, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *note = json_pack("{so sb}", "tables", masks_of(config), "needs_purge", needs_purge);
    return zd_store_put(store, document_name, note, err);
}

bool zd_store_needs_purge(zd_store *store, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *note = NULL;
    bool ok = zd_store_get(store, document_name, &note, err);
    *out = zd_member_is_true(note, "needs_purge");
    return ok;
}

typedef struct {
    zd_store *store;
    zd_decoder *decoder;
    zd_writes *writes;
    zd_arena arena; /* of what the writes were given */
} rewriting;

static bool write_all(rewriting *work, zd_error *err)
{
    bool ok = zd_store_write(work->store, work->writes, false, err);
    zd_arena_reset(&work->arena);
    return ok;
}

/* The new one is added first, so that no crash loses both. */
static bool rewrite_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    rewriting *work = context;
    zd_dead_letter masked = *letter;
    if (!zd_mask_stored_dead_letter(work->decoder, &work->arena, &masked, err))
        return false;
    bool is_another = !zd_slice_equal(masked.message, letter->message);
    if (is_another || !zd_slice_equal(masked.key, letter->key))
        zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_REPLACE, &masked);
    if (is_another)
        zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_REMOVE, letter);
    return zd_writes_size(work->writes) + work->arena.used < batch_bytes || write_all(work, err);
}

void zd_drop_clear_fingerprint(const zd_config *config, zd_cursor *cursor)
{
    if (*cursor->topic == '\0' || !zd_config_masks_topic(config, cursor->topic))
        return;
    cursor->last = -1;
    cursor->last_digest = 0;
}

static bool drop_fingerprints(rewriting *work, const zd_config *config, zd_view *view,
                              zd_error *err)
{
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    ZD_SCOPED(zd_document_free) json_t *trusted = NULL, *dropped = json_object();
    zd_documents *documents = zd_store_documents(work->store);
    if (!zd_view_cursors(view, &saved, err) ||
        !documents->list(documents, ZD_FINGERPRINTS_DOCUMENT, dropped, err) ||
        !zd_view_get(view, ZD_FINGERPRINTS_DOCUMENT, &trusted, err))
        return false;
    ZD_SCOPED(zd_document_free) json_t *kept = json_object();
    ZD_EACH (cursor, saved.cursors) {
        zd_drop_clear_fingerprint(config, cursor);
        zd_writes_set_cursor(work->writes, cursor);
        ZD_SCOPED(zd_text_free) char *source = zd_format("%" PRIx64, cursor->source);
        if (cursor->last >= 0 && json_object_get(trusted, source) != NULL)
            json_object_set(kept, source, json_object_get(trusted, source));
        ZD_SCOPED(zd_text_free) char *own = zd_format(ZD_FINGERPRINTS_DOCUMENT "/%s", source);
        if (cursor->last >= 0)
            json_object_del(dropped, own);
    }
    const char *name;
    const json_t *document;
    json_object_foreach (dropped, name, document)
        if (!documents->put(documents, name, NULL, false, err))
            return false;
    return trusted == NULL || zd_store_put(work->store, ZD_FINGERPRINTS_DOCUMENT, kept, err);
}

static bool mask_the_rest(zd_engine *engine, zd_error *err)
{
    rewriting work = {engine->store, zd_decoder_new(engine->config), .writes = zd_writes_new()};
    zd_view *view = zd_store_view(engine->store);
    bool ok = zd_view_dead_letters(view, ZD_ALL_BUNDLES, rewrite_letter, &work, err) &&
              drop_fingerprints(&work, engine->config, view, err) && write_all(&work, err) &&
              zd_input_log_drop_digests(engine->documents, err);
    zd_view_free(view);
    zd_arena_free(&work.arena);
    zd_writes_free(work.writes);
    zd_decoder_free(work.decoder);
    return ok;
}

static bool has_new_mask(const json_t *noted, const zd_config *config)
{
    ZD_EACH (table, config->masked_tables)
        if (zd_member_hex(noted, (*table)->name) != (*table)->masks)
            return true;
    return false;
}

bool zd_engine_open_masks(zd_engine *engine, zd_error *err)
{
    const zd_config *config = engine->config;
    ZD_SCOPED(zd_document_free) json_t *note = NULL, *now = masks_of(config);
    if (!zd_store_get(engine->store, document_name, &note, err))
        return false;
    const json_t *noted = json_object_get(note, "tables");
    engine->needs_purge = zd_member_is_true(note, "needs_purge");
    /* A cluster gets new masks only from a reshard. */
    if (engine->setup.catalog != NULL || json_equal(noted, now) ||
        (note == NULL && config->masked_tables.count == 0))
        return true;
    if (!engine->is_new && has_new_mask(noted, config)) {
        if (!mask_the_rest(engine, err))
            return false;
        engine->needs_purge = true;
    }
    return zd_store_note_masks(engine->store, config, engine->needs_purge, err) &&
           zd_store_sync(engine->store, err);
}

bool zd_check_published_masks(const zd_config *config, const zd_manifest *manifest, zd_error *err)
{
    ZD_EACH (listing, manifest->tables) {
        if (listing->definition == NULL)
            continue;
        ZD_SCOPED(zd_document_free)
        json_t *entry = zd_document_parse(zd_slice_of(listing->definition), "a manifest", err);
        if (entry == NULL || !zd_check_stored_masks(config, listing->name, entry, err))
            return false;
    }
    return true;
}

/* A table that is being rebuilt, or that was held back, still has its old files. */
static bool are_masks_published(zd_engine *engine)
{
    ZD_LOCK(&engine->publishing);
    ZD_EACH (table, engine->config->masked_tables) {
        const zd_table *stored = zd_catalog_table(engine->catalog, (*table)->name, &(zd_error){0});
        const zd_table_listing *listing =
            stored ? zd_manifest_table(zd_commit_log_newest(engine->log), stored->name) : NULL;
        if (stored != NULL && zd_catalog_schema(engine->catalog, stored) == NULL)
            return false;
        if (listing != NULL && zd_table_has_key(stored) &&
            zd_masks_of_definition(listing->definition) != stored->masks)
            return false;
    }
    return true;
}

bool zd_engine_finish_masks(zd_engine *engine, zd_console *console, zd_error *err)
{
    if (!engine->needs_purge || engine->setup.is_hidden || !are_masks_published(engine))
        return true;
    zd_log(ZD_INFO, "removing the files and the backups from before the masks");
    if (!zd_engine_purge(engine, console, err) ||
        !zd_store_note_masks(engine->store, engine->config, false, err) ||
        !zd_store_sync(engine->store, err))
        return zd_fail_within(err, "cannot remove the files from before the masks");
    engine->needs_purge = false;
    return true;
}
