/* Reads mask_key, and derives from it all that is keyed. */
#include "settings.h"

#include "zipperd/config/masks.h"

#include <nettle/cast128.h>
#include <nettle/hmac.h>

struct zd_mask_key {
    struct hmac_sha256_ctx hmac;
    /* A digest has 64 bits, so it takes a cipher with blocks of that size. */
    struct cast128_ctx cipher;
    uint64_t check;
};

static void authenticate(const zd_mask_key *key, zd_slice text, uint8_t out[SHA256_DIGEST_SIZE])
{
    struct hmac_sha256_ctx hmac = key->hmac;
    hmac_sha256_update(&hmac, text.len, (const uint8_t *)text.data);
    hmac_sha256_digest(&hmac, SHA256_DIGEST_SIZE, out);
}

const zd_mask_key *zd_read_mask_key(zd_group top)
{
    const char *secret = zd_group_text(top, "mask_key", NULL);
    if (secret == NULL)
        return NULL;
    if (*secret == '\0')
        zd_settings_fault(top.file, zd_group_location(top, "mask_key"),
                          "'mask_key' can't be empty; `openssl rand -hex 32` makes a good one");
    zd_mask_key *key = zd_arena_alloc(top.file->arena, 1, sizeof *key);
    hmac_sha256_set_key(&key->hmac, strlen(secret), (const uint8_t *)secret);

    /* These texts are not UTF-8, so no value in a table has the same hash. */
    uint8_t derived[SHA256_DIGEST_SIZE];
    authenticate(key, zd_slice_of("\xff zipperd digests"), derived);
    cast128_set_key(&key->cipher, derived);
    authenticate(key, zd_slice_of("\xff zipperd check"), derived);
    zd_scan bytes = zd_scan_of((zd_slice){(const char *)derived, sizeof derived});
    key->check = zd_take_u64(&bytes) | 1;
    return key;
}

void zd_mask_key_put_hash(const zd_mask_key *key, zd_buf *out, zd_slice text)
{
    uint8_t hash[SHA256_DIGEST_SIZE];
    authenticate(key, text, hash);
    zd_put_hex(out, (zd_slice){(const char *)hash, sizeof hash});
}

uint64_t zd_mask_key_check(const zd_mask_key *key)
{
    return key != NULL ? key->check : 0;
}

static uint64_t permute(const zd_mask_key *key, uint64_t digest,
                        void (*cipher)(const struct cast128_ctx *, size_t, uint8_t *,
                                       const uint8_t *))
{
    if (digest <= 1)
        return digest;
    uint64_t block = htobe64(digest);
    cipher(&key->cipher, sizeof block, (uint8_t *)&block, (const uint8_t *)&block);
    return be64toh(block);
}

uint64_t zd_encrypt_digest(const zd_mask_key *key, uint64_t digest)
{
    return permute(key, digest, cast128_encrypt);
}

uint64_t zd_decrypt_digest(const zd_mask_key *key, uint64_t encrypted)
{
    return permute(key, encrypted, cast128_decrypt);
}
