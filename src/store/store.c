/* Opens, configures and closes the RocksDB database. */
#include "rocks.h"
#include "safeguards.h"

#include "zipperd/base/file.h"
#include "zipperd/base/log.h"

#include <stdlib.h>

static const char *const family_names[ZD_FAMILIES] = {"default", "changes", "chains", "touched"};

char *zd_store_path(const char *state_dir)
{
    return zd_format("%s/db", state_dir);
}

bool zd_store_exists(const char *state_dir)
{
    ZD_SCOPED(zd_text_free) char *current = zd_format("%s/db/CURRENT", state_dir);
    return zd_file_exists(current);
}

bool zd_store_is_unfinished(const char *state_dir)
{
    ZD_SCOPED(zd_text_free) char *path = zd_store_path(state_dir);
    rocksdb_options_t *options = rocksdb_options_create();
    char *cause = NULL;
    size_t count;
    char **names = rocksdb_list_column_families(options, path, &count, &cause);
    bool unfinished = cause == NULL && count < ZD_FAMILIES; /* opening reports any error */
    rocksdb_list_column_families_destroy(names, count);
    rocksdb_options_destroy(options);
    rocksdb_free(cause);
    return unfinished;
}

bool zd_store_remove(const char *state_dir, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *path = zd_store_path(state_dir), *aside = zd_format("%s.removed", path);
    return zd_folder_remove(aside, err) &&
           (!zd_file_exists(path) ||
            (zd_file_rename(path, aside, err) && zd_folder_remove(aside, err)));
}

bool zd_store_move(const char *from_dir, const char *to_dir, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *from = zd_store_path(from_dir), *to = zd_store_path(to_dir);
    return zd_file_rename(from, to, err) && zd_folder_sync(to_dir, err);
}

static void log_error(const char *text)
{
    static zd_throttle throttle;
    if (zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "RocksDB: %.*s", (int)strcspn(text, "\n"), text);
}

/* The memtables may take about an eighth of memory_mb, and the cache a sixteenth. */
static rocksdb_options_t *options_for(const zd_config *config, zd_store_purpose purpose,
                                      zd_column_family family, rocksdb_cache_t *cache)
{
    bool large = family == ZD_CHANGES_FAMILY;
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, true);
    rocksdb_options_set_create_missing_column_families(options, true);
    int run_files = (int)zd_run_files();
    rocksdb_options_set_max_open_files(options, 256 * run_files);
    rocksdb_options_set_max_background_jobs(options,
                                            (int)ZD_MAX(2, ZD_MIN(zd_core_count() / 2, 8)));
    rocksdb_options_set_max_total_wal_size(options, config->memory_bytes);
    rocksdb_options_set_max_manifest_file_size(options, ZD_MANIFEST_BYTES_MAX);
    zd_rocks_safeguard(options, log_error);
    rocksdb_options_set_stats_dump_period_sec(options, 0);
    /* Writes come one at a time, in the order of their offsets. */
    rocksdb_options_set_allow_concurrent_memtable_write(options, false);

    rocksdb_options_set_write_buffer_size(options, config->memory_bytes / (large ? 32 : 96));
    rocksdb_options_set_max_write_buffer_number(options, 2);
    rocksdb_options_set_compression(options, rocksdb_lz4_compression);
    rocksdb_options_set_level_compaction_dynamic_level_bytes(options, true);
    if (large || family == ZD_DIRTY_FAMILY) {
        /* A backlog is read back once, in key order, so compacting it early would buy little. A
         * service also seeks, and each seek visits every one of these files. */
        bool defers_compaction = purpose == ZD_TO_RUN_JOB;
        int files = large ? run_files : 1;
        rocksdb_options_set_level0_file_num_compaction_trigger(
            options, defers_compaction ? 192 * files : 32);
        rocksdb_options_set_level0_slowdown_writes_trigger(options, 224 * files);
        rocksdb_options_set_level0_stop_writes_trigger(options, 256 * files);
        /* Level 0 is also compacted when it reaches this size. */
        rocksdb_options_set_max_bytes_for_level_base(options, (defers_compaction ? 24 : 4) *
                                                                  config->memory_bytes);
    }
    if (family == ZD_DEFAULT_FAMILY) {
        /* Each flush of this family spans all its keys, so compacting it rewrites the whole base
         * level. A small one lets a flood of dead letters pass on to levels that it leaves alone.
         */
        rocksdb_options_set_max_bytes_for_level_base(options, config->memory_bytes / 32);
        rocksdb_options_set_target_file_size_base(options, config->memory_bytes / 128);
    }

    /* A partitioned index lives in the cache, so memory does not grow with the table. */
    rocksdb_block_based_table_options_t *tables = rocksdb_block_based_options_create();
    rocksdb_block_based_options_set_block_cache(tables, cache);
    rocksdb_block_based_options_set_block_size(tables, zd_block_bytes(family));
    rocksdb_block_based_options_set_index_type(
        tables, rocksdb_block_based_table_index_type_two_level_index_search);
    if (family == ZD_CHANGES_FAMILY || family == ZD_CHAINS_FAMILY) {
        zd_rocks_set_suffix(options, zd_suffix_bytes(family));
        rocksdb_block_based_options_set_whole_key_filtering(tables, false);
        /* Each lookup of a service's flush asks the filter of every file in level 0. */
        rocksdb_block_based_options_set_pin_l0_filter_and_index_blocks_in_cache(
            tables, purpose == ZD_TO_SERVE);
    }
    if (family != ZD_DIRTY_FAMILY) {
        /* A row key is in few of the files, and a new dead letter is usually in none. */
        rocksdb_block_based_options_set_filter_policy(tables,
                                                      rocksdb_filterpolicy_create_bloom_full(10));
        rocksdb_block_based_options_set_partition_filters(tables, true);
    }
    rocksdb_options_set_block_based_table_factory(options, tables);
    rocksdb_block_based_options_destroy(tables);
    return options;
}

