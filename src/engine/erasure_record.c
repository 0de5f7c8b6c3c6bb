/* Drafts the record of an erasure, and converts it to JSON and back. */
#include "key_hasher.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/decode/decode.h"

#include <stdlib.h>

enum { record_format = 1 };

void zd_erasure_free(zd_erasure *erasure)
{
    free(erasure->digests.items);
    zd_arena_free(&erasure->arena);
    *erasure = (zd_erasure){0};
}

void zd_erasures_free(zd_erasures *erasures)
{
    ZD_EACH (erasure, *erasures)
        zd_erasure_free(erasure);
    free(erasures->items);
    *erasures = (zd_erasures){0};
}

static zd_erased_columns describe_columns(zd_arena *arena, const zd_table *table,
                                          const int *indexes, size_t count)
{
    zd_erased_columns columns = {zd_arena_alloc(arena, count, sizeof(zd_erased_column)), count};
    ZD_EACH (described, columns) {
        const zd_column *column = &table->columns.items[*indexes++];
        *described = (zd_erased_column){zd_arena_text(arena, column->name),
                                        zd_arena_text(arena, column->from.items[0]),
                                        column->type.kind, zd_mask_digest(table, column)};
    }
    return columns;
}

zd_erasure zd_erasure_start(const zd_table *table, const zd_erasures *earlier)
{
    zd_erasure draft = {.id = zd_random(), .time = zd_now()};
    draft.latest = draft.time;
    draft.table = zd_arena_text(&draft.arena, table->name);
    draft.key = describe_columns(&draft.arena, table, table->key.items, table->key.count);
    /* With one secret, a change is hashed once however many erasures there are. */
    if (earlier->count > 0)
        memcpy(draft.secret, earlier->items[0].secret, sizeof draft.secret);
    else
        arc4random_buf(draft.secret, sizeof draft.secret);
    return draft;
}

static bool add_digest(zd_erasure *draft, const zd_table *table, zd_erased_columns described,
                       const int *columns, const char *const *texts, zd_error *err)
{
    zd_table keyed = *table;
    keyed.key.items = (int *)columns;
    keyed.key.count = described.count;
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    if (!zd_key_from_texts(&keyed, texts, &key, err))
        return false;
    ZD_SCOPED(zd_key_hasher_free)
    zd_key_hasher hasher = zd_key_hasher_new(draft->secret, described);
    ZD_PUSH(draft->digests, zd_key_hasher_hash_key(&hasher, table, columns, zd_buf_slice(&key)));
    return true;
}

bool zd_erasure_add_key(zd_erasure *draft, const zd_table *table, const char *const *texts,
                        zd_error *err)
{
    return add_digest(draft, table, draft->key, table->key.items, texts, err);
}

bool zd_erasure_set_where(zd_erasure *draft, const zd_table *table, int column, const char *text,
                          zd_error *err)
{
    draft->where = describe_columns(&draft->arena, table, &column, 1);
    return add_digest(draft, table, draft->where, &column, &text, err);
}

static zd_slice bytes_of(const zd_keyed_digests *digests)
{
    return (zd_slice){digests->count ? (const char *)digests->items : "",
                      digests->count * sizeof *digests->items};
}

void zd_erasure_end_request(zd_erasure *draft)
{
    zd_keyed_digests *digests = &draft->digests;
    ZD_SORT(*digests, zd_compare_keyed_digests);
    size_t kept = 0;
    ZD_EACH (digest, *digests)
        if (kept == 0 || zd_compare_keyed_digests(digest, &digests->items[kept - 1]) != 0)
            digests->items[kept++] = *digest;
    digests->count = kept;
    draft->keys = draft->where.count > 0 ? 0 : kept;
    draft->request = zd_hash(bytes_of(digests), 0);
}

