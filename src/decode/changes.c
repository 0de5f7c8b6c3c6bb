/* Builds the key and the body of each change, and splits a key update into a delete and an
 * insert. */
#include "changer.h"
#include "digest.h"
#include "omitted.h"
#include "stand_in.h"

#include "zipperd/base/clock.h"
#include "zipperd/chain/body.h"
#include "zipperd/chain/conversion.h"

#include <stdlib.h>

zd_changer *zd_changer_new(size_t nodes_max)
{
    zd_changer *changer = zd_alloc(1, sizeof *changer);
    changer->row.nodes_max = changer->former.nodes_max = changer->kafka_key.nodes_max = nodes_max;
    return changer;
}

void zd_changer_free(zd_changer *changer)
{
    zd_image_free(&changer->row);
    zd_image_free(&changer->former);
    zd_image_free(&changer->kafka_key);
    free(changer->prefixed.items);
    zd_buf_free(&changer->key);
    zd_buf_free(&changer->former_key);
    zd_buf_free(&changer->cell);
    zd_buf_free(&changer->body);
    free(changer->declared_key.items);
    zd_import_plan_free(&changer->import_plan);
    zd_converter_free(&changer->bounds_converter);
    free(changer);
}

typedef enum { key_made, key_missing, key_refused } key_result;

static key_result make_key(zd_changer *changer, zd_image *image, zd_buf *key, zd_fault *fault)
{
    size_t bytes = 0;
    key->len = 0;
    ZD_EACH (index, changer->table->key) {
        const zd_column *column = &changer->table->columns.items[*index];
        changer->cell.len = 0;
        if (!zd_image_put_cells(image, (size_t)*index, (size_t)*index + 1, &changer->cell, fault))
            return key_refused;
        zd_slice cell = zd_buf_slice(&changer->cell);
        if (!zd_cell_has_value(cell)) {
            ZD_REFUSE(fault, ZD_CAUSE_KEY, "the key column \"%s\" is null: the field \"%s\" %s",
                      column->name, column->from.items[0],
                      zd_cell_is_absent(cell) ? "is not in the row; check 'key' and 'from'"
                                              : "has no value for it");
            return key_missing;
        }
        size_t start = key->len;
        zd_kind kind = column->type.kind;
        zd_key_put(key, cell, kind);
        bytes += kind == ZD_STRING || kind == ZD_BYTES ? zd_cell_bytes(cell).len : key->len - start;
    }
    if (bytes <= ZD_KEY_BYTES_MAX)
        return key_made;
    ZD_REFUSE(fault, ZD_CAUSE_LIMIT, "the row key has %zu bytes, past the limit of %d (4 KiB)",
              bytes, ZD_KEY_BYTES_MAX);
    return key_refused;
}

static bool make_body(zd_changer *changer, zd_image *image, zd_fault *fault)
{
    const zd_table *table = changer->table;
    changer->cell.len = changer->body.len = 0;
    zd_put_position(&changer->cell, changer->envelope);
    zd_put_sized(&changer->body, zd_buf_slice(&changer->cell));
    if (table->evolve)
        zd_body_put_header(&changer->body, table->columns.count, image->extent == ZD_LACKS_DROPPED);
    size_t time = table->time == ZD_NO_COLUMN ? 0 : (size_t)table->time;
    if (!zd_image_put_cells(image, 0, time, &changer->body, fault))
        return false;
    changer->time_at = changer->body.len;
    if (!zd_image_put_cells(image, time, table->columns.count + 1, &changer->body, fault))
        return false;
    zd_image_put_json_slots(image, &changer->body);
    return true;
}

/* Reads the `time` column from the last body that was built. Returns false if it has no value. */
static bool row_time(const zd_changer *changer, int64_t near, int64_t *out)
{
    const zd_table *table = changer->table;
    zd_kind kind = table->columns.items[table->time].type.kind;
    zd_slice cell = zd_slice_from(zd_buf_slice(&changer->body), changer->time_at);
    if (!zd_cell_has_value(cell))
        return false;
    *out = zd_cell_instant(cell, kind, table->zone, near);
    return true;
}

