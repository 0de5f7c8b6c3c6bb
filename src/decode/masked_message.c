/* A masked value may lie outside a message's rows too, as in the text of a statement or in a list
 * of key values. So of an envelope, only what the decoders read is kept. */
#include "masked_message.h"

#include "final_values.h"
#include "masked_row.h"
#include "stand_in.h"

#include "zipperd/config/masks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

/* clang-format off */
static const char *const images[] = {"before", "after", "data", "old", NULL};
static const char *const sections[] = {"source", "transaction", "metadata", "_tidb", NULL};
static const char *const descriptions[] = {
    "mysqlType", "pkNames", "primary_key_columns", "primary_keys", NULL};
static const char *const scalars[] = {
    /* Debezium */
    "op", "ts_ms", "ts_us", "ts_ns", "connector", "name", "snapshot", "db", "schema", "table",
    "collection", "server_id", "gtid", "file", "pos", "row", "lsn", "sequence", "commit_lsn",
    "change_lsn", "event_serial_no", "commit_scn", "scn", "ssn", "ord", "txId", "id", "status",
    "event_count", "databaseName", "version",
    /* Canal, TiCDC and Maxwell */
    "type", "database", "isDdl", "es", "ts", "commitTs", "onlyHandleKey", "claimCheckLocation",
    "position", "xid", "xoffset", "commit",
    /* GoldenGate and DMS */
    "op_type", "op_ts", "current_ts", "record-type", "operation", "schema-name", "table-name",
    "timestamp", "commit-timestamp", "stream-position", "transaction-id", "transaction-record-id",
    NULL};
/* clang-format on */

static bool is_among(const char *const *names, zd_slice name)
{
    while (*names != NULL && !zd_slice_is(name, *names))
        names++;
    return *names != NULL;
}

static bool may_read(const zd_config *config, const zd_table *table, const zd_rejection *rejection)
{
    if (strcasecmp(table->name, rejection->table) == 0)
        return true;
    if (*rejection->topic != '\0')
        return zd_table_reads_topic(table, rejection->topic) ||
               !zd_config_reads_topic(config, rejection->topic);
    /* A file that is loaded into one table may be a dump of a topic that others read too. */
    zd_table chosen;
    return *rejection->reader == '\0' || strcasecmp(table->name, rejection->reader) == 0 ||
           !zd_config_settings(config, rejection->reader, &chosen, &(zd_error){0}) ||
           chosen.topics.count == 0 || table->topics.count == 0 ||
           zd_tables_share_topic(table, &chosen);
}

bool zd_may_be_masked(const zd_config *config, const zd_rejection *rejection)
{
    ZD_EACH (table, config->masked_tables)
        if (may_read(config, *table, rejection))
            return true;
    return false;
}

static bool takes_source(const zd_table *table, const zd_envelope *envelope)
{
    zd_source_name source = zd_envelope_source(envelope);
    if (source.table.len == 0)
        return true;
    if (!zd_table_takes_source(table, source))
        return false;
    ZD_SCOPED(zd_text_free)
    char *name = table->reader->is_database ? zd_table_name_for(table->reader, source) : NULL;
    return name == NULL || strcasecmp(name, table->name) == 0;
}

/* Whether the object has a field that one of the tables masks, or has in its key. */
static bool looks_like_row(const zd_masked_tables *tables, const zd_json *object, bool by_key)
{
    if (object->type == ZD_JSON_OBJECT)
        ZD_JSON_EACH (member, object)
            ZD_EACH (table, *tables)
                ZD_EACH (column, (*table)->columns)
                    if ((column->mask != ZD_UNMASKED || (by_key && column->in_key)) &&
                        zd_column_reads_field(*table, column, member->key))
                        return true;
    return false;
}

static bool has_envelope(const zd_contents *value)
{
    return zd_debezium_event.matches(value) ||
           (!zd_flattened_row.matches(value) &&
            (zd_canal_message.matches(value) || zd_maxwell_message.matches(value) ||
             zd_debezium_marker.matches(value) || zd_goldengate_message.matches(value) ||
             zd_dms_message.matches(value)));
}

static void print_rows(zd_buf *out, const zd_row_masks *masks, const zd_json *rows)
{
    if (rows->type == ZD_JSON_OBJECT) {
        zd_print_masked_row(out, masks, rows,
                            masks->envelope->producer != ZD_BY_DEBEZIUM ? "BI_" : NULL);
    } else if (rows->type == ZD_JSON_ARRAY) {
        zd_put_byte(out, '[');
        ZD_JSON_EACH (row, rows) {
            zd_print_child_start(out, rows, row);
            print_rows(out, masks, row);
        }
        zd_put_byte(out, ']');
    } else {
        zd_put(out, zd_slice_of("null"));
    }
}

static void print_envelope(zd_buf *out, const zd_row_masks *masks, const zd_json *object)
{
    const zd_envelope *envelope = masks->envelope;
    bool is_top = object == envelope->message;
    zd_put_byte(out, '{');
    ZD_JSON_EACH (member, object) {
        zd_print_child_start(out, object, member);
        if (is_top && (member == envelope->old || is_among(images, member->key)))
            print_rows(out, masks, member);
        else if (is_top && member->type == ZD_JSON_OBJECT && is_among(sections, member->key))
            print_envelope(out, masks, member);
        else if (is_among(zd_json_is_nested(member) ? descriptions : scalars, member->key))
            zd_json_print(out, member);
        else
            zd_put(out, zd_slice_of("null"));
    }
    zd_put_byte(out, '}');
}

