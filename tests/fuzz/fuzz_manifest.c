/* A manifest is refused, or names only files below the output directory: a commit deletes some. */
#include "fuzzing.h"

#include "../../src/publish/layout.h"

static void write_first_manifest(zd_slice text)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(FUZZ_SCRATCH);
    ZD_SCOPED(zd_text_free) char *path = zd_manifest_path(folder, 1);
    zd_error err;
    bool ready = zd_folder_make(folder, &err) && zd_file_remove(path, &err);
    ZD_SCOPED(zd_fd_close) int fd = zd_file_create(path, &err);
    bool written = ready && zd_write_all(fd, text);
    assert(written);
}

static void check_path(const char *path)
{
    for (zd_slice rest = zd_slice_of(path); rest.len > 0;)
        assert(!zd_slice_is(take_until(&rest, '/'), ".."));
}

void fuzz(zd_slice input)
{
    write_first_manifest(input);
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest;
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(FUZZ_SCRATCH);
    zd_error err;
    if (!zd_manifest_read_newest(folder, &manifest, &err))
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
