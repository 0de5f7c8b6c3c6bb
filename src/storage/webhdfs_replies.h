/* Reads the JSON replies of WebHDFS. Each function returns false if the reply has another form. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct {
    char *name; /* in a listing; otherwise NULL */
    bool is_folder;
    uint64_t bytes;
    int64_t changed; /* an instant */
    int64_t id;      /* of the inode, which a rename keeps; 0 if the server does not tell */
} zd_hdfs_entry;

typedef ZD_LIST(zd_hdfs_entry) zd_hdfs_entries;

void zd_hdfs_entries_free(zd_hdfs_entries *entries);

bool zd_webhdfs_parse_status(zd_slice reply, zd_hdfs_entry *out);
/* Appends one batch of a listing. If *has_more is set, the batch has added at least one name, and
 * the next batch starts after the last one. */
bool zd_webhdfs_parse_batch(zd_slice reply, zd_hdfs_entries *out, bool *has_more);
bool zd_webhdfs_parse_boolean(zd_slice reply, bool *out);
/* Appends a delegation token. A cluster without security has none to give. */
bool zd_webhdfs_parse_token(zd_slice reply, zd_buf *out);

/* Explains a reply whose status is not a success. The kind is ZD_ERROR_NOT_FOUND or
 * ZD_ERROR_CONFLICT only if Hadoop itself says so, ZD_ERROR_RETRY if the failure may pass, and
 * otherwise ZD_ERROR_IO. The text holds no delegation token. Returns false. */
bool zd_webhdfs_fail(long status, zd_slice reply, zd_error *err);
