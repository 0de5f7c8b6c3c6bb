/* Dead letters as JSON Lines: a file for each bundle, written whole whenever the bundle changes. */
#include "parts.h"

#include "zipperd/file.h"
#include "zipperd/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *path;
    int fd;
    size_t letters;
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

json_t *zd_dead_letter_to_json(const zd_dead_letter *letter)
{
    json_t *object =
        json_pack("{so so ss*}", "reason", zd_document_text(letter->reason), "origin",
                  zd_document_text(letter->where), "table", *letter->table ? letter->table : NULL);
    if (letter->row >= 0)
        json_object_set_new(object, "row", json_integer(letter->row));
    if (letter->key.len > 0)
        set_bytes(object, "key", letter->key);
    set_bytes(object, "message", letter->message);
    return object;
}

static bool write_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    bundle_file *file = context;
    ZD_SCOPED(zd_document_free) json_t *object = zd_dead_letter_to_json(letter);
    file->letters++;
    file->line.len = 0;
    zd_document_print(&file->line, object, JSON_COMPACT);
    zd_put_byte(&file->line, '\n');
    return zd_write_all(file->fd, zd_buf_slice(&file->line)) ||
           zd_fail_errno(err, "cannot write %s", file->path);
}

typedef struct {
    const zd_shard_context *shard_context;
    char *folder;
    char *prefix; /* of this writer's files: in a cluster, its base and the shard */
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
    ZD_SCOPED(zd_text_free)
    char *draft =
        zd_format("%s/.draft", directory->shard_context ? directory->shard_context->fencing_dir
                                                        : directory->folder);
    bundle_file file = {.path = draft, .fd = zd_file_create(draft, err)};
    bool written = file.fd >= 0 && zd_view_dead_letters(view, bundle, write_letter, &file, err);
    zd_buf_free(&file.line);
    if (!written) {
        zd_fd_close(&file.fd);
        return false;
    }
    if (!zd_file_finish(file.fd, draft, err))
        return false;
    if (file.letters == 0)
        return (rename(path, draft) == 0 || errno == ENOENT ||
                zd_fail_errno(err, "cannot remove %s", path)) &&
               zd_file_remove(draft, err);
    return rename(draft, path) == 0 || zd_fail_errno(err, "cannot replace %s", path);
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
        bool is_clusters = fnmatch("[0-9]*-s[0-9]*-[0-9]*.jsonl", *name, 0) == 0,
             is_machines = strspn(*name, "0123456789") == 8 && strcmp(*name + 8, ".jsonl") == 0;
        bool outdated = directory->shard_context == NULL
                            ? is_clusters
                            : is_machines || (is_clusters && strtoull(*name, NULL, 10) <
                                                                 directory->shard_context->base);
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", directory->folder, *name);
        if (outdated && !zd_file_remove(path, err))
            return false;
    }
    return true;
}

bool zd_publish_dead_letters(const zd_config *config, zd_view *view, bool all, zd_error *err)
{
    const zd_shard_context *shard_context = config->shard_context;
    if (shard_context != NULL && shard_context->hidden_from_readers)
        return true;
    ZD_SCOPED(dead_letter_directory_free)
    dead_letter_directory directory = {
        shard_context, zd_format("%s/_rejected", config->output_dir),
        shard_context ? zd_format("%" PRIu64 "-s%d-", shard_context->base, shard_context->shard)
                      : zd_format("%s", "")};
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_bundles bundles = {0};
    bool ok = zd_view_dirty_bundles(view, &bundles, err) &&
              (!all || (zd_view_all_bundles(view, &bundles, err) &&
                        zd_folder_list(directory.folder, &names, err)));
    add_published_bundles(&directory, &names, &bundles);
    if (bundles.count > 0) {
        ok = ok && zd_folder_make(directory.folder, err);
        ZD_EACH (bundle, bundles)
            ok = ok && publish_bundle(&directory, view, *bundle, err);
        ok = ok && zd_folder_sync(directory.folder, err);
    }
    free(bundles.items);
    return ok && remove_outdated(&directory, &names, err);
}