static bool time_by_row(const zd_changer *changer, zd_change *change, zd_fault *fault)
{
    const zd_table *table = changer->table;
    const char *otherwise =
        changer->envelope->flattened ? ", or add source.ts_ms to Debezium's add.fields" : "";
    if (table->time == ZD_NO_COLUMN)
        return ZD_REFUSE(fault, ZD_CAUSE_SHAPE, "the row has no log time; set the table's 'time'%s",
                         otherwise);
    if (!row_time(changer, ZD_TIME_MIN, &change->log_time) || change->log_time < ZD_TIME_MIN ||
        change->log_time > ZD_TIME_MAX)
        return ZD_REFUSE(fault, ZD_CAUSE_VALUE,
                         "the row has no log time, and none in its 'time' column \"%s\"; fill "
                         "that in%s",
                         table->columns.items[table->time].name, otherwise);
    return true;
}

static bool check_log_time(const zd_table *table, const zd_change *change, zd_fault *fault)
{
    if (table->open_end_null || change->log_time < table->open_end)
        return true;
    return ZD_REFUSE(fault, ZD_CAUSE_VALUE,
                     "its log time, %s, is not before the table's 'open_end', so its version would "
                     "end before it starts; check the source's clock, or set a later 'open_end'",
                     zd_wall_text(zd_zone_wall(table->zone, change->log_time)).text);
}

static void to_sink(const zd_changer *changer, zd_slice key, const zd_change *change)
{
    const zd_decode_sink *sink = changer->parsed->sink;
    sink->change(sink->context, changer->mapping->schema, key, change);
}

static bool send_image(zd_changer *changer, zd_image *image, const zd_buf *key, zd_change change,
                       zd_fault *fault)
{
    image->converter.notes = (zd_value_notes){0};
    if (!make_body(changer, image, fault) ||
        (changer->envelope->timed_by_row && !time_by_row(changer, &change, fault)) ||
        (changer->parsed->message->dumped_at == NULL &&
         !check_log_time(changer->table, &change, fault)))
        return false;
    change.body = zd_buf_slice(&changer->body);
    if (changer->envelope->identity != 0)
        change.before = changer->envelope->identity;
    if (changer->mapping->schema->mask_check != 0)
        zd_encrypt_digests(&change, changer->table->mask_key);
    to_sink(changer, zd_buf_slice(key), &change);
    zd_value_notes_add(&changer->notes, image->converter.notes);
    return true;
}

bool zd_changer_send_version(zd_changer *changer, zd_change version, zd_fault *fault)
{
    if (make_key(changer, &changer->row, &changer->key, fault) != key_made)
        return false;
    changer->row.converter.notes = (zd_value_notes){0};
    if (!make_body(changer, &changer->row, fault))
        return false;
    version.body = zd_buf_slice(&changer->body);
    /* It is not stored, but tells the input log which versions the import had. */
    version.row = zd_hash(zd_buf_slice(&changer->key), (uint64_t)version.version.end);
    to_sink(changer, zd_buf_slice(&changer->key), &version);
    zd_value_notes_add(&changer->notes, changer->row.converter.notes);
    return true;
}

static bool is_same_scalar(const zd_json *a, const zd_json *b)
{
    return !zd_json_is_nested(a) && a->type == b->type && zd_slice_equal(a->text, b->text);
}

static uint64_t digest_field(const zd_changer *changer, uint64_t name, const zd_json *value)
{
    return changer->row.is_retry ? zd_digest_clear_field(changer->table->mask_key, name, value)
                                 : zd_digest_field(name, value);
}

/* Returns the digest of the row before an update. Debezium sends the whole old row, and the other
 * producers send only the changed fields. */
static uint64_t digest_before(const zd_changer *changer, const zd_json *row, const zd_json *old)
{
    uint64_t sum = changer->row.sum;
    if (old == NULL)
        return zd_digest_row(sum);
    zd_member_finder fields = {row, .is_asked_in_order =
                                        row != NULL && row->names != 0 && row->names == old->names};
    ZD_JSON_EACH (former, old) {
        const zd_json *replaced = zd_member_finder_find(&fields, former->key);
        if (replaced != NULL && is_same_scalar(former, replaced))
            continue;
        uint64_t name = zd_digest_name(former->key);
        sum += digest_field(changer, name, former) -
               (replaced ? digest_field(changer, name, replaced) : 0);
    }
    return zd_digest_row(sum);
}

/* Nearly every update leaves the key's text as it was, and needs no closer look. */
static bool key_may_differ(const zd_changer *changer, const zd_json *old)
{
    ZD_EACH (column, changer->table->key) {
        const zd_json *now = changer->row.bindings.items[changer->mapping->field_of[*column]].value;
        if (now == NULL)
            return true;
        const zd_json *former = zd_json_member(old, now->key);
        if (former != NULL && !is_same_scalar(now, former))
            return true;
    }
    return false;
}

