/* Writes files to HDFS.
 *
 * Any request may be repeated, or arrive late, so no request writes to a file's own name. Each try
 * sends the whole file to a new temporary name, and a rename then puts it into place. The file
 * waits in memory or on the local disk until it is complete. Appending part by part would need no
 * disk, but an append is not safe to repeat, and erasure-coded folders refuse it. */
#include "webhdfs.h"

#include "zipperd/http/url.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const size_t buffer_bytes_max = 4 * ZD_MIB;

typedef struct {
    zd_buf buffer; /* the contents, until there is a spool file */
    FILE *spool;
    uint64_t bytes;
    char *temporary;       /* the location of the latest try, or NULL */
    zd_hdfs_entry written; /* what is at that location */
} pending_file;

static const zd_hdfs *hdfs_of(const zd_upload *upload)
{
    return upload->storage->state;
}

bool zd_webhdfs_create(zd_upload *upload, zd_error *err)
{
    (void)err;
    upload->state = zd_alloc(1, sizeof(pending_file));
    return true;
}

static FILE *open_spool(const char *folder)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/spool-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    FILE *spool = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (spool == NULL)
        zd_fd_close(&fd);
    return spool;
}

static bool write_spool(FILE *spool, zd_slice bytes)
{
    return zd_write_all(fileno(spool), bytes);
}

bool zd_webhdfs_write(zd_upload *upload, zd_slice bytes, zd_error *err)
{
    pending_file *file = upload->state;
    file->bytes += bytes.len;
    if (file->bytes <= buffer_bytes_max) {
        zd_put(&file->buffer, bytes);
        return true;
    }
    const char *folder = hdfs_of(upload)->spool_folder;
    if (file->spool == NULL)
        file->spool = open_spool(folder);
    bool ok = (file->spool != NULL && write_spool(file->spool, zd_buf_slice(&file->buffer)) &&
               write_spool(file->spool, bytes)) ||
              zd_fail_errno(err, "cannot write a temporary file in %s", folder);
    zd_buf_free(&file->buffer);
    if (!ok)
        err->kind = ZD_ERROR_IO;
    return ok;
}

/* One try is enough, since a sweep removes what this leaves. */
static void discard_temporary(zd_webhdfs *client, pending_file *file)
{
    if (file->temporary == NULL)
        return;
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    zd_webhdfs_request request = {"DELETE", "DELETE", .location = file->temporary};
    zd_webhdfs_try(client, &request, &call, &(zd_error){0});
    free(file->temporary);
    file->temporary = NULL;
}

static bool try_sending(const zd_upload *upload, zd_webhdfs_call *call, zd_error *err)
{
    zd_webhdfs *client = hdfs_of(upload)->client;
    pending_file *file = upload->state;
    discard_temporary(client, file);
    file->temporary = zd_temporary_path(upload->path);
    /* With SYNC_BLOCK, each data node syncs a block to its disk before it reports success. */
    zd_webhdfs_request request = {
        "PUT",
        "CREATE",
        file->temporary,
        upload->flags & ZD_PUT_SYNC ? "&overwrite=false&permission=644&createflag=CREATE,SYNC_BLOCK"
                                    : "&overwrite=false&permission=644",
        .moves_data = true,
        .body = file->spool ? (zd_slice){NULL, file->bytes} : zd_buf_slice(&file->buffer),
        .body_file = file->spool,
    };
    /* Only a duplicate of this request can have taken the random name, and its file is as good. */
    bool ok = (zd_webhdfs_try(client, &request, call, err) || err->kind == ZD_ERROR_CONFLICT) &&
              zd_webhdfs_stat(client, file->temporary, &file->written, err);
    if (ok && file->written.bytes != file->bytes)
        return zd_fail_as(err, ZD_ERROR_RETRY, "HDFS has %" PRIu64 " of its %" PRIu64 " bytes",
                          file->written.bytes, file->bytes);
    if (!ok && err->kind == ZD_ERROR_NOT_FOUND)
        err->kind = ZD_ERROR_RETRY; /* someone has removed the temporary file */
    return ok;
}

