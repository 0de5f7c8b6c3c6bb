/* Decodes Confluent-framed Avro, and caches the schemas that it fetches from the registry. */
#include "avro_decoder.h"

#include "avro_schema.h"
#include "avro_tree.h"

#include <inttypes.h>
#include <stdlib.h>

/* The cache is large because each shard of a sharded source table has its own schema. When it is
 * full, the oldest schema is evicted. */
enum { schemas_max = 1024 };

struct zd_avro_decoder {
    zd_registry *registry;
    size_t values_max;

    uint32_t ids[schemas_max];
    zd_avro_schema *schemas[schemas_max];
    size_t fetched;

    avro_reader_t input;
    avro_value_t value; /* used again while the schema stays the same */
    const zd_avro_schema *value_schema;
    zd_avro_tree tree;
};

zd_avro_decoder *zd_avro_decoder_new(zd_registry *registry, size_t values_max)
{
    zd_avro_decoder *decoder = zd_alloc(1, sizeof *decoder);
    decoder->registry = registry;
    decoder->values_max = values_max;
    decoder->input = avro_reader_memory("", 0);
    return decoder;
}

static void drop_value(zd_avro_decoder *decoder)
{
    if (decoder->value_schema != NULL)
        avro_value_decref(&decoder->value);
    decoder->value_schema = NULL;
}

void zd_avro_decoder_free(zd_avro_decoder *decoder)
{
    drop_value(decoder);
    for (size_t i = 0; i < schemas_max; i++)
        zd_avro_schema_free(decoder->schemas[i]);
    avro_reader_free(decoder->input);
    zd_avro_tree_free(&decoder->tree);
    free(decoder);
}

static void remember(zd_avro_decoder *decoder, uint32_t id, zd_avro_schema *schema)
{
    size_t at = decoder->fetched++ % schemas_max;
    drop_value(decoder);
    zd_avro_schema_free(decoder->schemas[at]);
    decoder->ids[at] = id;
    decoder->schemas[at] = schema;
}

static zd_outcome find_schema(zd_avro_decoder *decoder, uint32_t id, zd_avro_schema **out,
                              zd_error *err)
{
    for (size_t i = 0; i < ZD_MIN(decoder->fetched, schemas_max); i++)
        if (decoder->ids[i] == id) {
            *out = decoder->schemas[i];
            return ZD_READ;
        }

    ZD_SCOPED(zd_names_free) zd_names texts = {0};
    zd_outcome outcome = zd_registry_fetch(decoder->registry, id, &texts, err);
    if (outcome != ZD_READ)
        return outcome;
    *out = zd_avro_schema_parse(&texts, err);
    if (*out == NULL) {
        zd_fail_within(err, "the schema registry has no schema %" PRIu32 " that can be used", id);
        return ZD_REFUSED;
    }
    remember(decoder, id, *out);
    return ZD_READ;
}

static bool read_datum(zd_avro_decoder *decoder, const zd_avro_schema *schema, zd_slice datum,
                       zd_contents *out, zd_fault *fault)
{
    if (!zd_avro_check(schema->avro, datum, decoder->values_max, fault))
        return false;
    if (decoder->value_schema != schema) {
        drop_value(decoder);
        if (avro_generic_value_new(schema->values, &decoder->value) == 0)
            decoder->value_schema = schema;
    }
    avro_reader_memory_set_source(decoder->input, datum.data, (int64_t)datum.len);
    if (decoder->value_schema == NULL || avro_value_read(decoder->input, &decoder->value) != 0)
        return ZD_REFUSE(fault, ZD_CAUSE_SYNTAX, "broken Avro: Avro-C can't read it");
    int branch = 0;
    if (is_avro_union(schema->avro))
        avro_value_get_discriminant(&decoder->value, &branch);
    *out = (zd_contents){.payload = zd_avro_tree_build(&decoder->tree, &decoder->value),
                         .schema = zd_json_element(schema->connect, (size_t)branch)};
    return true;
}

zd_outcome zd_avro_decode(zd_avro_decoder *decoder, zd_slice framed, zd_contents *out,
                          zd_fault *fault)
{
    zd_scan scan = zd_scan_of(zd_slice_from(framed, 1));
    uint32_t id = zd_take_u32(&scan);
    fault->cause = ZD_CAUSE_SYNTAX;
    if (scan.broken || decoder->registry == NULL) {
        zd_fail(&fault->error, "%s",
                scan.broken ? "broken Avro: it ends within its schema's id"
                            : "it starts as Avro does, but kafka.schema_registry is not set");
        return ZD_REFUSED;
    }

    zd_avro_schema *schema = NULL;
    zd_outcome outcome = find_schema(decoder, id, &schema, &fault->error);
    if (outcome != ZD_READ)
        return outcome;
    return read_datum(decoder, schema, zd_scan_rest(&scan), out, fault) ? ZD_READ : ZD_REFUSED;
}