void zd_changer_bind_kafka_key(zd_changer *changer)
{
    zd_contents key = changer->parsed->read_key(changer->parsed->context, changer->envelope);
    bool is_row = zd_json_is(key.payload, ZD_JSON_OBJECT) && key.payload->span <= ZD_ROW_FIELDS_MAX;
    zd_image_bind(&changer->kafka_key, changer->mapping, changer->envelope,
                  is_row ? key.payload : NULL, zd_json_get_as(key.schema, "fields", ZD_JSON_ARRAY));
}

static void bind_former(zd_changer *changer, const zd_json *old)
{
    const zd_envelope *envelope = changer->envelope;
    zd_changer_bind(changer, &changer->former, old);
    zd_image_fill(&changer->former, &changer->row, envelope->producer == ZD_BY_DEBEZIUM);
    /* A column that GoldenGate has only in the before-image did not change. */
    zd_image_fill(&changer->row, &changer->former, envelope->producer != ZD_BY_GOLDENGATE);
    zd_image_fill_placeholders(&changer->row, &changer->former);
}

static bool needs_former(const zd_changer *changer)
{
    zd_value_dialect producer = changer->envelope->producer;
    return changer->row.has_placeholder || producer == ZD_BY_GOLDENGATE || producer == ZD_BY_DMS;
}

bool zd_changer_uses_former(const zd_changer *changer, const zd_json *old)
{
    return old != NULL && (needs_former(changer) || key_may_differ(changer, old));
}

static bool check_omitted(zd_changer *changer, const zd_json *old, const zd_change *change,
                          zd_fault *fault)
{
    zd_value_dialect producer = changer->envelope->producer;
    if (producer == ZD_BY_GOLDENGATE && change->rekeyed)
        return zd_require_all_columns(&changer->row, &changer->notes, fault);
    /* In a table that evolves, a field that such a row lacks is null anyway. */
    if (producer == ZD_BY_DMS && old != NULL && !changer->table->evolve)
        return zd_require_former_columns(&changer->row, &changer->former, &changer->notes, fault);
    return true;
}

static void fill_from_kafka_key(zd_changer *changer)
{
    zd_changer_bind_kafka_key(changer);
    zd_image_fill(&changer->row, &changer->kafka_key, true);
}

/* With a minimal row image, Canal and Maxwell send what an update changed and no former values,
 * except those of a key that it changed. */
zd_row_kind zd_row_kind_of(const zd_envelope *envelope, const zd_json *old, const zd_change *change)
{
    if (envelope->documents)
        return ZD_DOCUMENT_ROW;
    if (envelope->change.op != ZD_UPDATE)
        return ZD_COMPLETE_ROW;
    if (envelope->producer == ZD_BY_DEBEZIUM || envelope->producer == ZD_BY_DMS)
        return ZD_LIKELY_COMPLETE_ROW;
    /* Both images of a compressed update lack the unchanged columns. */
    if (envelope->producer == ZD_BY_GOLDENGATE)
        return ZD_PARTIAL_ROW;
    return old != NULL && old->span > 1 && change->op == ZD_UPDATE ? ZD_COMPLETE_ROW
                                                                   : ZD_PARTIAL_ROW;
}

static void sample_for_drift(const zd_changer *changer, const zd_json *row, const zd_json *old,
                             const zd_change *change, bool sent)
{
    const zd_table *table = changer->table;
    zd_drift *drift = changer->mapping->drift;
    zd_row_sample sample = {.row = row,
                            .old = old,
                            .kind = zd_row_kind_of(changer->envelope, old, change),
                            .names = changer->row.names,
                            .log_time = change->log_time,
                            .flattened = changer->envelope->flattened};
    if (sent && changer->envelope->timed_by_row)
        row_time(changer, ZD_TIME_MIN, &sample.log_time);
    if (change->op == ZD_DELETE ||
        !zd_drift_wants(drift, &sample, change->row + change->origin.place))
        return;

    int64_t time;
    if (sent && change->op != ZD_SNAPSHOT_ROW && !changer->envelope->timed_by_row &&
        table->time != ZD_NO_COLUMN && table->columns.items[table->time].type.kind != ZD_DATE &&
        row_time(changer, change->log_time, &time)) {
        sample.timed = true;
        sample.skew = time - change->log_time;
    }
    zd_drift_note(drift, &sample);
}

