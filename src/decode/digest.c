/* Computes the digests of field names and values. */
#include "digest.h"

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

uint64_t zd_digest_name(zd_slice name)
{
    size_t at = 0;
    while (at < name.len && !is_capital(name.data[at]))
        at++;
    if (at == name.len)
        return zd_hash(name, 0);

    ZD_SCOPED(zd_buf_free) zd_buf folded = {0};
    zd_put(&folded, name);
    for (; at < name.len; at++)
        folded.data[at] += is_capital(name.data[at]) ? 'a' - 'A' : 0;
    return zd_hash(zd_buf_slice(&folded), 0);
}

uint64_t zd_digest_field(uint64_t name, const zd_json *value)
{
    uint64_t contents = 0;
    ZD_JSON_EACH (child, value) {
        if (value->type == ZD_JSON_OBJECT)
            contents += zd_digest_field(zd_hash(child->key, 0), child);
        else
            contents = zd_digest_field(contents, child);
    }
    return zd_hash(value->text, name + value->type + 7 * contents);
}
