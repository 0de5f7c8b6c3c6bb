/* Reads the schema ids that the serializers of Confluent and Apicurio put in Kafka headers. */
#include "zipperd/decode/schema_id.h"

#include "zipperd/base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { id_bytes = 4, long_id_bytes = 8, guid_bytes = 16 };

zd_schema_id zd_schema_id_of(zd_schema_id_kind kind, zd_slice bytes)
{
    zd_schema_id id = {.kind = kind};
    memcpy(id.bytes + sizeof id.bytes - bytes.len, bytes.data, bytes.len);
    return id;
}

uint64_t zd_schema_id_number(zd_schema_id id)
{
    zd_slice bytes = {(const char *)id.bytes, sizeof id.bytes};
    zd_scan scan = zd_scan_of(zd_slice_from(bytes, bytes.len - long_id_bytes));
    return zd_take_u64(&scan);
}

zd_schema_id_text zd_schema_id_show(zd_schema_id id)
{
    zd_schema_id_text out;
    if (id.kind != ZD_CONFLUENT_GUID) {
        snprintf(out.text, sizeof out.text, "%" PRIu64, zd_schema_id_number(id));
        return out;
    }
    ZD_SCOPED(zd_buf_free) zd_buf digits = {0};
    zd_put_hex(&digits, (zd_slice){(const char *)id.bytes, sizeof id.bytes});
    const char *hex = zd_buf_text(&digits);
    snprintf(out.text, sizeof out.text, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12,
             hex + 16, hex + 20);
    return out;
}

bool zd_may_have_header_id(zd_slice bytes)
{
    if (bytes.len == 0 || zd_slice_is(bytes, "null"))
        return false;
    /* Avro starts with this byte only if its first field is the number -62. */
    if (bytes.data[0] != '{')
        return true;
    zd_slice text = zd_trim(bytes);
    return text.data[text.len - 1] != '}';
}

/* The first byte says which kind of id follows. Protobuf's serializer appends more bytes. */
static zd_schema_id read_confluent_id(zd_slice contents)
{
    zd_scan scan = zd_scan_of(contents);
    uint8_t version = zd_take_byte(&scan);
    zd_slice id = zd_take(&scan, version == 0 ? id_bytes : guid_bytes);
    if (scan.broken || version > 1)
        return (zd_schema_id){.kind = ZD_MALFORMED_SCHEMA_ID};
    return zd_schema_id_of(version == 0 ? ZD_CONFLUENT_ID : ZD_CONFLUENT_GUID, id);
}

static zd_schema_id read_id(zd_schema_id_kind kind, zd_slice contents)
{
    if (kind == ZD_CONFLUENT_ID)
        return read_confluent_id(contents);
    return contents.len == long_id_bytes ? zd_schema_id_of(kind, contents)
                                         : (zd_schema_id){.kind = ZD_MALFORMED_SCHEMA_ID};
}

void zd_header_ids_take(zd_header_ids *ids, const char *name, zd_slice contents)
{
    static const struct {
        const char *of_value, *of_key;
        zd_schema_id_kind kind;
    } headers[] = {
        {"__value_schema_id", "__key_schema_id", ZD_CONFLUENT_ID},
        {"apicurio.value.globalId", "apicurio.key.globalId", ZD_APICURIO_GLOBAL_ID},
        {"apicurio.value.contentId", "apicurio.key.contentId", ZD_APICURIO_CONTENT_ID},
    };
    for (size_t i = 0; i < ZD_COUNT(headers); i++) {
        if (strcmp(name, headers[i].of_value) == 0)
            ids->value = read_id(headers[i].kind, contents);
        else if (strcmp(name, headers[i].of_key) == 0)
            ids->key = read_id(headers[i].kind, contents);
    }
}