static bool open_database(zd_store *store, zd_store_purpose purpose, zd_error *err)
{
    rocksdb_cache_t *cache = rocksdb_cache_create_lru(store->config->memory_bytes / 16);
    rocksdb_options_t **options = store->options;
    for (int family = 0; family < ZD_FAMILIES; family++)
        options[family] = options_for(store->config, purpose, family, cache);

    char *cause = NULL;
    const rocksdb_options_t *const *each = (const rocksdb_options_t *const *)options;
    store->db = store->writer
                    ? rocksdb_open_column_families(options[0], store->path, ZD_FAMILIES,
                                                   family_names, each, store->families, &cause)
                    : rocksdb_open_for_read_only_column_families(options[0], store->path,
                                                                 ZD_FAMILIES, family_names, each,
                                                                 store->families, false, &cause);

    rocksdb_cache_destroy(cache);
    return zd_rocks_check(store, "open", cause, err);
}

/* The numbers that start the range's first and last keys, or 0. Closes the range. */
static bool read_ends(zd_range opened, uint64_t *first, uint64_t *last, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = opened;
    *first = *last = 0;
    /* This skips the empty key of zd_rocks_delete_prefix, which would read as the number 0. */
    zd_range_seek(&range, (zd_slice){"\0", 1});
    if (range.valid) {
        zd_scan key = zd_scan_of(range.key);
        *first = zd_take_u64(&key);
        zd_range_last(&range);
        key = zd_scan_of(range.key);
        *last = range.valid ? zd_take_u64(&key) : 0;
    }
    return zd_range_check(&range, err);
}

/* Each job leaves files of dirty keys that its flush has cleared, and RocksDB would let hundreds of
 * them gather. A compaction costs least while no key is dirty. */
static bool drop_cleared_keys(zd_store *store, zd_error *err)
{
    enum { files_max = 8 };
    ZD_SCOPED(zd_text_free)
    char *files = rocksdb_property_value_cf(store->db, store->families[ZD_DIRTY_FAMILY],
                                            "rocksdb.num-files-at-level0");
    return files == NULL || strtol(files, NULL, 10) <= files_max ||
           zd_rocks_rewrite(store, ZD_DIRTY_FAMILY, err) ||
           zd_fail_within(err, "cannot remove the dirty keys that earlier flushes have cleared");
}

