/* Dead letters as JSON Lines: a file for each bundle, written whole whenever the bundle changes. */
#include "zipperd/views/views.h"

#include "zipperd/base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    zd_storage *storage;
    const char *path;
    zd_upload *upload; /* NULL until the first dead letter */
    zd_buf line;
} bundle_file;

static void set_bytes(json_t *object, const char *name, zd_slice bytes)
{
    json_t *text = json_stringn(bytes.data, bytes.len);
    if (text != NULL) {
        json_object_set_new(object, name, text);
        return;
    }
    ZD_SCOPED(zd_text_free) char *other_name = zd_format("%s_base64", name);
    ZD_SCOPED(zd_buf_free) zd_buf encoded = {0};
    zd_put_base64(&encoded, bytes);
    json_object_set_new(object, other_name, json_string(zd_buf_text(&encoded)));
}

static void set_schema_id(json_t *object, const char *name, zd_schema_id id)
{
    if (id.kind != ZD_NO_SCHEMA_ID && id.kind != ZD_MALFORMED_SCHEMA_ID)
        json_object_set_new(object, name, json_string(zd_schema_id_show(id).text));
}

json_t *zd_dead_letter_to_json(const zd_dead_letter *letter)
{
    json_t *object =
        json_pack("{so so ss*}", "reason", zd_document_text(letter->reason), "origin",
                  zd_document_text(letter->where), "table", *letter->table ? letter->table : NULL);
    if (letter->row >= 0)
        json_object_set_new(object, "row", json_integer(letter->row));
    if (letter->key.len > 0)
        set_bytes(object, "key", letter->key);
    set_schema_id(object, "key_schema_id", letter->header_ids.key);
    set_schema_id(object, "schema_id", letter->header_ids.value);
    set_bytes(object, "message", letter->message);
    return object;
}

static bool write_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    bundle_file *file = context;
    ZD_SCOPED(zd_document_free) json_t *object = zd_dead_letter_to_json(letter);

    file->line.len = 0;
    zd_document_print(&file->line, object, JSON_COMPACT);
    zd_put_byte(&file->line, '\n');
    if (file->upload == NULL)
        file->upload =
            zd_storage_create(file->storage, file->path, ZD_PUT_REPLACE | ZD_PUT_SYNC, err);
    return file->upload != NULL && zd_upload_write(file->upload, zd_buf_slice(&file->line), err);
}

typedef struct {
    const zd_publisher *publisher;
    char *folder;
    char *prefix; /* of this shard's files */
} dead_letter_directory;

static void dead_letter_directory_free(dead_letter_directory *directory)
{
    free(directory->folder);
    free(directory->prefix);
}

static bool publish_bundle(const dead_letter_directory *directory, zd_view *view, uint64_t bundle,
                           zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *path =
        zd_format("%s/%s%08" PRIu64 ".jsonl", directory->folder, directory->prefix, bundle);
    bundle_file file = {.storage = directory->publisher->storage, .path = path};
    bool written = zd_view_dead_letters(view, bundle, write_letter, &file, err);
    zd_buf_free(&file.line);
    return file.upload != NULL ? zd_upload_end(file.upload, written, err)
                               : written && zd_storage_withdraw(file.storage, path, err);
}

/* Adds the bundles that have a file, which a restored state may not know about. */
static void add_published_bundles(const dead_letter_directory *directory, const zd_names *names,
                                  zd_bundles *bundles)
{
    ZD_EACH (name, *names) {
        if (!zd_slice_starts(zd_slice_of(*name), zd_slice_of(directory->prefix)))
            continue;
        const char *number = *name + strlen(directory->prefix);
        if (strspn(number, "0123456789") == 8 && strcmp(number + 8, ".jsonl") == 0)
            ZD_PUSH(*bundles, strtoull(number, NULL, 10));
    }
}

/* Removes the files from before a reshard, whose dead letters now have files with other names. */
static bool remove_outdated(const dead_letter_directory *directory, const zd_names *names,
                            zd_error *err)
{
    ZD_EACH (name, *names) {
        bool has_prefix = fnmatch("[0-9]*-s[0-9]*-[0-9]*.jsonl", *name, 0) == 0,
             is_ours = has_prefix ||
                       (strspn(*name, "0123456789") == 8 && strcmp(*name + 8, ".jsonl") == 0);
        uint64_t base = has_prefix ? strtoull(*name, NULL, 10) : 0;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", directory->folder, *name);
        if (is_ours && base != directory->publisher->shard.base &&
            !zd_storage_withdraw(directory->publisher->storage, path, err))
            return false;
    }
    return true;
}

static bool has_bundle(const zd_bundles *bundles, uint64_t bundle)
{
    ZD_EACH (each, *bundles)
        if (*each == bundle)
            return true;
    return false;
}

/* A put that arrives late can bring back a file that was removed, and a late removal can take a new
 * one. This adds the bundles that only the state, or only the folder, has. */
static bool add_mismatched_bundles(const dead_letter_directory *directory, zd_view *view,
                                   zd_bundles *bundles, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_bundles stored = {0}, published = {0};
    bool ok = zd_view_all_bundles(view, &stored, err) &&
              zd_storage_list(directory->publisher->storage, directory->folder, &names, err);
    add_published_bundles(directory, &names, &published);
    ZD_EACH (bundle, stored)
        if (!has_bundle(&published, *bundle) && !has_bundle(bundles, *bundle))
            ZD_PUSH(*bundles, *bundle);
    ZD_EACH (bundle, published)
        if (!has_bundle(&stored, *bundle) && !has_bundle(bundles, *bundle))
            ZD_PUSH(*bundles, *bundle);
    free(stored.items);
    free(published.items);
    return ok;
}

bool zd_publish_dead_letters(const zd_publisher *publisher, zd_view *view, bool all, zd_error *err)
{
    zd_shard shard = publisher->shard;
    ZD_SCOPED(dead_letter_directory_free)
    dead_letter_directory directory = {
        publisher, zd_format("%s/_rejected", publisher->config->output_dir),
        shard.base > 0 ? zd_format("%" PRIu64 "-s%d-", shard.base, shard.index)
                       : zd_format("%s", "")};
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_bundles bundles = {0};
    bool ok = zd_view_dirty_bundles(view, &bundles, err) &&
              (!all || (zd_view_all_bundles(view, &bundles, err) &&
                        zd_storage_list(publisher->storage, directory.folder, &names, err)));
    add_published_bundles(&directory, &names, &bundles);
    if (!all && !zd_storage_is_settled(publisher->storage))
        ok = ok && add_mismatched_bundles(&directory, view, &bundles, err);
    if (bundles.count > 0) {
        ok = ok && zd_commit_log_check_current(publisher->log, err) &&
             zd_storage_make_folder(publisher->storage, directory.folder, false, err);
        ZD_EACH (bundle, bundles)
            ok = ok && publish_bundle(&directory, view, *bundle, err);
        ok = ok && zd_storage_sync_folder(publisher->storage, directory.folder, err);
    }
    free(bundles.items);
    return ok && remove_outdated(&directory, &names, err);
}
