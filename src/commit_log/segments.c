/* Names, lists, checks and deletes the files of segments. */
#include "segments.h"

#include <inttypes.h>
#include <stdlib.h>

enum { commit_digits = 10, nonce_digits = 16 };

char *zd_segment_path(const char *folder, zd_segment segment)
{
    return zd_format("%s/segments/%0*" PRIu64 "-%0*" PRIx64 ".json", folder, commit_digits,
                     segment.commit, nonce_digits, segment.nonce);
}

bool zd_segment_named(const char *name, zd_segment *out)
{
    size_t digits = strspn(name, "0123456789");
    if (digits < commit_digits || name[digits] != '-')
        return false;
    const char *nonce = name + digits + 1;
    *out = (zd_segment){.commit = strtoull(name, NULL, 10), .nonce = strtoull(nonce, NULL, 16)};
    return out->commit != 0 && strspn(nonce, "0123456789abcdef") == nonce_digits &&
           strcmp(nonce + nonce_digits, ".json") == 0;
}

zd_segments zd_segments_of(const zd_manifest *manifest)
{
    zd_segments all = {0};
    ZD_EACH (segment, manifest->table_segments)
        ZD_PUSH(all, *segment);
    if (manifest->partition_segment.commit != 0)
        ZD_PUSH(all, manifest->partition_segment);
    return all;
}

bool zd_segments_list(zd_storage *storage, const char *folder, zd_segments *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("%s/segments", folder);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    if (!zd_storage_entries(storage, below, &names, err))
        return false;
    zd_segment segment;
    ZD_EACH (name, names)
        if (zd_segment_named(*name, &segment))
            ZD_PUSH(*out, segment);
    return true;
}

static int compare_names(const void *left, const void *right)
{
    const zd_segment *a = left, *b = right;
    return a->commit != b->commit ? ZD_COMPARE(a->commit, b->commit)
                                  : ZD_COMPARE(a->nonce, b->nonce);
}

void zd_segments_drop_used(zd_segments *segments, const zd_manifest *manifest)
{
    zd_segments used = zd_segments_of(manifest);
    ZD_SORT(used, compare_names);
    size_t kept = 0;
    ZD_EACH (segment, *segments)
        if (used.count == 0 ||
            bsearch(segment, used.items, used.count, sizeof *segment, compare_names) == NULL)
            segments->items[kept++] = *segment;
    segments->count = kept;
    free(used.items);
}

bool zd_segments_prune(zd_storage *storage, const char *folder, uint64_t number, zd_error *err)
{
    zd_segments stored = {0};
    bool ok = zd_segments_list(storage, folder, &stored, err);
    ZD_EACH (segment, stored) {
        ZD_SCOPED(zd_text_free) char *path = zd_segment_path(folder, *segment);
        ok = ok && (segment->commit >= number || zd_storage_remove(storage, path, err));
    }
    free(stored.items);
    return ok;
}

bool zd_segment_get(zd_storage *storage, const char *folder, zd_segment segment, zd_buf *text,
                    zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_segment_path(folder, segment);
    return zd_storage_get(storage, path, text, err) &&
           (zd_hash(zd_buf_slice(text), 0) == segment.checksum ||
            zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", path));
}
