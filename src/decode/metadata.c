/* Presents a message's metadata as if it were fields of the row. */
#include "metadata.h"

#include <inttypes.h>

void zd_put_position(zd_buf *out, const zd_envelope *envelope)
{
    const zd_slice *parts = envelope->position;
    for (size_t i = 0; i < ZD_COUNT(envelope->position) && parts[i].len > 0; i++) {
        if (i > 0)
            zd_put_byte(out, ':');
        zd_put(out, parts[i]);
    }
}

/* A global id is preferred, since it stays the same through a failover. */
static zd_slice transaction_of(const zd_json *message)
{
    static const struct {
        const char *parent, *name;
    } places[] = {
        {"source", "gtid"},      {"source", "txId"},
        {"transaction", "id"},   {NULL, "gtid"},
        {NULL, "xid"},           {NULL, "__gtid"},
        {NULL, "__source_gtid"}, {NULL, "__txId"},
        {NULL, "__source_txId"}, {"metadata", "transaction-id"},
    };
    zd_slice id = zd_slice_of("");
    for (size_t i = 0; i < ZD_COUNT(places) && id.len == 0; i++)
        id = zd_json_text(zd_json_get(
            places[i].parent ? zd_json_get(message, places[i].parent) : message, places[i].name));
    return id;
}

static zd_slice text_of(zd_metadata *metadata, const zd_envelope *envelope, zd_metadata_field field)
{
    switch (field) {
    case ZD_FROM_DATABASE:
        return envelope->database;
    case ZD_FROM_TABLE:
        return envelope->table;
    case ZD_FROM_LOG_TIME:
        metadata->log_time.len = 0;
        if (!envelope->timed_by_row)
            zd_buf_printf(&metadata->log_time, "%" PRId64, envelope->change.log_time);
        return zd_buf_slice(&metadata->log_time);
    case ZD_FROM_POSITION:
        metadata->position.len = 0;
        zd_put_position(&metadata->position, envelope);
        return zd_buf_slice(&metadata->position);
    default:
        /* A plain row's fields are the user's own, whatever their names. */
        return envelope->message != envelope->rows || envelope->flattened
                   ? transaction_of(envelope->message)
                   : zd_slice_of("");
    }
}

const zd_json *zd_metadata_value(zd_metadata *metadata, const zd_envelope *envelope,
                                 zd_metadata_field field, zd_encoding *encoding)
{
    zd_slice text = text_of(metadata, envelope, field);
    if (text.len == 0 && field < ZD_FROM_LOG_TIME)
        return NULL;
    zd_json_type type = field == ZD_FROM_LOG_TIME ? ZD_JSON_NUMBER : ZD_JSON_STRING;
    metadata->values[field] =
        (zd_json){.text = text, .span = 1, .type = text.len > 0 ? type : ZD_JSON_NULL};
    *encoding = field == ZD_FROM_LOG_TIME ? (zd_encoding){ZD_AS_INSTANT_COUNT, .unit = ZD_MICROS}
                                          : (zd_encoding){.form = ZD_AS_WRITTEN};
    return &metadata->values[field];
}

void zd_metadata_free(zd_metadata *metadata)
{
    zd_buf_free(&metadata->log_time);
    zd_buf_free(&metadata->position);
}
