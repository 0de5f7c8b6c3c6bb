#include "key_hasher.h"

#include "zipperd/base/clock.h"
#include "zipperd/config/masks.h"
#include "zipperd/schema/cell.h"

#include <assert.h>

zd_key_hasher zd_key_hasher_new(const uint8_t *secret, zd_erased_columns columns)
{
    zd_key_hasher hasher = {.columns = columns};
    hmac_sha256_set_key(&hasher.hmac, ZD_ERASURE_SECRET_BYTES, secret);
    return hasher;
}

void zd_key_hasher_free(zd_key_hasher *hasher)
{
    zd_buf_free(&hasher->message);
    zd_buf_free(&hasher->text);
    zd_buf_free(&hasher->row);
}

static zd_slice without_trailing_zeros(zd_slice number)
{
    if (memchr(number.data, '.', number.len) == NULL || memchr(number.data, 'e', number.len))
        return number;
    while (number.data[number.len - 1] == '0')
        number.len--;
    number.len -= number.data[number.len - 1] == '.';
    return number;
}

void zd_key_hasher_add_text(zd_key_hasher *hasher, zd_slice text, const zd_zone *zone)
{
    assert(hasher->next < hasher->columns.count);
    const zd_erased_column *column = &hasher->columns.items[hasher->next++];
    zd_kind kind = column->kind;
    zd_put_sized(&hasher->message, zd_slice_of(column->name));
    int64_t instant;
    if (kind == ZD_TIMESTAMP && zone && zd_instant_parse(text, zone, &instant, &(zd_error){0})) {
        /* No text has a negative length, so none gives the same message. */
        zd_put_long(&hasher->message, -1);
        zd_put_long(&hasher->message, instant);
        return;
    }
    if (kind == ZD_INT || kind == ZD_LONG || kind == ZD_DECIMAL || kind == ZD_DOUBLE)
        text = without_trailing_zeros(text);
    zd_put_sized(&hasher->message, text);
}

void zd_key_hasher_add_cell(zd_key_hasher *hasher, zd_slice cell, zd_type type, const zd_zone *zone)
{
    hasher->text.len = 0;
    zd_cell_print(&hasher->text, cell, type, zone);
    zd_key_hasher_add_text(hasher, zd_buf_slice(&hasher->text), zone);
}

void zd_key_hasher_reset(zd_key_hasher *hasher)
{
    hasher->message.len = hasher->next = 0;
}

zd_keyed_digest zd_key_hasher_finish(zd_key_hasher *hasher)
{
    zd_keyed_digest digest;
    hmac_sha256_update(&hasher->hmac, hasher->message.len, (const uint8_t *)hasher->message.data);
    hmac_sha256_digest(&hasher->hmac, sizeof digest.bytes, digest.bytes);
    zd_key_hasher_reset(hasher);
    return digest;
}

zd_keyed_digest zd_key_hasher_hash_key(zd_key_hasher *hasher, const zd_table *table,
                                       const int *columns, zd_slice key)
{
    zd_scan scan = zd_scan_of(key);
    for (size_t i = 0; i < hasher->columns.count; i++) {
        zd_type type = table->columns.items[columns[i]].type;
        hasher->row.len = 0;
        zd_key_take_cell(&scan, type.kind, &hasher->row);
        zd_key_hasher_add_cell(hasher, zd_buf_slice(&hasher->row), type, table->zone);
    }
    return zd_key_hasher_finish(hasher);
}

zd_keyed_digest zd_key_hasher_hash_change(zd_key_hasher *hasher, zd_keyed_digest key,
                                          int64_t log_time)
{
    /* No column has an empty name, so no key gives the same message. */
    zd_put_sized(&hasher->message, zd_slice_of(""));
    zd_put(&hasher->message, (zd_slice){(const char *)key.bytes, sizeof key.bytes});
    zd_put_long(&hasher->message, log_time);
    return zd_key_hasher_finish(hasher);
}

uint64_t zd_mask_digest(const zd_table *table, const zd_column *column)
{
    return column->mask == ZD_MASK_HASH ? zd_mask_key_check(table->mask_key) : column->mask;
}

int zd_compare_keyed_digests(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(zd_keyed_digest));
}
