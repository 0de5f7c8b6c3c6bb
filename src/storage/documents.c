/* Documents that are kept as the files of a folder. */
#include "zipperd/storage/documents.h"

#include "zipperd/storage/in_memory.h"

#include <stdlib.h>

static const char extension[] = ".json";

typedef struct {
    zd_documents documents; /* first, so that it can be cast to this struct */
    zd_storage *storage, *owned_storage;
    char *folder;
} folder_documents;

static char *path_of(const folder_documents *kept, const char *name)
{
    return zd_format("%s/%s%s", kept->folder, name, extension);
}

static bool get(zd_documents *documents, const char *name, json_t **out, zd_error *err)
{
    const folder_documents *kept = (folder_documents *)documents;
    ZD_SCOPED(zd_text_free) char *path = path_of(kept, name);
    *out = zd_storage_get_json(kept->storage, path, err);
    return *out != NULL || err->kind == ZD_ERROR_NOT_FOUND;
}

static bool put(zd_documents *documents, const char *name, const json_t *document, bool durable,
                zd_error *err)
{

    const folder_documents *kept = (folder_documents *)documents;
    ZD_SCOPED(zd_text_free) char *path = path_of(kept, name);
    /* A file is synced in any case, since a power cut could otherwise leave it empty. */
    if (document != NULL)
        return zd_storage_put_json(kept->storage, path, document, ZD_PUT_REPLACE | ZD_PUT_DURABLE,
                                   err);
    if (!zd_storage_remove(kept->storage, path, err))
        return false;
    ZD_SCOPED(zd_text_free) char *folder = zd_folder_of(path);
    return !durable || zd_storage_sync_folder(kept->storage, folder, err) ||
           err->kind == ZD_ERROR_NOT_FOUND;
}

static bool list(zd_documents *documents, const char *group, json_t *out, zd_error *err)
{
    const folder_documents *kept = (folder_documents *)documents;
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/%s", kept->folder, group);
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    if (!zd_storage_entries(kept->storage, folder, &files, err))
        return false;
    ZD_EACH (file, files) {
        const char *ending = strrchr(*file, '.');
        if (ending == NULL || strcmp(ending, extension) != 0)
            continue;
        ZD_SCOPED(zd_text_free)
        char *name = zd_format("%s/%.*s", group, (int)(ending - *file), *file);
        json_t *document;
        if (!get(documents, name, &document, err))
            return false;
        if (document != NULL) /* another process may have just deleted it */
            json_object_set_new(out, name, document);
    }
    return true;
}

static void free_documents(zd_documents *documents)
{
    folder_documents *kept = (folder_documents *)documents;
    zd_storage_free(kept->owned_storage);
    free(kept->folder);
    free(kept);
}

zd_documents *zd_documents_in_folder(zd_storage *storage, const char *folder)
{
    folder_documents *kept = zd_alloc(1, sizeof *kept);
    *kept = (folder_documents){
        {get, put, list, free_documents}, storage, NULL, zd_format("%s", folder)};
    return &kept->documents;
}

zd_documents *zd_documents_in_memory(void)
{
    folder_documents *kept =
        (folder_documents *)zd_documents_in_folder(zd_memory_storage_new(), "(memory)");
    kept->owned_storage = kept->storage;
    return &kept->documents;
}

void zd_documents_free(zd_documents *documents)
{
    if (documents != NULL && documents->free != NULL)
        documents->free(documents);
}
