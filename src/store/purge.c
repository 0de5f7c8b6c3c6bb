/* Deleted and overwritten entries stay in RocksDB's files, and each kind of file needs its own
 * step:
 *
 *   Write-ahead logs  They are deleted once every memtable has been flushed.
 *   SST files         A compaction drops an entry only if no snapshot can see it.
 *   The MANIFEST      It has the first and the last key of every SST file since it was started. */
#include "rocks.h"

#include "zipperd/base/file.h"

#include <fnmatch.h>
#include <poll.h>

static const int check_interval_ms = 20;

static bool wait_a_moment(zd_console *console, zd_error *err)
{
    if (console->interrupted(console))
        return zd_fail(err, "interrupted while another command was still reading the state");
    console->progress(console, "waiting for the commands that are reading the state");
    poll(NULL, 0, check_interval_ms);
    return true;
}

static bool outwait_snapshots(zd_store *store, zd_console *console, zd_error *err)
{
    for (uint64_t now = rocksdb_get_latest_sequence_number(store->db), oldest;;) {
        if (rocksdb_property_int(store->db, "rocksdb.oldest-snapshot-sequence", &oldest) != 0)
            return zd_fail(err, "RocksDB does not tell the age of its snapshots");
        if (oldest == 0 || oldest >= now)
            return true;
        if (!wait_a_moment(console, err))
            return false;
    }
}

static bool list_matching(const zd_store *store, const char *pattern, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(store->path, &names, err);
    ZD_EACH (name, names)
        if (fnmatch(pattern, *name, 0) == 0)
            ZD_PUSH(*out, zd_format("%s", *name));
    return ok;
}

/* RocksDB has no call for this, and starts a new MANIFEST only when the old one is too large. So
 * this makes it too large, with a file whose last key is the deletion of a very long one. */
static bool start_new_manifest(zd_store *store, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    memset(zd_buf_reserve(&key, ZD_MANIFEST_BYTES_MAX), UINT8_MAX, ZD_MANIFEST_BYTES_MAX);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    rocksdb_writebatch_delete_cf(batch, store->families[ZD_DIRTY_FAMILY], key.data,
                                 ZD_MANIFEST_BYTES_MAX);
    /* The first new MANIFEST still has that key, so the last flush starts another. */
    return zd_rocks_write(store, batch, err) && zd_rocks_rewrite(store, ZD_DIRTY_FAMILY, err) &&
           zd_rocks_guard_and_flush(store, ZD_DIRTY_FAMILY, err);
}

static bool is_live(const rocksdb_livefiles_t *live, const char *name)
{
    for (int i = 0; i < rocksdb_livefiles_count(live); i++)
        if (strcmp(basename(rocksdb_livefiles_name(live, i)), name) == 0)
            return true;
    return false;
}

static bool has_obsolete_file(const zd_store *store, const zd_names *names)
{
    const rocksdb_livefiles_t *live = rocksdb_livefiles(store->db);
    bool found = false;
    ZD_EACH (name, *names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", store->path, *name);
        found = found || (zd_file_exists(path) && !is_live(live, *name));
    }
    rocksdb_livefiles_destroy(live);
    return found;
}

/* Enabling deletions makes RocksDB search its folder, which finds those that zd_rocks_ingest has
 * skipped too. */
static bool delete_obsolete_files(zd_store *store, zd_error *err)
{
    char *cause = NULL;
    rocksdb_disable_file_deletions(store->db, &cause);
    if (cause == NULL)
        rocksdb_enable_file_deletions(store->db, false, &cause);
    return zd_rocks_check(store, "purge", cause, err);
}

static bool has_readers(zd_store *store)
{
    uint64_t snapshots = 0, versions = 0;
    bool found =
        rocksdb_property_int(store->db, "rocksdb.num-snapshots", &snapshots) == 0 && snapshots > 0;
    for (int family = 0; !found && family < ZD_FAMILIES; family++)
        found = rocksdb_property_int_cf(store->db, store->families[family],
                                        "rocksdb.num-live-versions", &versions) == 0 &&
                versions > 1;
    return found;
}

/* An open iterator keeps its files. RocksDB does not report a deletion that fails, so a file that
 * stays for long without a reader is taken for one. */
static bool outwait_files(zd_store *store, const zd_names *names, zd_console *console,
                          zd_error *err)
{
    enum { idle_checks_max = 250 };
    for (int idle_checks = 0; delete_obsolete_files(store, err);) {
        if (!has_obsolete_file(store, names))
            return zd_folder_sync(store->path, err);
        if (!has_readers(store) && ++idle_checks > idle_checks_max)
            return zd_fail(err, "RocksDB does not delete its old files in %s; check that disk",
                           store->path);
        if (!wait_a_moment(console, err))
            return false;
    }
    return false;
}

/* These are what a crash can leave of a bulk write, and of a state that was being replaced. */
static bool remove_leftovers(zd_store *store, zd_error *err)
{
    ZD_LOCK(&store->storing);
    const char *state_dir = store->config->state_dir;
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(state_dir, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", state_dir, *name);
        if (fnmatch("bulk-*.sst", *name, 0) == 0)
            ok = ok && zd_file_remove(path, err);
        else if (strcmp(*name, "db.removed") == 0 || strcmp(*name, "db.restoring") == 0 ||
                 strcmp(*name, "db.recovering") == 0)
            ok = ok && zd_folder_remove(path, err);
    }
    return ok && zd_folder_sync(state_dir, err);
}

bool zd_store_purge(zd_store *store, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names old = {0};
    if (!zd_store_drain(store, err) || !outwait_snapshots(store, console, err) ||
        !list_matching(store, "*.log", &old, err))
        return false;
    for (int family = 0; family < ZD_FAMILIES; family++) {
        console->progress(console, "compacting the state");
        if (!zd_rocks_rewrite(store, family, err))
            return false;
    }
    return list_matching(store, "*.sst", &old, err) &&
           list_matching(store, "MANIFEST-*", &old, err) && start_new_manifest(store, err) &&
           outwait_files(store, &old, console, err) && remove_leftovers(store, err);
}