static json_t *columns_to_json(zd_erased_columns columns)
{
    json_t *list = json_array();
    ZD_EACH (column, columns)
        json_array_append_new(list, json_pack("{ss so ss so}", "name", column->name, "field",
                                              zd_document_text(column->field), "kind",
                                              zd_kind_names[column->kind], "mask",
                                              zd_document_hex(column->mask)));
    return list;
}

static uint64_t checksum_of(const zd_erasure *erasure)
{
    zd_slice secret = {(const char *)erasure->secret, sizeof erasure->secret};
    return zd_hash(bytes_of(&erasure->digests), zd_hash(secret, (uint64_t)erasure->time));
}

json_t *zd_erasure_to_json(const zd_erasure *erasure)
{
    /* clang-format off */
    return json_pack("{si ss so sI sI sI so so so so so so}",
        "format", record_format,
        "table", erasure->table,
        "id", zd_document_hex(erasure->id),
        "time_us", (json_int_t)erasure->time,
        "latest_us", (json_int_t)erasure->latest,
        "keys", (json_int_t)erasure->keys,
        "request", zd_document_hex(erasure->request),
        "key", columns_to_json(erasure->key),
        "where", columns_to_json(erasure->where),
        "secret", zd_bytes_to_json((zd_slice){(const char *)erasure->secret, sizeof erasure->secret}),
        "checksum", zd_document_hex(checksum_of(erasure)),
        "digests", zd_bytes_to_json(bytes_of(&erasure->digests)));
    /* clang-format on */
}

static bool columns_from_json(zd_arena *arena, const json_t *list, zd_erased_columns *out)
{
    *out = (zd_erased_columns){zd_arena_alloc(arena, json_array_size(list), sizeof *out->items), 0};
    size_t index;
    const json_t *column;
    json_array_foreach (list, index, column) {
        int kind = zd_name_index(zd_kind_names, zd_member_text(column, "kind"));
        if (kind < 0 || *zd_member_text(column, "name") == '\0')
            return false;
        out->items[out->count++] =
            (zd_erased_column){zd_arena_text(arena, zd_member_text(column, "name")),
                               zd_arena_text(arena, zd_member_text(column, "field")), (zd_kind)kind,
                               zd_member_hex(column, "mask")};
    }
    return true;
}

static bool digests_from_json(const json_t *json, zd_erasure *out)
{
    ZD_SCOPED(zd_buf_free) zd_buf secret = {0}, bytes = {0};
    if (!zd_put_from_base64(&secret, zd_slice_of(zd_member_text(json, "secret"))) ||
        secret.len != sizeof out->secret ||
        !zd_put_from_base64(&bytes, zd_slice_of(zd_member_text(json, "digests"))))
        return false;
    memcpy(out->secret, secret.data, secret.len);
    zd_keyed_digest digest;
    for (size_t at = 0; at + sizeof digest <= bytes.len; at += sizeof digest) {
        memcpy(&digest, bytes.data + at, sizeof digest);
        ZD_PUSH(out->digests, digest);
    }
    return checksum_of(out) == zd_member_hex(json, "checksum");
}

bool zd_erasure_from_json(const json_t *json, const char *what, zd_erasure *out, zd_error *err)
{
    *out = (zd_erasure){.id = zd_member_hex(json, "id"),
                        .time = zd_member_long(json, "time_us"),
                        .latest = zd_member_long(json, "latest_us"),
                        .keys = zd_member_unsigned(json, "keys"),
                        .request = zd_member_hex(json, "request")};
    if (zd_member_long(json, "format") > record_format)
        return zd_fail(err, "%s was written by a newer zipperd; upgrade this one", what);
    out->table = zd_arena_text(&out->arena, zd_member_text(json, "table"));
    return (zd_name_is_valid(out->table) &&
            columns_from_json(&out->arena, json_object_get(json, "key"), &out->key) &&
            columns_from_json(&out->arena, json_object_get(json, "where"), &out->where) &&
            out->key.count > 0 && out->where.count <= 1 && digests_from_json(json, out)) ||
           zd_fail_as(err, ZD_ERROR_CORRUPT, "%s is damaged", what);
}
