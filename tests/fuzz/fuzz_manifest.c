/* A manifest is refused, or names only files below the output directory: a commit deletes some. */
#include "fuzzing.h"

#include "zipperd/commit_log/commit_log.h"
#include "zipperd/storage/in_memory.h"

static void check_path(const char *path)
{
    for (zd_slice rest = zd_slice_of(path); rest.len > 0;)
        assert(!zd_slice_is(take_until(&rest, '/'), ".."));
}

void fuzz(zd_slice input)
{
    zd_storage *storage = zd_memory_storage_new();
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_manifest_folder("/out"), *first = zd_manifest_path(folder, 1);
    zd_error err;
    bool is_read = zd_storage_put(storage, first, input, 0, &err) &&
                   zd_manifest_read_newest(storage, folder, &manifest, &err);
    zd_storage_free(storage);
    if (!is_read)
        return;
    ZD_EACH (path, manifest.replaced)
        check_path(*path);
    ZD_EACH (table, manifest.tables) {
        check_path(table->name);
        for (int output = 0; output < ZD_OUTPUTS; output++)
            ZD_EACH (file, table->outputs[output].files)
                check_path(file->path);
    }
}
