/* Dead letters as JSON Lines: a file for each bundle, written whole whenever the bundle changes. */
#include "zipperd/views/views.h"

#include "zipperd/base/text.h"
#include "zipperd/base/thread.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

static const size_t write_bytes = 256 * ZD_KIB;

typedef struct {
    zd_storage *storage;
    const char *path;
    zd_upload *upload; /* NULL until the first write */
    zd_buf lines;
} bundle_file;

static bool write_lines(bundle_file *file, zd_error *err)
{
    if (file->lines.len == 0)
        return true;
    if (file->upload == NULL)
        file->upload =
            zd_storage_create(file->storage, file->path, ZD_PUT_REPLACE | ZD_PUT_SYNC, err);
    zd_slice lines = zd_buf_slice(&file->lines);
    file->lines.len = 0;
    return file->upload != NULL && zd_upload_write(file->upload, lines, err);
}

static bool add_line(void *context, const zd_dead_letter *letter, zd_error *err)
{
    bundle_file *file = context;
    zd_dead_letter_print(&file->lines, letter);
    zd_put_byte(&file->lines, '\n');
    return file->lines.len < write_bytes || write_lines(file, err);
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

typedef struct {
    const dead_letter_directory *directory;
    zd_view *view;
    const zd_bundles *bundles; /* sorted */
} publication;

static bool publish_bundle(void *context, size_t index, zd_error *err)
{
    const publication *work = context;
    const dead_letter_directory *directory = work->directory;
    uint64_t bundle = work->bundles->items[index];
    if (index > 0 && bundle == work->bundles->items[index - 1])
        return true;
    ZD_SCOPED(zd_text_free)
    char *path =
        zd_format("%s/%s%08" PRIu64 ".jsonl", directory->folder, directory->prefix, bundle);
    bundle_file file = {.storage = directory->publisher->storage, .path = path};
    bool written =
        zd_view_dead_letters(work->view, bundle, add_line, &file, err) && write_lines(&file, err);
    zd_buf_free(&file.lines);
    return file.upload != NULL ? zd_upload_end(file.upload, written, err)
                               : written && zd_storage_remove(file.storage, path, err);
}

static int compare_bundles(const void *a, const void *b)
{
    return ZD_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A bundle may be listed more than once. */
static bool publish_bundles(const dead_letter_directory *directory, zd_view *view,
                            zd_bundles *bundles, zd_error *err)
{
    const zd_publisher *publisher = directory->publisher;
    ZD_SORT(*bundles, compare_bundles);
    return zd_commit_log_check_current(publisher->log, err) &&
           zd_storage_make_folder(publisher->storage, directory->folder, err) &&
           zd_run_parallel(bundles->count, zd_flush_threads(publisher->config), publish_bundle,
                           &(publication){directory, view, bundles}, err) &&
           zd_storage_sync_folder(publisher->storage, directory->folder, err);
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

/* Removes the files from before a reshard, whose dead letters now have files with other names, and
 * those that a former writer of this shard did not finish. */
static bool remove_outdated(const dead_letter_directory *directory, const zd_names *names,
                            zd_error *err)
{
    ZD_EACH (name, *names) {
        bool has_prefix = fnmatch("[0-9]*-s[0-9]*-[0-9]*.jsonl", *name, 0) == 0,
             is_ours = has_prefix ||
                       (strspn(*name, "0123456789") == 8 && strcmp(*name + 8, ".jsonl") == 0);
        uint64_t base = has_prefix ? strtoull(*name, NULL, 10) : 0;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", directory->folder, *name);
        bool is_unfinished =
            zd_is_temporary(*name) &&
            zd_slice_starts(zd_slice_of(*name + 1), zd_slice_of(directory->prefix));
        if ((is_unfinished || (is_ours && base != directory->publisher->shard.base)) &&
            !zd_storage_remove(directory->publisher->storage, path, err))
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
    ok = ok && (bundles.count == 0 || publish_bundles(&directory, view, &bundles, err));
    free(bundles.items);
    return ok && remove_outdated(&directory, &names, err);
}
