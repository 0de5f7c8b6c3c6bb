/* A reply of Hive Metastore, to the method that the first byte chooses. A reply that is accepted
 * reads the same after it is written again, and any shorter part of it is only incomplete. */
#include "fuzzing.h"

#include "../../src/metastore/hive_api.h"

static const uint32_t reply_start = 0x80010002;
enum { sequence = 1 };

static void put_header(zd_buf *out, const zd_thrift_method *method)
{
    zd_put_u32(out, reply_start);
    zd_put_u32(out, (uint32_t)strlen(method->name));
    zd_put(out, zd_slice_of(method->name));
    zd_put_u32(out, sequence);
}

static json_t *read_reply(zd_slice bytes, const zd_thrift_method *method)
{
    json_t *result;
    zd_error err;
    if (!zd_thrift_read_reply(bytes, method, sequence, &result, &err))
        check_message(err.text);
    return result;
}

void fuzz(zd_slice input)
{
    if (input.len == 0)
        return;
    const zd_thrift_method *method = zd_hive_methods[(uint8_t)input.data[0] % ZD_HIVE_METHODS];
    zd_slice reply = zd_slice_from(input, 1);
    ZD_SCOPED(zd_document_free) json_t *result = read_reply(reply, method);
    if (result == NULL)
        return;

    json_t *early;
    zd_error err;
    zd_slice part = {reply.data, zd_hash(reply, 0) % reply.len};
    bool waits = zd_thrift_read_reply(part, method, sequence, &early, &err) && early == NULL;
    assert(waits);
    if (json_object_get(result, "TApplicationException") != NULL)
        return;

    ZD_SCOPED(zd_buf_free) zd_buf written = {0};
    put_header(&written, method);
    zd_thrift_put(&written, &method->result, result);
    ZD_SCOPED(zd_document_free) json_t *again = read_reply(zd_buf_slice(&written), method);
    assert(json_equal(again, result));
}
