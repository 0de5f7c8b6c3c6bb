/* Lists a bucket, a page at a time. A folder is only a prefix of keys. */
#include "s3.h"

#include "zipperd/http/url.h"

#include <stdlib.h>

typedef struct {
    const char *folder;
    bool recursive;
    const char *after; /* a name in the folder, or NULL */
    bool first_only;
} listing;

static char *prefix_of(const zd_s3 *s3, const char *folder)
{
    const char *key = zd_s3_key(s3, folder);
    return zd_format("%s%s", key, *key != '\0' ? "/" : "");
}

/* The keys are asked for in the encoding of a form, since XML can't hold every character. */
static void put_key(zd_buf *out, bool is_encoded, const char *text)
{
    if (!is_encoded) {
        zd_put(out, zd_slice_of(text));
        return;
    }
    ZD_SCOPED(zd_text_free) char *spaced = zd_format("%s", text);
    for (char *plus = spaced; (plus = strchr(plus, '+')) != NULL;)
        *plus = ' ';
    zd_put_url_decoded(out, zd_slice_of(spaced));
}

static bool add_page(const zd_xml *page, const char *prefix, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    bool is_encoded = zd_xml_find(page, "ListBucketResult/EncodingType") != NULL;
    ZD_EACH (element, page->elements) {
        if (strcmp(element->path, "ListBucketResult/Contents/Key") != 0 &&
            strcmp(element->path, "ListBucketResult/CommonPrefixes/Prefix") != 0)
            continue;
        key.len = 0;
        put_key(&key, is_encoded, element->text);
        if (!zd_slice_starts(zd_buf_slice(&key), zd_slice_of(prefix)))
            return zd_fail_as(err, ZD_ERROR_IO, "the reply has a key from another folder");
        ZD_PUSH(*out, zd_format("%s", zd_buf_text(&key) + strlen(prefix)));
    }
    return true;
}

/* Replaces the token with that of the next page, or empties it after the last. */
static bool read_token(const zd_xml *page, zd_buf *token, zd_error *err)
{
    const char *truncated = zd_xml_find(page, "ListBucketResult/IsTruncated"),
               *next = zd_xml_find(page, "ListBucketResult/NextContinuationToken");
    bool has_more = truncated != NULL && strcmp(truncated, "true") == 0;
    if (has_more && (next == NULL || *next == '\0' || zd_slice_is(zd_buf_slice(token), next)))
        return zd_fail_as(err, ZD_ERROR_IO, "the reply is cut short, and names no next page");
    zd_buf_set(token, zd_slice_of(has_more ? next : ""));
    return true;
}

static void put_query(zd_buf *query, listing wanted, const char *prefix, const char *token)
{
    if (*token != '\0')
        zd_s3_put_parameter(query, "continuation-token", token);
    if (!wanted.recursive)
        zd_s3_put_parameter(query, "delimiter", "/");
    zd_s3_put_parameter(query, "encoding-type", "url");
    zd_s3_put_parameter(query, "list-type", "2");
    if (wanted.first_only)
        zd_s3_put_parameter(query, "max-keys", "1");
    zd_s3_put_parameter(query, "prefix", prefix);
    if (wanted.after != NULL) {
        zd_s3_put_parameter(query, "start-after", prefix);
        zd_put_url_part(query, wanted.after);
    }
}

/* Adds the keys without the folder's prefix. That of a folder, or of its marker, ends with a slash,
 * and that of the listed folder's own marker is empty. */
static bool list_keys(zd_s3 *s3, listing wanted, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *prefix = prefix_of(s3, wanted.folder);
    ZD_SCOPED(zd_buf_free) zd_buf token = {0}, query = {0};
    ZD_SCOPED(zd_s3_reply_free) zd_s3_reply reply = {0};
    do {
        query.len = 0;
        put_query(&query, wanted, prefix, zd_buf_text(&token));
        zd_s3_request request = {"GET", s3->root, zd_buf_text(&query),
                                 .result = "ListBucketResult"};
        if (!zd_s3_call(s3, request, &reply, err) || !add_page(&reply.xml, prefix, out, err) ||
            !read_token(&reply.xml, &token, err)) {
            err->kind = ZD_ERROR_IO;
            return zd_fail_within(err, "cannot list %s", wanted.folder);
        }
    } while (token.len > 0 && !(wanted.first_only && out->count > 0));
    return true;
}

static bool list_names(zd_s3 *s3, listing wanted, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names keys = {0};
    if (!list_keys(s3, wanted, &keys, err))
        return false;
    ZD_EACH (key, keys) {
        size_t len = strlen(*key);
        bool is_folder = len == 0 || (*key)[len - 1] == '/';
        if (!is_folder || (len > 1 && !wanted.recursive))
            ZD_PUSH(*out, zd_format("%.*s", (int)(len - is_folder), *key));
    }
    zd_names_sort(out);
    return true;
}

bool zd_s3_list(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                zd_error *err)
{
    return list_names(storage->state, (listing){folder, .recursive = recursive}, out, err);
}

bool zd_s3_entries_after(zd_storage *storage, const char *folder, const char *name, zd_names *out,
                         zd_error *err)
{
    return list_names(storage->state, (listing){folder, .after = name}, out, err);
}

bool zd_s3_has_objects(zd_s3 *s3, const char *folder, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names keys = {0};
    bool ok = list_keys(s3, (listing){folder, .recursive = true, .first_only = true}, &keys, err);
    *out = keys.count > 0;
    return ok;
}

bool zd_s3_list_objects(zd_s3 *s3, const char *folder, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names keys = {0};
    if (!list_keys(s3, (listing){folder, .recursive = true}, &keys, err))
        return false;
    ZD_EACH (key, keys)
        ZD_PUSH(*out, zd_format("%s/%s", folder, *key));
    return true;
}
