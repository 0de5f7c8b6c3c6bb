#include "webhdfs_replies.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/document.h"
#include "zipperd/base/text.h"

#include <stdlib.h>

enum { message_bytes_max = 400 };

typedef struct {
    const char *exception;
    zd_error_kind kind;
    const char *advice;
} known_failure;

/* Any other exception may pass, such as one for a dead data node or a missing block. */
static const known_failure known_failures[] = {
    {"FileNotFoundException", ZD_ERROR_NOT_FOUND, NULL},
    {"FileAlreadyExistsException", ZD_ERROR_CONFLICT, NULL},
    {"AlreadyBeingCreatedException", ZD_ERROR_CONFLICT, NULL},
    {"AccessControlException", ZD_ERROR_IO, "give zipperd's HDFS user access to the folder"},
    {"AuthorizationException", ZD_ERROR_IO, "check hdfs.user, or the Kerberos principal"},
    {"SecurityException", ZD_ERROR_IO, "check hdfs.user, or the Kerberos principal"},
    {"DSQuotaExceededException", ZD_ERROR_IO, "raise it with `hdfs dfsadmin -setSpaceQuota`"},
    {"QuotaByStorageTypeExceededException", ZD_ERROR_IO,
     "raise it with `hdfs dfsadmin -setSpaceQuota`"},
    {"NSQuotaExceededException", ZD_ERROR_IO, "raise it with `hdfs dfsadmin -setQuota`"},
    {"MaxDirectoryItemsExceededException", ZD_ERROR_IO, NULL},
    {"PathComponentTooLongException", ZD_ERROR_IO, NULL},
    {"PathIsNotEmptyDirectoryException", ZD_ERROR_IO, NULL},
    {"ParentNotDirectoryException", ZD_ERROR_IO, NULL},
    {"InvalidPathException", ZD_ERROR_IO, NULL},
    {"IllegalArgumentException", ZD_ERROR_IO, NULL},
    {"UnsupportedOperationException", ZD_ERROR_IO, NULL},
    {"StandbyException", ZD_ERROR_RETRY, "hdfs.web must list every name node"},
};

void zd_hdfs_entries_free(zd_hdfs_entries *entries)
{
    ZD_EACH (entry, *entries)
        free(entry->name);
    free(entries->items);
    *entries = (zd_hdfs_entries){0};
}

static json_t *parse(zd_slice reply)
{
    return json_loadb(reply.data, reply.len, 0, NULL);
}

static bool read_entry(json_t *status, zd_hdfs_entry *out)
{
    const char *type;
    json_int_t bytes, changed_ms, id = 0;
    if (json_unpack(status, "{s:s, s:I, s:I, s?I}", "type", &type, "length", &bytes,
                    "modificationTime", &changed_ms, "fileId", &id) != 0 ||
        bytes < 0 || changed_ms < 0 || changed_ms > ZD_TIME_MAX / ZD_MILLISECOND)
        return false;
    *out = (zd_hdfs_entry){NULL, strcmp(type, "DIRECTORY") == 0, (uint64_t)bytes,
                           changed_ms * ZD_MILLISECOND, id};
    return true;
}

bool zd_webhdfs_parse_status(zd_slice reply, zd_hdfs_entry *out)
{
    ZD_SCOPED(zd_document_free) json_t *document = parse(reply);
    return read_entry(json_object_get(document, "FileStatus"), out);
}

/* A name becomes part of paths that zipperd removes, so it must not lead out of its folder. A
 * server that ignored startAfter would begin again with the first name, and never get to the end.
 */
static bool may_come_next(const zd_hdfs_entries *entries, const char *name)
{
    return strchr(name, '/') == NULL && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
           (entries->count == 0 || strcmp(name, entries->items[0].name) != 0);
}

bool zd_webhdfs_parse_batch(zd_slice reply, zd_hdfs_entries *out, bool *has_more)
{
    ZD_SCOPED(zd_document_free) json_t *document = parse(reply);
    json_t *statuses, *status;
    json_int_t remaining;
    if (json_unpack(document, "{s:{s:{s:{s:o}}, s:I}}", "DirectoryListing", "partialListing",
                    "FileStatuses", "FileStatus", &statuses, "remainingEntries", &remaining) != 0 ||
        !json_is_array(statuses))
        return false;
    size_t known = out->count, i;
    json_array_foreach (statuses, i, status) {
        const char *name = json_string_value(json_object_get(status, "pathSuffix"));
        zd_hdfs_entry entry;
        if (name == NULL || !read_entry(status, &entry) || !may_come_next(out, name))
            return false;
        if (*name == '\0')
            continue; /* the path is a file, which lists itself */
        entry.name = zd_format("%s", name);
        ZD_PUSH(*out, entry);
    }
    *has_more = remaining > 0;
    return !*has_more || out->count > known;
}

bool zd_webhdfs_parse_boolean(zd_slice reply, bool *out)
{
    ZD_SCOPED(zd_document_free) json_t *document = parse(reply);
    const json_t *value = json_object_get(document, "boolean");
    *out = json_is_true(value);
    return json_is_boolean(value);
}

bool zd_webhdfs_parse_token(zd_slice reply, zd_buf *out)
{
    ZD_SCOPED(zd_document_free) json_t *document = parse(reply);
    const json_t *token = json_object_get(document, "Token");
    zd_put(out, zd_slice_of(zd_member_text(token, "urlString")));
    return token != NULL;
}

/* The lines after the first are a Java stack trace. A message may also quote a URL. */
static zd_slice safe_to_show(const char *message)
{
    zd_slice line = {message, strcspn(message, "\n")};
    const char *token = memmem(line.data, line.len, "delegation=", strlen("delegation="));
    if (token != NULL)
        line.len = (size_t)(token - line.data);
    line = zd_clip(zd_trim(line), message_bytes_max);
    line.len -= line.len > 0 && line.data[line.len - 1] == '.';
    return line;
}

/* A proxy, or a server of another kind, may say 404 too. That does not show that a file is gone. */
static bool fail_without_exception(long status, zd_error *err)
{
    if (status == 408 || status == 429 || status >= 500)
        return zd_fail_as(err, ZD_ERROR_RETRY, "HTTP status %ld", status);
    return zd_fail_as(err, ZD_ERROR_IO,
                      "HTTP status %ld; check that hdfs.web names a WebHDFS or HttpFS server",
                      status);
}

bool zd_webhdfs_fail(long status, zd_slice reply, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *document = parse(reply);
    const json_t *remote = json_object_get(document, "RemoteException");
    const char *exception = zd_member_text(remote, "exception"),
               *message = zd_member_text(remote, "message");
    if (*exception == '\0')
        return fail_without_exception(status, err);

    /* A standby can't check a delegation token, and reports that as a SecurityException. */
    if (strcmp(exception, "SecurityException") == 0 && strstr(message, "StandbyException") != NULL)
        exception = "StandbyException";
    known_failure failure = {.kind = ZD_ERROR_RETRY};
    for (size_t i = 0; i < ZD_COUNT(known_failures); i++)
        if (strcmp(known_failures[i].exception, exception) == 0)
            failure = known_failures[i];
    return zd_fail_as(err, failure.kind, "%.*s (%.*s)%s%s", ZD_SHOW(safe_to_show(message)),
                      ZD_SHOW(safe_to_show(exception)), failure.advice ? "; " : "",
                      failure.advice ? failure.advice : "");
}