/* If the update moved the row from another key, deletes that key and makes the change an insert.
 * False if that delete is refused. */
static bool delete_former_key(zd_changer *changer, zd_slice key, zd_change *change, zd_fault *fault)
{
    key_result former = make_key(changer, &changer->former, &changer->former_key, fault);
    if (former == key_missing ||
        (former == key_made && zd_slice_equal(zd_buf_slice(&changer->former_key), key)))
        return true;

    change->op = ZD_INSERT;
    change->rekeyed = true;
    zd_change removal = *change;
    removal.op = ZD_DELETE;
    removal.row = change->before;
    removal.before = change->row;
    return (former == key_made &&
            send_image(changer, &changer->former, &changer->former_key, removal, fault)) ||
           zd_fail_within(&fault->error, "in the row ahead of this change of key");
}

/* Its values are read in the types that the columns have now. A column that has had only nulls has
 * no type yet, so it takes no value. */
static void bind_dump_row(zd_changer *changer, const zd_json *row)
{
    changer->row.extent = ZD_LACKS_UNCHANGED;
    zd_changer_bind(changer, &changer->row, row);
    for (size_t i = 0; changer->table->evolve && i < changer->row.bindings.count; i++) {
        const zd_column *learner = changer->mapping->fields.items[i].learner;
        zd_binding *binding = &changer->row.bindings.items[i];
        if (learner == NULL)
            continue;
        binding->type.is_known = false;
        if (!learner->source_type.is_known)
            binding->value = NULL;
    }
}

/* Keeps the snapshot from closing the key, although its row has become a dead letter. */
static void send_unread_row(const zd_changer *changer, zd_slice key, const zd_change *row)
{
    const zd_decode_sink *sink = changer->parsed->sink;
    int64_t sent = zd_sent_at(row);
    if (sink->unread_row != NULL)
        sink->unread_row(
            sink->context, changer->mapping->schema, key,
            &(zd_change){.op = ZD_STORED_VERSION,
                         .log_time = changer->envelope->timed_by_row ? sent : row->log_time,
                         .version = {.end = sent, .kind = ZD_UNREAD_ROW},
                         .source_table = row->source_table,
                         .origin.index = UINT32_MAX,
                         .body = zd_slice_of("")});
}

static bool send_row(zd_changer *changer, const zd_json *row, const zd_json *old, zd_change change,
                     zd_fault *fault)
{
    if (changer->parsed->message->dumped_at != NULL)
        bind_dump_row(changer, row);
    else if (!changer->table->evolve)
        zd_changer_bind(changer, &changer->row, row);
    else if (!zd_follow_source(changer, row, old, fault))
        return false;
    change.layout = (uint32_t)changer->mapping->schema->layouts.count - 1;
    change.row = zd_digest_row(changer->row.sum);
    if (change.op == ZD_UPDATE &&
        (old != NULL || (!change.has_position && change.family != ZD_PLAIN)))
        change.before = digest_before(changer, row, old);

    bool may_move = old != NULL && key_may_differ(changer, old);
    if (may_move || (old != NULL && needs_former(changer)))
        bind_former(changer, old);
    if (zd_image_lacks_key(&changer->row))
        fill_from_kafka_key(changer);
    bool keyed = make_key(changer, &changer->row, &changer->key, fault) == key_made;

    /* The delete and the insert of a key update succeed or fail independently. If both fail, the
     * new row's error is reported. */
    zd_fault former_fault;
    zd_slice key = keyed ? zd_buf_slice(&changer->key) : zd_slice_of("");
    bool left = !may_move || delete_former_key(changer, key, &change, &former_fault);
    bool sent = keyed && check_omitted(changer, old, &change, fault) &&
                send_image(changer, &changer->row, &changer->key, change, fault);
    sample_for_drift(changer, row, old, &change, sent);
    if (keyed && !sent && change.full_snapshot)
        send_unread_row(changer, key, &change);
    if (sent && !left)
        *fault = former_fault;
    return sent && left;
}

static bool is_too_wide(const zd_json *row)
{
    return row != NULL && row->span > ZD_ROW_FIELDS_MAX && zd_json_count(row) > ZD_ROW_FIELDS_MAX;
}