static bool resume_pack_numbers(zd_store *store, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    bool found;
    if (!zd_rocks_get(store, zd_buf_slice(zd_key_in(&key, ZD_PACK_NUMBERS)), &value, &found, err))
        return false;
    zd_scan scan = zd_scan_of(zd_buf_slice(&value));
    store->last_pack = store->last_reserved_pack = zd_take_u64(&scan);
    return !found || !scan.broken || zd_rocks_damaged(store, "pack number", err);
}

static bool resume_counters(zd_store *store, zd_error *err)
{
    uint64_t first, last_letter, last_source;
    if (!read_ends(zd_range_open(store, NULL, ZD_DIRTY_FAMILY, (zd_slice){0}), &store->oldest_epoch,
                   &store->epoch, err) ||
        !read_ends(zd_space_open(store, NULL, ZD_DEAD_LETTERS), &first, &last_letter, err) ||
        !read_ends(zd_space_open(store, NULL, ZD_SOURCES), &first, &last_source, err) ||
        !resume_pack_numbers(store, err))
        return false;
    if (store->epoch == 0 && !drop_cleared_keys(store, err))
        return false;
    if (store->epoch == 0)
        store->epoch = store->oldest_epoch = 1;
    store->next_letter = last_letter + 1;
    store->next_source = last_source + 1;
    store->recent = zd_alloc(ZD_RECENT_KEYS, sizeof *store->recent);
    store->backlog = zd_backlog_start(store);
    return true;
}

zd_store *zd_store_open(const zd_config *config, zd_store_purpose purpose, zd_error *err)
{
    bool writer = purpose != ZD_TO_READ;
    zd_store *store = zd_alloc(1, sizeof *store);
    *store = (zd_store){
        .documents = zd_documents_in_store,
        .config = config,
        .path = zd_store_path(config->state_dir),
        .writer = writer,
        .reading = rocksdb_readoptions_create(),
        .writing = rocksdb_writeoptions_create(),
        .logging = PTHREAD_MUTEX_INITIALIZER,
        .storing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (writer ? zd_folder_make(store->path, err) && open_database(store, purpose, err) &&
                     resume_counters(store, err)
               : open_database(store, purpose, err))
        return store;
    zd_store_close(store);
    return NULL;
}

/* This only saves the next start a replay of the log, so a failure does no harm. */
static void empty_memtables(zd_store *store)
{
    for (int family = 0; family < ZD_FAMILIES; family++)
        zd_rocks_flush(store, family, &(zd_error){0});
}

void zd_store_close(zd_store *store)
{
    if (store == NULL)
        return;
    zd_backlog_stop(store->backlog);
    if (store->db != NULL) {
        if (store->writer)
            empty_memtables(store);
        for (int family = 0; family < ZD_FAMILIES; family++)
            rocksdb_column_family_handle_destroy(store->families[family]);
        rocksdb_close(store->db);
    }
    for (int family = 0; family < ZD_FAMILIES; family++)
        rocksdb_options_destroy(store->options[family]);
    rocksdb_readoptions_destroy(store->reading);
    rocksdb_writeoptions_destroy(store->writing);
    free(store->recent);
    free(store->partition_ends.items);
    zd_buf_free(&store->staged_prefix);
    free(store->path);
    free(store);
}

bool zd_store_has_changes(zd_store *store, uint32_t table_id, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_put_u32(&prefix, table_id);
    ZD_SCOPED(zd_range_close)
    zd_range range = zd_range_open(store, NULL, ZD_CHANGES_FAMILY, zd_buf_slice(&prefix));
    zd_range_seek(&range, (zd_slice){0});
    *out = range.valid;
    return zd_range_check(&range, err);
}

bool zd_store_drop_table(zd_store *store, uint32_t table_id, zd_error *err)
{
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_put_u32(&prefix, table_id);
    zd_rocks_delete_prefix(store, batch, ZD_CHANGES_FAMILY, zd_buf_slice(&prefix));
    zd_rocks_delete_prefix(store, batch, ZD_CHAINS_FAMILY, zd_buf_slice(&prefix));
    zd_put_u32(zd_key_in(&prefix, ZD_CURSORS), table_id);
    zd_rocks_delete_prefix(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&prefix));
    zd_put_u32(zd_key_in(&prefix, ZD_TABLE_EVENTS), table_id);
    zd_rocks_delete_prefix(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&prefix));
    return zd_rocks_write(store, batch, err);
}
