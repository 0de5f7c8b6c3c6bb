/* A local file in STATE_DIR/cache, which holds facts about one stored file so that a flush need not
 * read that file. It is a series of blocks, each with a checksum. It is neither synced nor backed
 * up, because it can be made again from the stored file. */
#pragma once

#include "zipperd/publish/publish.h"

/* Zero is a writer that has no open file. */
typedef struct {
    zd_upload *upload;
    uint64_t seed;
    zd_buf unwritten;
} zd_cache_writer;

/* Here and below, `stored` is the path of the stored file. */
bool zd_cache_create(zd_cache_writer *writer, const zd_config *config, const char *stored,
                     zd_error *err);
/* The block must not be empty. */
bool zd_cache_append(zd_cache_writer *writer, zd_slice block, zd_error *err);
/* Closes the writer in any case. */
bool zd_cache_finish(zd_cache_writer *writer, zd_error *err);
/* Discards the file, if one is open. */
void zd_cache_abandon(zd_cache_writer *writer);

typedef struct {
    char *path;
    uint64_t seed, offset;
    zd_buf window;
    size_t consumed;
} zd_cache_reader;

zd_cache_reader zd_cache_open(const zd_config *config, const char *stored);
/* The block is valid until the next call, and is empty at the end. If the file is missing or
 * damaged, zd_is_lost holds for the error. */
bool zd_cache_next(zd_cache_reader *reader, zd_slice *block, zd_error *err);
bool zd_cache_fail_damaged(const zd_cache_reader *reader, zd_error *err);
void zd_cache_close(zd_cache_reader *reader);

/* Removes the cache files whose stored files the manifest does not list. */
bool zd_cache_prune(const zd_config *config, const zd_manifest *manifest, zd_error *err);
/* Deletes the cache file of one stored file, if it has one. */
bool zd_cache_remove(const zd_config *config, const char *stored, zd_error *err);
