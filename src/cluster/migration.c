/* An owner of that release could write only while two folders with its random name existed: one
 * beside the shard's manifests, and one that held the shard's backups. */
#include "migration.h"

#include "zipperd/store/backup.h"
#include "zipperd/store/store.h"

#include <inttypes.h>

char *zd_released_journal_name(uint64_t commit)
{
    return zd_format("%010" PRIu64 ".journal", commit);
}

/* Each file is named by its serial number, and has {"file"} or {"topic", "partition"}. */
bool zd_migrate_source_numbers(const zd_cluster_metadata *metadata, json_t *document, zd_error *err)
{
    if (metadata->token == 0 || zd_storage_is_remote(metadata->storage))
        return true;
    for (int64_t serial = zd_member_long(document, "last_source") + 1;; serial++) {
        ZD_SCOPED(zd_text_free)
        char *below = zd_format("sources/%" PRId64, serial),
             *path = zd_cluster_metadata_path(metadata, below);
        ZD_SCOPED(zd_document_free)
        json_t *claim = zd_storage_get_json(metadata->storage, path, err);
        if (claim == NULL)
            return err->kind == ZD_ERROR_NOT_FOUND;
        json_object_set_new(document, "last_source", json_integer(serial));
        int32_t partition = (int32_t)zd_member_long(claim, "partition");
        ZD_SCOPED(zd_text_free)
        char *name = zd_partition_name(zd_member_text(claim, "topic"), partition);
        if (json_object_get(claim, "topic") != NULL)
            json_object_set_new(json_object_get(document, "sources"), name,
                                zd_document_hex(zd_partition_source(partition, (uint64_t)serial)));
    }
}

static bool list_owner_folders(const char *parent, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_folder_entries(parent, &names, err);
    ZD_EACH (name, names)
        if (zd_slice_starts(zd_slice_of(*name), zd_slice_of("owner-")))
            ZD_PUSH(*out, zd_format("%s/%s", parent, *name));
    return ok;
}

/* Only one of the folders has backups. */
static bool move_backups(const char *backup_dir, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *parent = zd_folder_of(backup_dir);
    ZD_SCOPED(zd_names_free) zd_names folders = {0};
    bool ok = list_owner_folders(parent, &folders, err);
    ZD_EACH (folder, folders) {
        ZD_SCOPED(zd_text_free) char *backups = zd_format("%s/db", *folder);
        ok = ok && zd_move_local_backups(backups, backup_dir, err) && zd_folder_sync(parent, err) &&
             zd_folder_remove(*folder, err);
    }
    return ok;
}

/* The requests may have row data. */
static bool remove_messages(const zd_cluster_metadata *metadata, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *requests = zd_cluster_metadata_path(metadata, "requests"),
         *heartbeats = zd_cluster_metadata_path(metadata, "nodes");
    return zd_folder_remove(requests, err) && zd_folder_remove(heartbeats, err);
}

bool zd_migrate_shard(const zd_cluster_metadata *metadata, int shard, const char *backup_dir,
                      zd_error *err)
{
    if (zd_storage_is_remote(metadata->storage))
        return true;
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_shard_folder(metadata, shard);
    ZD_SCOPED(zd_names_free) zd_names owners = {0};
    bool ok = list_owner_folders(folder, &owners, err) &&
              (owners.count == 0 || remove_messages(metadata, err));
    ZD_EACH (owner, owners)
        ok = ok && zd_folder_remove(*owner, err);
    return ok && (zd_scheme_of(backup_dir) != ZD_LOCAL || move_backups(backup_dir, err));
}