static bool send_contents(const zd_upload *upload, zd_error *err)
{
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    while (!try_sending(upload, &call, err))
        if (!zd_webhdfs_may_retry(hdfs_of(upload)->client, &call, err))
            return false;
    return true;
}

/* *done is false if the target exists, or the source does not. A name node tells that with an
 * exception. HttpFS ignores the option, never overwrites, and answers "false". */
static bool send_rename(const zd_upload *upload, bool *done, zd_error *err)
{
    const pending_file *file = upload->state;
    ZD_SCOPED(zd_buf_free) zd_buf parameters = {0};
    zd_buf_printf(&parameters, "&renameoptions=%s&destination=",
                  upload->flags & ZD_PUT_IF_ABSENT ? "NONE" : "OVERWRITE");
    zd_put_url_path(&parameters, zd_location_split(upload->path).path);
    zd_webhdfs_request request = {"PUT", "RENAME", file->temporary,
                                  .parameters = zd_buf_text(&parameters)};
    ZD_SCOPED(zd_webhdfs_call_free) zd_webhdfs_call call = {0};
    *done = zd_webhdfs_send(hdfs_of(upload)->client, &request, &call, err);
    if (!*done)
        return err->kind == ZD_ERROR_CONFLICT || err->kind == ZD_ERROR_NOT_FOUND;
    return call.response.body.len == 0 ||
           zd_webhdfs_parse_boolean(zd_buf_slice(&call.response.body), done) ||
           zd_webhdfs_fail_malformed(err);
}

static bool is_same_file(const zd_hdfs_entry *a, const zd_hdfs_entry *b)
{
    return a->id == b->id && a->bytes == b->bytes && (a->id != 0 || a->changed == b->changed);
}

/* A rename that is repeated meets its own result, and is refused. So after a refusal, this looks at
 * which file has the name. It fails with ZD_ERROR_CONFLICT if that is another one. */
static bool rename_into_place(const zd_upload *upload, zd_error *err)
{
    const pending_file *file = upload->state;
    bool done;
    if (!send_rename(upload, &done, err))
        return false;
    if (done)
        return true;
    zd_hdfs_entry found;
    if (zd_webhdfs_stat(hdfs_of(upload)->client, upload->path, &found, err))
        return is_same_file(&found, &file->written) ||
               zd_fail_as(err, ZD_ERROR_CONFLICT, "another file has that name");
    if (err->kind == ZD_ERROR_NOT_FOUND)
        zd_fail_as(err, ZD_ERROR_IO, "HDFS did not rename %s", file->temporary);
    return false;
}

/* HttpFS can't replace a file in one step, so the name is free for a moment. The old file must stay
 * if the rename failed because the new one is gone. */
static bool replace_in_two_steps(const zd_upload *upload, zd_error *err)
{
    zd_webhdfs *client = hdfs_of(upload)->client;
    const pending_file *file = upload->state;
    bool ok = zd_webhdfs_stat(client, file->temporary, &(zd_hdfs_entry){0}, err) &&
              zd_webhdfs_delete(client, upload->path, false, err) && rename_into_place(upload, err);
    if (!ok)
        err->kind = ZD_ERROR_IO;
    return ok;
}

/* The name node syncs its edit log before it replies, so the name is durable. */
static bool publish(const zd_upload *upload, zd_error *err)
{
    if (rename_into_place(upload, err))
        return true;
    if (!(upload->flags & ZD_PUT_IF_ABSENT))
        return err->kind == ZD_ERROR_CONFLICT && replace_in_two_steps(upload, err);
    if (err->kind != ZD_ERROR_CONFLICT)
        err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
    return false;
}

bool zd_webhdfs_end(zd_upload *upload, bool keep, zd_error *err)
{
    pending_file *file = upload->state;
    bool ok = keep && ((send_contents(upload, err) && publish(upload, err)) ||
                       zd_fail_within(err, "cannot write %s", upload->path));
    if (!ok)
        discard_temporary(hdfs_of(upload)->client, file);
    if (file->spool != NULL)
        fclose(file->spool);
    zd_buf_free(&file->buffer);
    free(file->temporary);
    free(file);
    return ok;
}
