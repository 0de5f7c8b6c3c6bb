/* Decodes Avro messages, and caches the schemas that it fetches from the registry. */
#include "avro_decoder.h"

#include "avro_tree.h"

#include <stdlib.h>

/* The cache is large because each shard of a sharded source table has its own schema. When it is
 * full, the oldest schema is evicted. */
enum { schemas_max = 1024 };

struct zd_avro_decoder {
    zd_registry *registry;
    size_t values_max;

    zd_schema_id ids[schemas_max];
    zd_avro_schema *schemas[schemas_max];
    size_t fetched;

    zd_avro_tree tree;
};

zd_avro_decoder *zd_avro_decoder_new(zd_registry *registry, size_t values_max)
{
    zd_avro_decoder *decoder = zd_alloc(1, sizeof *decoder);
    decoder->registry = registry;
    decoder->values_max = values_max;
    return decoder;
}

void zd_avro_decoder_free(zd_avro_decoder *decoder)
{
    for (size_t i = 0; i < schemas_max; i++)
        zd_avro_schema_free(decoder->schemas[i]);
    zd_avro_tree_free(&decoder->tree);
    free(decoder);
}

static void remember(zd_avro_decoder *decoder, zd_schema_id id, zd_avro_schema *schema)
{
    size_t at = decoder->fetched++ % schemas_max;
    zd_avro_schema_free(decoder->schemas[at]);
    decoder->ids[at] = id;
    decoder->schemas[at] = schema;
}

static zd_outcome find_schema(zd_avro_decoder *decoder, zd_schema_id id, zd_avro_schema **out,
                              zd_error *err)
{
    for (size_t i = 0; i < ZD_MIN(decoder->fetched, schemas_max); i++)
        if (memcmp(&decoder->ids[i], &id, sizeof id) == 0) {
            *out = decoder->schemas[i];
            return ZD_READ;
        }

    ZD_SCOPED(zd_names_free) zd_names texts = {0};
    zd_outcome outcome = zd_registry_fetch(decoder->registry, id, &texts, err);
    if (outcome != ZD_READ)
        return outcome;
    *out = zd_avro_schema_parse(&texts, err);
    if (*out == NULL) {
        zd_fail_within(err, "the schema registry has no schema %s that can be used",
                       zd_schema_id_show(id).text);
        return ZD_REFUSED;
    }
    remember(decoder, id, *out);
    return ZD_READ;
}

static zd_outcome decode_datum(zd_avro_decoder *decoder, zd_schema_id id, zd_slice datum,
                               zd_contents *out, zd_fault *fault)
{
    fault->cause = ZD_CAUSE_SYNTAX;
    zd_avro_schema *schema = NULL;
    zd_outcome outcome = find_schema(decoder, id, &schema, &fault->error);
    if (outcome != ZD_READ)
        return outcome;
    return zd_avro_tree_read(&decoder->tree, schema, datum, decoder->values_max, out, fault)
               ? ZD_READ
               : ZD_REFUSED;
}

static zd_outcome refuse(zd_fault *fault, const char *reason)
{
    ZD_REFUSE(fault, ZD_CAUSE_SYNTAX, "%s", reason);
    return ZD_REFUSED;
}

static zd_outcome decode_framed(zd_avro_decoder *decoder, zd_slice framed, zd_contents *out,
                                zd_fault *fault)
{
    zd_scan scan = zd_scan_of(zd_slice_from(framed, 1));
    zd_schema_id id = zd_schema_id_of(ZD_CONFLUENT_ID, zd_take(&scan, sizeof(uint32_t)));
    /* Apicurio 2 writes an id of eight bytes. Its first half is 0, which no schema has as its id.
     */
    if (zd_schema_id_number(id) == 0 && decoder->registry != NULL &&
        zd_registry_is_apicurio(decoder->registry))
        id = zd_schema_id_of(ZD_APICURIO_GLOBAL_ID, zd_take(&scan, sizeof(uint32_t)));
    if (scan.broken)
        return refuse(fault, "broken Avro: it ends within its schema's id");
    if (decoder->registry == NULL)
        return refuse(fault, "it starts as Avro does, but kafka.schema_registry is not set");
    return decode_datum(decoder, id, zd_scan_rest(&scan), out, fault);
}

static zd_outcome decode_by_header(zd_avro_decoder *decoder, zd_slice datum, zd_schema_id id,
                                   zd_contents *out, zd_fault *fault)
{
    if (id.kind == ZD_MALFORMED_SCHEMA_ID)
        return refuse(
            fault,
            "the Kafka header for its schema id holds no id; check the producer's serializer");
    if (decoder->registry == NULL)
        return refuse(fault,
                      "its Kafka headers have a schema id, but kafka.schema_registry is not set");
    return decode_datum(decoder, id, datum, out, fault);
}

zd_outcome zd_avro_decode(zd_avro_decoder *decoder, zd_slice bytes, zd_schema_id header_id,
                          zd_contents *out, zd_fault *fault)
{
    if (header_id.kind == ZD_NO_SCHEMA_ID)
        return decode_framed(decoder, bytes, out, fault);
    zd_outcome outcome = decode_by_header(decoder, bytes, header_id, out, fault);
    /* A program that serializes a message again may keep its old headers. The second zero byte is
     * that of any id below 2^24, and spares the registry a request for most other data. */
    if (outcome != ZD_REFUSED || !zd_slice_starts(bytes, (zd_slice){"\0\0", 2}))
        return outcome;
    zd_fault framed_fault;
    outcome = decode_framed(decoder, bytes, out, &framed_fault);
    if (outcome == ZD_UNAVAILABLE)
        *fault = framed_fault;
    return outcome;
}