/* The wrapper keeps the types, which an Avro message has in its schema. */
static void open_wrapper(zd_buf *out, zd_contents contents)
{
    if (contents.schema == NULL)
        return;
    zd_put(out, zd_slice_of("{\"schema\":"));
    zd_json_print(out, contents.schema);
    zd_put(out, zd_slice_of(",\"payload\":"));
}

static void close_wrapper(zd_buf *out, zd_contents contents)
{
    if (contents.schema != NULL)
        zd_put_byte(out, '}');
}

/* The decoder uses only a key that is an object, or Maxwell's ["db","table",[{"id":1}]]. Any other
 * is left out. */
static void print_key(zd_buf *out, zd_row_masks masks, zd_contents key)
{
    masks.types = zd_json_get_as(key.schema, "fields", ZD_JSON_ARRAY);
    const zd_json *parts = zd_json_element(key.payload, 2);
    if (zd_json_is(key.payload, ZD_JSON_OBJECT)) {
        open_wrapper(out, key);
        zd_print_masked_row(out, &masks, key.payload, "pk.");
        close_wrapper(out, key);
    } else if (zd_json_is(parts, ZD_JSON_ARRAY)) {
        zd_put(out, zd_slice_of("[null,null,"));
        print_rows(out, &masks, parts);
        zd_put_byte(out, ']');
    }
}

/* A dead letter is known by its message, so different messages must leave different texts. */
static void remove_all(const zd_config *config, const zd_rejection *rejection,
                       zd_masked_message *out)
{
    const zd_message *message = rejection->message;
    uint64_t identity = config->mask_key != NULL
                            ? zd_encrypt_digest(config->mask_key, zd_hash(message->value, 0))
                            : zd_hash(zd_slice_of(rejection->where), 0);
    zd_buf_printf(&out->value, ZD_STAND_IN "removed=%016" PRIx64, identity);
    out->result = ZD_MESSAGE_REMOVED;
}

static void print_message(zd_row_masks *masks, zd_contents value, zd_masked_message *out)
{
    const zd_envelope *envelope = masks->envelope;
    masks->types = envelope->types;
    open_wrapper(&out->value, value);
    if (envelope->rows == value.payload)
        zd_print_masked_row(&out->value, masks, value.payload, NULL);
    else
        print_envelope(&out->value, masks, value.payload);
    close_wrapper(&out->value, value);
    out->result = ZD_MESSAGE_MASKED;
}

/* The table's `format` may be what is wrong, so this goes by the message. Returns false if that has
 * no known shape. Even an envelope that can't be read to its end says where its rows are. */
static bool read_any_shape(const zd_row_masks *masks, const zd_message *message,
                           const zd_contents *value, zd_envelope *out)
{
    zd_error ignored;
    const zd_table *rejecting = masks->rejecting;
    bool is_surely_row = message->csv_row || message->import.len > 0;
    bool is_row = is_surely_row || (rejecting != NULL && rejecting->format == ZD_ROWS &&
                                    looks_like_row(&masks->tables, value->payload, false));
    if (!is_surely_row && ((has_envelope(value) && !is_row) || zd_flattened_row.matches(value))) {
        zd_envelope_read(value, ZD_AUTO, NULL, out, &ignored);
        return true;
    }
    *out = (zd_envelope){.notation = message->csv_row ? &message->notation : NULL,
                         .message = value->payload};
    return (is_row || looks_like_row(&masks->tables, value->payload, true)) &&
           zd_plain_row.matches(value) && zd_plain_row.read(value, out, &ignored);
}

void zd_mask_contents(const zd_config *config, const zd_rejection *rejection, zd_contents value,
                      zd_contents key, zd_contents documents_key, zd_masked_message *out)
{
    zd_table rejecting;
    zd_envelope envelope = {0};
    zd_row_masks masks = {config, .envelope = &envelope};
    if (*rejection->table != '\0' &&
        zd_config_settings(config, rejection->table, &rejecting, &(zd_error){0}))
        masks.rejecting = &rejecting;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    if (masks.rejecting != NULL && rejection->message->import.len > 0)
        masks.final_columns = zd_final_columns(&rejecting, &arena);
    ZD_EACH (table, config->masked_tables)
        if (may_read(config, *table, rejection))
            ZD_PUSH(masks.tables, *table);
    bool is_known =
        value.payload != NULL && read_any_shape(&masks, rejection->message, &value, &envelope);

    size_t kept = 0;
    ZD_EACH (table, masks.tables)
        if (takes_source(*table, &envelope) || strcasecmp((*table)->name, rejection->table) == 0)
            masks.tables.items[kept++] = *table;
    masks.tables.count = kept;
    if (!is_known) {
        remove_all(config, rejection, out);
    } else if (kept > 0) {
        print_message(&masks, value, out);
        print_key(&out->key, masks, envelope.documents ? documents_key : key);
    }
    free(masks.tables.items);
}
