/* The segments of a manifest of many tables. The manifest's own file, its root, then has only what
 * changes at most commits: the offsets and the watermarks. */
#pragma once

#include "zipperd/commit_log/manifest.h"

static inline bool zd_has_segments(const zd_manifest *manifest)
{
    return manifest->table_segments.count > 0;
}

/* segments.c. `folder` is that of the manifests. */

/* The caller frees the path. */
char *zd_segment_path(const char *folder, zd_segment segment);
/* Returns false if the file name is not that of a segment. */
bool zd_segment_named(const char *name, zd_segment *out);
/* All that the manifest uses. The caller frees the items of this list, and of the next. */
zd_segments zd_segments_of(const zd_manifest *manifest);
/* Adds the stored segments to `out`. They have no checksums. */
bool zd_segments_list(zd_storage *storage, const char *folder, zd_segments *out, zd_error *err);
/* Removes from the list the segments that the manifest uses. */
void zd_segments_drop_used(zd_segments *segments, const zd_manifest *manifest);
/* Deletes those of the commits before `number`. */
bool zd_segments_prune(zd_storage *storage, const char *folder, uint64_t number, zd_error *err);
/* Fails with ZD_ERROR_NOT_FOUND or ZD_ERROR_CORRUPT if the segment is lost. */
bool zd_segment_get(zd_storage *storage, const char *folder, zd_segment segment, zd_buf *text,
                    zd_error *err);

/* segment_writer.c */

/* Decides whether `next` has segments, and writes and syncs those that `previous` lacks. The tables
 * of `next` must begin with those of `previous`. */
bool zd_segments_write(zd_storage *storage, const char *folder, const zd_manifest *previous,
                       zd_manifest *next, zd_error *err);
/* Deletes the segments that were written for a manifest that was not committed. */
void zd_segments_discard(zd_storage *storage, const char *folder, const zd_manifest *manifest);
/* Prints the members of the root that go with the segments, each after a comma. */
void zd_segments_print(zd_buf *out, const zd_manifest *manifest);

/* segment_reader.c */

/* It keeps what it has read. If a manifest expires while it is being read, the try with the next
 * one then reads only the segments that differ, and so can keep up with a writer. */
typedef struct {
    zd_storage *storage;
    const char *folder;
    json_t *documents; /* by the segment's name; NULL at first */
} zd_segment_reader;

/* Adds the tables and the offsets to `out`. `path` is that of the root, for messages. */
bool zd_segments_read(zd_segment_reader *reader, const char *path, const json_t *root,
                      zd_manifest *out, zd_error *err);
void zd_segment_reader_free(zd_segment_reader *reader);
