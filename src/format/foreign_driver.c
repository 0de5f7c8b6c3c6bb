#include "foreign_driver.h"

#include "zipperd/base/console.h"
#include "zipperd/base/file.h"
#include "zipperd/json/json.h"

bool zd_foreign_read(const zd_foreign_file *file, uint64_t offset, size_t len, zd_buf *out,
                     zd_error *err)
{
    out->len = 0;
    if (!zd_read_at(file->fd, zd_buf_reserve(out, len), len, (off_t)offset))
        return zd_fail_errno(err, "cannot read %s", file->name);
    out->len = len;
    return true;
}

bool zd_foreign_fail_damaged(const zd_foreign_file *file, const char *part, zd_error *err)
{
    return zd_fail(err,
                   "%s: this %s file is damaged or cut short in %s, after %s; copy or export it "
                   "again",
                   file->name, file->driver->format, part,
                   zd_count_of(file->rows_done, "row").text);
}

bool zd_foreign_fail_too_large(const zd_foreign_file *file, const char *part, zd_error *err)
{
    return zd_fail(err,
                   "%s: reading %s takes more than the %zu MB that a file may use; raise "
                   "memory_mb, unless the file is damaged",
                   file->name, part, file->memory_bytes / ZD_MIB);
}

bool zd_foreign_add_field(zd_foreign_file *file, zd_slice name, zd_source_type type,
                          bool is_readable, zd_error *err)
{
    if (!zd_json_is_utf8(name) || memchr(name.data, '\0', name.len) != NULL)
        return zd_foreign_fail_damaged(file, "its schema", err);
    ZD_PUSH(file->fields, (zd_foreign_field){zd_arena_copy(&file->arena, name.data, name.len), type,
                                             .is_readable = is_readable});
    return true;
}
