/* A reply of WebHDFS, read as each kind of reply. */
#include "fuzzing.h"

#include "../../src/storage/webhdfs_replies.h"

static void read_as_listing(zd_slice input)
{
    ZD_SCOPED(zd_hdfs_entries_free) zd_hdfs_entries entries = {0};
    bool has_more;
    if (!zd_webhdfs_parse_batch(input, &entries, &has_more))
        return;
    ZD_EACH (entry, entries)
        assert(*entry->name != '\0' && strchr(entry->name, '/') == NULL &&
               strcmp(entry->name, "..") != 0);
    /* A server that keeps sending this batch must not keep the listing going. */
    assert(!has_more || !zd_webhdfs_parse_batch(input, &entries, &has_more));
}

static void read_as_failure(zd_slice input)
{
    zd_error err;
    zd_webhdfs_fail(404, input, &err);
    check_message(err.text);
    assert(strstr(err.text, "delegation=") == NULL);
    assert(err.kind != ZD_ERROR_CORRUPT);
    assert(err.kind != ZD_ERROR_NOT_FOUND || strstr(err.text, "(FileNotFoundException)") != NULL);
}

void fuzz(zd_slice input)
{
    read_as_listing(input);
    read_as_failure(input);
    zd_hdfs_entry entry;
    if (zd_webhdfs_parse_status(input, &entry))
        assert(entry.bytes <= INT64_MAX && entry.changed >= 0);
    ZD_SCOPED(zd_buf_free) zd_buf token = {0};
    zd_webhdfs_parse_token(input, &token);
    zd_webhdfs_parse_boolean(input, &(bool){0});
}
