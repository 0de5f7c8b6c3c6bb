/* Small named JSON documents. */
#include "rocks.h"

bool zd_view_get(zd_view *view, const char *name, json_t **out, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_put(zd_key_in(&key, ZD_DOCUMENTS), zd_slice_of(name));
    ZD_SCOPED(zd_range_close)
    zd_range range =
        zd_range_open(view->store, view->snapshot, ZD_DEFAULT_FAMILY, zd_buf_slice(&key));
    zd_range_seek(&range, (zd_slice){0});
    *out = NULL;
    if (!range.valid || range.key.len > 0)
        return zd_range_check(&range, err);
    return (*out = zd_document_parse(range.value, view->store->path, err)) != NULL;
}

bool zd_store_get(zd_store *store, const char *name, json_t **out, zd_error *err)
{
    return zd_view_get(&(zd_view){.store = store}, name, out, err);
}

bool zd_store_put(zd_store *store, const char *name, const json_t *document, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, text = {0};
    zd_put(zd_key_in(&key, ZD_DOCUMENTS), zd_slice_of(name));
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    if (document == NULL) {
        zd_rocks_delete(store, batch, zd_buf_slice(&key));
    } else {
        zd_document_print(&text, document, JSON_COMPACT);
        zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_buf_slice(&text));
    }
    return zd_rocks_write(store, batch, err);
}

static bool get(zd_documents *documents, const char *name, json_t **out, zd_error *err)
{
    return zd_store_get((zd_store *)documents, name, out, err);
}

static bool put(zd_documents *documents, const char *name, const json_t *document, bool durable,
                zd_error *err)
{
    zd_store *store = (zd_store *)documents;
    return zd_store_put(store, name, document, err) && (!durable || zd_store_sync(store, err));
}

static bool list(zd_documents *documents, const char *group, json_t *out, zd_error *err)
{
    zd_store *store = (zd_store *)documents;
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_buf_printf(zd_key_in(&prefix, ZD_DOCUMENTS), "%s/", group);
    ZD_SCOPED(zd_range_close)
    zd_range range = zd_range_open(store, NULL, ZD_DEFAULT_FAMILY, zd_buf_slice(&prefix));
    ZD_RANGE_EACH (&range) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("%s/%.*s", group, ZD_SHOW(range.key));
        json_t *document = zd_document_parse(range.value, store->path, err);
        if (document == NULL)
            return false;
        json_object_set_new(out, name, document);
    }
    return zd_range_check(&range, err);
}

const zd_documents zd_documents_in_store = {get, put, list, NULL};

zd_documents *zd_store_documents(zd_store *store)
{
    return &store->documents;
}