static bool check_row(const zd_changer *changer, const zd_json *row, const zd_json *old,
                      zd_fault *fault)
{
    if (row != NULL && row->type != ZD_JSON_OBJECT)
        return changer->parsed->may_be_masked
                   ? ZD_REFUSE(fault, ZD_CAUSE_SHAPE, "the row is not an object")
                   : ZD_REFUSE(fault, ZD_CAUSE_SHAPE, "the row %s is not an object",
                               zd_show(row).text);
    if (is_too_wide(row) || is_too_wide(old) || is_too_wide(changer->envelope->types))
        return ZD_REFUSE(fault, ZD_CAUSE_LIMIT, "the row passes the limit of %d fields",
                         ZD_ROW_FIELDS_MAX);
    return true;
}

static zd_change start_change(const zd_changer *changer, int index)
{
    zd_change change = changer->envelope->change;
    change.origin = changer->parsed->message->origin;
    change.origin.index = (uint32_t)index;
    change.layout = (uint32_t)changer->mapping->schema->layouts.count - 1;
    return change;
}

static void reject(const zd_changer *changer, int index, const zd_fault *fault)
{
    const zd_decode_sink *sink = changer->parsed->sink;
    sink->reject(sink->context, changer->mapping->schema, index, fault->cause, fault->error.text);
}

/* Returns the row's fields that have the prefix, as an object that names them without it. */
static const zd_json *prefixed_fields(zd_changer *changer, const zd_json *row, const char *prefix)
{
    changer->prefixed.count = 0;
    ZD_PUSH(changer->prefixed, (zd_json){.text = zd_slice_of(""), .type = ZD_JSON_OBJECT});
    ZD_JSON_EACH (field, row)
        if (zd_slice_starts(field->key, zd_slice_of(prefix)) && !zd_json_is_nested(field))
            ZD_PUSH(changer->prefixed, *field)->key = zd_slice_from(field->key, strlen(prefix));
    changer->prefixed.items[0].span = (uint32_t)changer->prefixed.count;
    return changer->prefixed.count > 1 ? changer->prefixed.items : NULL;
}

static void deliver_row(zd_changer *changer, int index, const zd_json *row, const zd_json *old)
{
    int only = changer->parsed->message->only_row;
    if (only != ZD_ANY_ROW && only != index)
        return;
    if (changer->envelope->old_prefix != NULL && changer->envelope->change.op == ZD_UPDATE)
        old = prefixed_fields(changer, row, changer->envelope->old_prefix);
    if (!zd_json_is(old, ZD_JSON_OBJECT))
        old = NULL;

    zd_fault fault;
    if (!check_row(changer, row, old, &fault) ||
        !(changer->parsed->message->import.len > 0
              ? zd_send_imported_row(changer, row, &fault)
              : send_row(changer, row, old, start_change(changer, index), &fault)))
        reject(changer, index, &fault);
}

static void deliver_rows(zd_changer *changer, const zd_json *rows, const zd_json *olds)
{
    int index = 0;
    const zd_json *old = zd_json_element(olds, 0);
    ZD_JSON_EACH (row, rows) {
        deliver_row(changer, index++, row, old);
        old = old != NULL && old + old->span < olds + olds->span ? old + old->span : NULL;
    }
}

static void deliver_truncate(const zd_changer *changer)
{
    zd_change change = start_change(changer, 0);
    /* so that truncates of two source tables are not taken for duplicates */
    change.row = zd_digest_row(change.source_table);
    change.body = zd_slice_of("");
    zd_fault fault;
    if (check_log_time(changer->table, &change, &fault))
        to_sink(changer, zd_slice_of(""), &change);
    else
        reject(changer, ZD_ANY_ROW, &fault);
}

zd_value_notes zd_changer_deliver(zd_changer *changer, const zd_parsed_message *parsed,
                                  const zd_mapping *mapping)
{
    const zd_envelope *envelope = parsed->envelope;
    changer->parsed = parsed;
    changer->envelope = envelope;
    if (changer->mapping != mapping->newest)
        zd_mapping_prefetch(mapping->newest);
    zd_changer_use(changer, mapping->newest);
    changer->notes = (zd_value_notes){0};
    changer->row.is_retry = changer->former.is_retry = changer->kafka_key.is_retry =
        parsed->message->is_retry;
    changer->has_read_key = false;

    if (envelope->change.op == ZD_TRUNCATE)
        deliver_truncate(changer);
    else if (zd_json_is(envelope->rows, ZD_JSON_ARRAY))
        deliver_rows(changer, envelope->rows, envelope->old);
    else
        deliver_row(changer, 0, envelope->rows, envelope->old);
    return changer->notes;
}
