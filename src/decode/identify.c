/* Identifies the format and the source table of a message, without converting its rows. */
#include "zipperd/decode/identify.h"

#include "avro_decoder.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* In the order that format = "auto" tries them. Any other object could be a plain row. */
static const struct {
    const zd_shape *shape;
    const char *name;
} shapes[] = {
    {&zd_debezium_event, "Debezium"},  {&zd_flattened_row, "flattened Debezium"},
    {&zd_canal_message, "Canal"},      {&zd_maxwell_message, "Maxwell"},
    {&zd_debezium_marker, "Debezium"}, {&zd_goldengate_message, "GoldenGate"},
    {&zd_dms_message, "DMS"},          {&zd_plain_row, "plain"},
};

/* These bound the identifier's memory. A larger message is not identified. */
enum { json_nodes_max = 1 << 19, avro_values_max = 1 << 16 };

struct zd_identifier {
    const zd_config *config;
    zd_registry *registry;
    zd_json_parser *json;
    zd_avro_decoder *avro;
};

zd_identifier *zd_identifier_new(const zd_config *config)
{
    zd_identifier *identifier = zd_alloc(1, sizeof *identifier);
    identifier->config = config;
    identifier->registry = zd_registry_new(&config->kafka.registry);
    identifier->json = zd_json_parser_new(json_nodes_max);
    identifier->avro = zd_avro_decoder_new(identifier->registry, avro_values_max);
    return identifier;
}

void zd_identifier_free(zd_identifier *identifier)
{
    zd_avro_decoder_free(identifier->avro);
    zd_json_parser_free(identifier->json);
    zd_registry_free(identifier->registry);
    free(identifier);
}

static bool parse(zd_identifier *identifier, const zd_message *message, zd_contents *out)
{
    zd_slice value = message->value;
    zd_fault ignored; /* decoding the message gives the reason */
    if (value.len > identifier->config->message_bytes_max)
        return false;
    if (zd_is_avro(value, message->header_ids.value))
        return zd_avro_decode(identifier->avro, value, message->header_ids.value, out, &ignored) ==
               ZD_READ;
    *out = (zd_contents){.payload = zd_json_parse(identifier->json, value, &ignored.error)};
    return out->payload != NULL;
}

zd_identity zd_identify(zd_identifier *identifier, const zd_message *message)
{
    zd_contents contents;
    if (message->value.len == 0 || !parse(identifier, message, &contents))
        return (zd_identity){0};
    zd_contents_unwrap(&contents);
    for (size_t i = 0; i < ZD_COUNT(shapes); i++) {
        if (!shapes[i].shape->matches(&contents))
            continue;
        zd_envelope envelope = {0};
        zd_error ignored; /* a shape names the source before it can fail */
        bool is_logged = shapes[i].shape->read(&contents, &envelope, &ignored) &&
                         !envelope.skipped && !envelope.timed_by_row && !envelope.documents &&
                         envelope.change.op != ZD_SNAPSHOT_ROW;
        return (zd_identity){shapes[i].name,
                             zd_is_avro(message->value, message->header_ids.value) ? "Avro"
                                                                                   : "JSON",
                             {envelope.database, envelope.schema, envelope.table},
                             !is_logged                             ? ZD_NOT_LOGGED
                             : envelope.change.log_time % ZD_SECOND ? ZD_SUBSECOND
                                                                    : ZD_WHOLE_SECOND};
    }
    return (zd_identity){0};
}
