/* Binds the fields of a source row to a table's columns, and converts them to cells. */
#include "image.h"

#include "digest.h"
#include "stand_in.h"

#include "zipperd/base/text.h"
#include "zipperd/chain/body.h"

#include <stdlib.h>

static const zd_encoding as_written = {.form = ZD_AS_WRITTEN};

void zd_image_free(zd_image *image)
{
    ZD_EACH (inner, image->inner) {
        zd_json_parser_free(inner->parser);
        zd_buf_free(&inner->text);
    }
    free(image->inner.items);
    free(image->bindings.items);
    zd_member_cache_free(&image->member_cache);
    zd_metadata_free(&image->metadata);
    zd_converter_free(&image->converter);
}

static void bind_value(zd_binding *binding, const zd_json *member, const zd_member *known,
                       zd_value_dialect producer)
{
    bool is_placeholder =
        producer == ZD_BY_DEBEZIUM && zd_may_be_placeholder(member) && zd_is_placeholder(member);
    binding->named = true;
    binding->value = is_placeholder ? NULL : member;
    binding->encoding = known->encoding;
}

/* `field` is NULL if no column keeps the member. Text from CSV, and a time with no declared type,
 * do not show their types, so they are read as their column's. */
static zd_source_type type_as_sent(const zd_image *image, const zd_source_field *field,
                                   const zd_json *member, const zd_binding *binding,
                                   const zd_json *declared)
{
    if (binding->encoding.time_of_day != ZD_NEEDS_NO_SCALING)
        return zd_source_type_of(binding->encoding.time_of_day == ZD_MILLIS_OF_DAY
                                     ? (zd_type){.kind = ZD_LONG}
                                     : (zd_type){ZD_DECIMAL, 22, 3});
    zd_source_type type = zd_declared_type(declared, member, &binding->encoding);
    if (type.is_known || binding->value == NULL)
        return type;
    type = zd_json_value_type(member);
    if (!type.is_known || field == NULL || field->learner == NULL ||
        (!field->gives_time && image->converter.notation == NULL))
        return type;
    return field->learner->source_type.is_known ? field->learner->source_type
           : field->gives_time                  ? zd_source_type_of((zd_type){.kind = ZD_DATETIME})
                                                : type;
}

/* A null needs no column if the row would mean the same without it. */
static bool is_worth_a_column(const zd_image *image, const zd_binding *binding, zd_source_type type)
{
    return type.is_known || image->extent == ZD_LACKS_UNCHANGED ||
           (binding->value == NULL && image->extent == ZD_LACKS_DROPPED);
}

/* The next name with this digest, from the bucket *at on. NULL after the last. */
static const zd_field_name *next_name(const zd_mapping *mapping, uint64_t digest, size_t *at)
{
    const zd_field_name *name;
    while ((name = &mapping->buckets[(*at)++ & mapping->bucket_mask])->text.data != NULL)
        if (name->digest == digest)
            return name;
    return NULL;
}

/* Names that differ only in case have one digest, and the exact one wins. */
static bool outranks(const zd_field_name *name, zd_slice key, const zd_binding *binding)
{
    return !binding->named || name->rank < binding->rank ||
           (name->rank == binding->rank && zd_slice_equal(name->text, key));
}

/* While a source copies an old column into a new one, its rows have both, and one is null. */
static bool outranks_by_value(const zd_field_name *name, const zd_json *member,
                              const zd_binding *binding)
{
    bool is_null = member->type == ZD_JSON_NULL;
    if (binding->named && name->rank != binding->rank &&
        is_null != zd_json_is(binding->value, ZD_JSON_NULL))
        return !is_null;
    return outranks(name, member->key, binding);
}

static void bind_member(zd_image *image, const zd_json *member, const zd_member *known,
                        zd_value_dialect producer)
{
    size_t at = known->name;
    for (const zd_field_name *name; (name = next_name(image->mapping, known->name, &at)) != NULL;) {
        zd_binding *binding = &image->bindings.items[name->field];
        if (outranks(name, member->key, binding)) {
            binding->rank = name->rank;
            bind_value(binding, member, known, producer);
            image->has_placeholder |= binding->value == NULL;
            image->has_json |= binding->encoding.is_json || zd_json_is_nested(member);
        }
    }
}

/* The fields that the producer added get no column of their own. A row's digest leaves them out
 * too, so that before-images match it. */
static bool is_of_source(const zd_envelope *envelope, const zd_json *member)
{
    if (envelope->flattened)
        return !zd_is_added_field(member->key);
    return envelope->old_prefix == NULL ||
           !zd_slice_starts(member->key, zd_slice_of(envelope->old_prefix));
}

static bool has_namesake(const zd_json *row, const zd_json *member)
{
    ZD_JSON_EACH (other, row)
        if (other != member && zd_equal_ignoring_case(other->key, member->key))
            return true;
    return false;
}

/* Binds the member, and notes whether the table would lose anything of it. */
static void bind_evolving(zd_image *image, const zd_json *member, const zd_member *known,
                          const zd_envelope *envelope)
{
    zd_binding sent = {0};
    bind_value(&sent, member, known, envelope->producer);
    const zd_json *declared = known->declared;
    bool is_kept = false, is_exact = false;
    size_t at = known->name;
    for (const zd_field_name *name; (name = next_name(image->mapping, known->name, &at)) != NULL;) {
        const zd_source_field *field = &image->mapping->fields.items[name->field];
        is_kept |= field->is_kept;
        is_exact |= field->is_kept && zd_slice_equal(name->text, member->key);
        if (field->learner != NULL) {
            sent.type = type_as_sent(image, field, member, &sent, declared);
            image->is_outgrown |= !zd_source_type_covers(field->learner->source_type, sent.type);
        } else if (field->is_masked_as_sent) {
            sent.type = type_as_sent(image, NULL, member, &sent, declared);
        }
        sent.rank = name->rank;
        if (outranks_by_value(name, member, &image->bindings.items[name->field]))
            image->bindings.items[name->field] = sent;
    }
    image->has_placeholder |= sent.value == NULL;
    image->has_json |= sent.encoding.is_json || zd_json_is_nested(member);
    if (!is_kept && is_of_source(envelope, member))
        image->is_outgrown |=
            is_worth_a_column(image, &sent, type_as_sent(image, NULL, member, &sent, declared));
    else if (is_kept && !is_exact && has_namesake(image->converter.row, member))
        image->ignored = member;
}

bool zd_image_needs_column(const zd_image *image, const zd_envelope *envelope,
                           const zd_json *member, const zd_member *known, zd_source_type *out)
{
    const zd_source_field *field = NULL;
    size_t at = known->name;
    for (const zd_field_name *name; (name = next_name(image->mapping, known->name, &at)) != NULL;)
        if (image->mapping->fields.items[name->field].learner != NULL)
            field = &image->mapping->fields.items[name->field];
    zd_binding sent = {0};
    bind_value(&sent, member, known, envelope->producer);
    *out = type_as_sent(image, field, member, &sent, known->declared);
    return (field != NULL || is_of_source(envelope, member)) &&
           is_worth_a_column(image, &sent, *out);
}

static void bind_metadata(zd_image *image, const zd_envelope *envelope, zd_metadata_field field)
{
    zd_binding sent = {.named = true};
    sent.value = zd_metadata_value(&image->metadata, envelope, field, &sent.encoding);
    zd_slice key = zd_slice_of(zd_metadata_names[field]);
    uint64_t digest = zd_digest_name(key);
    size_t at = digest;
    for (const zd_field_name *name; (name = next_name(image->mapping, digest, &at)) != NULL;) {
        sent.rank = name->rank;
        if (sent.value != NULL && outranks(name, key, &image->bindings.items[name->field]))
            image->bindings.items[name->field] = sent;
    }
}

static void reset_image(zd_image *image, const zd_mapping *mapping)
{
    image->mapping = mapping;
    image->converter.table = mapping->schema->table;
    image->sum = image->names = image->inner_used = 0;
    image->has_placeholder = image->has_json = image->is_outgrown = false;
    image->ignored = NULL;
    while (image->bindings.count < mapping->fields.count)
        ZD_PUSH(image->bindings, (zd_binding){0});
    image->bindings.count = mapping->fields.count;
    ZD_EACH (binding, image->bindings)
        *binding = (zd_binding){0};
}

/* A key field stays missing, since the Kafka key may have it. */
static void bind_missing_to_null(zd_image *image)
{
    for (size_t i = 0; i < image->bindings.count; i++) {
        zd_binding *binding = &image->bindings.items[i];
        if (binding->value == NULL && !image->mapping->fields.items[i].in_key)
            binding->value = &zd_json_null;
    }
}

/* A masked dead letter must have the digest of the original, to be known as its repeat. */
static void sum_clear_fields(zd_image *image, const zd_envelope *envelope, const zd_json *row)
{
    image->sum = 0;
    ZD_JSON_EACH (member, row)
        if (is_of_source(envelope, member))
            image->sum += zd_digest_clear_field(image->converter.table->mask_key,
                                                zd_digest_name(member->key), member);
}

void zd_image_bind(zd_image *image, const zd_mapping *mapping, const zd_envelope *envelope,
                   const zd_json *row, const zd_json *types)
{
    reset_image(image, mapping);
    image->converter.notation = envelope->notation;
    image->converter.producer = envelope->producer;
    image->converter.row = row;
    image->converter.log_time = envelope->change.log_time;
    bool evolves = mapping->schema->table->evolve;
    const zd_member *known = image->members =
        row != NULL ? zd_members_of(&image->member_cache, envelope, row, types) : NULL;
    if (row != NULL)
        ZD_JSON_EACH (member, row) {
            if (evolves)
                bind_evolving(image, member, known, envelope);
            else
                bind_member(image, member, known, envelope->producer);
            image->names += known->name;
            if (is_of_source(envelope, member))
                image->sum += zd_digest_field(known->name, member);
            known++;
        }
    if (image->is_retry && row != NULL)
        sum_clear_fields(image, envelope, row);
    for (int field = 0; mapping->reads_any_metadata && field < ZD_METADATA_FIELDS; field++)
        if (mapping->reads_metadata[field])
            bind_metadata(image, envelope, field);
    if (envelope->documents)
        bind_missing_to_null(image);
}

void zd_image_fill(zd_image *image, const zd_image *other, bool only_key)
{
    for (size_t i = 0; i < image->bindings.count; i++) {
        zd_binding *own = &image->bindings.items[i];
        const zd_binding *offered = &other->bindings.items[i];
        bool better = own->value == NULL || (offered->value != NULL && offered->rank < own->rank);
        if (better && (!only_key || image->mapping->fields.items[i].in_key))
            *own = *offered;
    }
}

void zd_image_fill_placeholders(zd_image *image, const zd_image *former)
{
    for (size_t i = 0; i < image->bindings.count; i++) {
        zd_binding *own = &image->bindings.items[i];
        const zd_binding *offered = &former->bindings.items[i];
        /* A row that has only its key has nulls and empty values in place of the rest. */
        bool is_real = offered->value != NULL &&
                       (offered->value->span > 1 || zd_json_text(offered->value).len > 0);
        if (own->named && own->value == NULL && is_real)
            *own = *offered;
    }
}

bool zd_image_lacks_key(const zd_image *image)
{
    ZD_EACH (column, image->mapping->schema->table->key)
        if (image->bindings.items[image->mapping->field_of[*column]].value == NULL)
            return true;
    return false;
}

static bool parse_inner(zd_image *image, zd_binding *binding, zd_fault *fault)
{
    if (image->inner_used == image->inner.count)
        ZD_PUSH(image->inner, (zd_inner_json){.parser = zd_json_parser_new(image->nodes_max)});
    zd_inner_json *inner = &image->inner.items[image->inner_used++];

    /* The brackets let the text be any value: the parser takes no bare scalar. */
    inner->text.len = 0;
    zd_put_byte(&inner->text, '[');
    zd_put(&inner->text, binding->value->text);
    zd_put_byte(&inner->text, ']');
    memset(zd_buf_reserve(&inner->text, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);

    const zd_json *list = zd_json_parse(inner->parser, zd_buf_slice(&inner->text), &fault->error);
    if (list == NULL && zd_json_passed_limit(inner->parser)) {
        fault->cause = ZD_CAUSE_LIMIT;
        return zd_fail_within(&fault->error, "in the field \"%.*s\"", ZD_SHOW(binding->value->key));
    }
    binding->document = zd_json_count(list) == 1 ? zd_json_element(list, 0) : &zd_json_null;
    return true;
}

/* NULL on failure. It is inlined for the same reason as put_cell. */
static inline __attribute__((always_inline)) const zd_json *
follow_path(zd_image *image, const zd_column *column, zd_binding *binding, zd_fault *fault)
{
    const zd_json *node = binding->value;
    if (node->type == ZD_JSON_STRING) {
        if (binding->document == NULL && !parse_inner(image, binding, fault))
            return NULL;
        node = binding->document;
    }
    ZD_EACH (step, column->steps)
        node = step->member.data ? zd_json_member(node, step->member)
                                 : zd_json_element(node, step->index);
    return node != NULL ? node : &zd_json_null;
}

static bool convert(zd_image *image, const zd_column *column, const zd_json *value,
                    const zd_encoding *encoding, zd_buf *out, zd_fault *fault)
{
    if (zd_convert_plainly(&image->converter, column->type.kind, value, encoding, out))
        return true;
    fault->cause = column->in_key ? ZD_CAUSE_KEY : ZD_CAUSE_VALUE;
    return zd_convert(&image->converter, column, value, encoding, out, &fault->error);
}

/* A key has one encoding, so its columns take every value in their own type. */
static bool convert_as_sent(zd_image *image, const zd_column *column, const zd_binding *binding,
                            zd_buf *out, zd_fault *fault)
{
    zd_type type = zd_column_type_for(binding->type);
    if (column->in_key || !binding->type.is_known || zd_widens_in_place(type, column->type))
        return convert(image, column, binding->value, &binding->encoding, out, fault);
    zd_column as_sent = *column;
    as_sent.type = type;
    zd_body_put_type(out, type);
    return convert(image, &as_sent, binding->value, &binding->encoding, out, fault);
}

/* A source that changes a column's precision may change its unit too, so the column has all its
 * values in microseconds. */
static bool convert_time_of_day(zd_image *image, const zd_column *column, zd_binding binding,
                                zd_buf *out, zd_fault *fault)
{
    int64_t count;
    if (!zd_parse_long(binding.value->text, &count))
        return convert_as_sent(image, column, &binding, out, fault);
    ZD_SCOPED(zd_buf_free) zd_buf micros = {0};
    zd_decimal_print(&micros, binding.encoding.time_of_day == ZD_MILLIS_OF_DAY
                                  ? (zd_decimal){(zd_int128)count * 1000, 0}
                                  : (zd_decimal){count, 3});
    zd_json value = *binding.value;
    value.text = zd_buf_slice(&micros);
    binding.value = &value;
    return convert_as_sent(image, column, &binding, out, fault);
}

/* It runs for each cell and has several callers, so the compiler would not inline it by itself. */
static inline __attribute__((always_inline)) bool put_cell(zd_image *image, size_t slot,
                                                           zd_buf *out, zd_fault *fault)
{
    const zd_mapping *mapping = image->mapping;
    const zd_table *table = image->converter.table;
    int field = mapping->field_of[slot];
    zd_binding *binding = field == ZD_NO_FIELD ? NULL : &image->bindings.items[field];
    bool is_column = slot < table->columns.count;
    if (binding == NULL || binding->value == NULL) {
        bool is_placeholder = table->evolve && image->extent == ZD_LACKS_DROPPED && is_column &&
                              binding != NULL && binding->named;
        zd_put_byte(out, is_placeholder ? ZD_CELL_UNCHANGED : ZD_CELL_ABSENT);
        return true;
    }

    const zd_column *column = is_column ? &table->columns.items[slot] : &mapping->soft_delete;
    if (column->learns_type && binding->encoding.time_of_day != ZD_NEEDS_NO_SCALING)
        return convert_time_of_day(image, column, *binding, out, fault);
    if (column->learns_type)
        return convert_as_sent(image, column, binding, out, fault);
    if (column->path == NULL)
        return convert(image, column, binding->value, &binding->encoding, out, fault);
    const zd_json *value = follow_path(image, column, binding, fault);
    return value != NULL && convert(image, column, value, &as_written, out, fault);
}

/* As follow_path, but it ends at a stand-in. */
static const zd_json *follow_masked_path(zd_image *image, const zd_column *column,
                                         zd_binding *binding, zd_fault *fault)
{
    if (column->path == NULL || zd_is_stand_in(binding->value))
        return binding->value;
    zd_column part = *column;
    for (part.steps.count = 0;; part.steps.count++) {
        const zd_json *node = follow_path(image, &part, binding, fault);
        if (node == NULL || zd_is_stand_in(node) || part.steps.count == column->steps.count)
            return node;
    }
}

/* Takes the place of put_cell where a column may have a mask, or a value may be a stand-in. */
static bool put_masked_cell(zd_image *image, size_t slot, zd_buf *out, zd_fault *fault)
{
    const zd_table *table = image->converter.table;
    if (slot == table->columns.count)
        return put_cell(image, slot, out, fault);
    const zd_column *column = &table->columns.items[slot];
    zd_binding *binding = &image->bindings.items[image->mapping->field_of[slot]];
    if (binding->value == NULL || (column->mask == ZD_UNMASKED && !image->is_retry))
        return put_cell(image, slot, out, fault);
    const zd_json *value = follow_masked_path(image, column, binding, fault);
    if (value == NULL)
        return false;
    fault->cause = column->in_key ? ZD_CAUSE_KEY : ZD_CAUSE_VALUE;
    if (image->is_retry ? zd_holds_stand_in(value) : zd_is_stand_in(value))
        return zd_stand_in_put_cell(&image->converter, column, value, out, &fault->error);
    if (column->mask == ZD_UNMASKED)
        return put_cell(image, slot, out, fault);
    return zd_convert_as_masked(&image->converter, column, value,
                                column->path ? &as_written : &binding->encoding, binding->type, out,
                                &fault->error);
}

static __attribute__((noinline)) bool put_masked_cells(zd_image *image, size_t first, size_t end,
                                                       zd_buf *out, zd_fault *fault)
{
    for (size_t slot = first; slot < end; slot++)
        if (!put_masked_cell(image, slot, out, fault))
            return false;
    return true;
}

/* A number in a time column is read as text is, which takes no unit for granted. */
static bool put_final_value(zd_image *image, size_t slot, zd_buf *out, zd_fault *fault)
{
    const zd_column *column = &image->finals->columns[slot];
    const zd_json *value = image->finals->values[slot];
    zd_json as_text = {value->key, value->text, 1, .type = ZD_JSON_STRING};
    if (value->type == ZD_JSON_NUMBER && zd_kind_is_time(column->type.kind))
        value = &as_text;
    fault->cause = column->in_key ? ZD_CAUSE_KEY : ZD_CAUSE_VALUE;
    if (column->mask != ZD_UNMASKED ? zd_is_stand_in(value)
                                    : image->is_retry && zd_holds_stand_in(value))
        return zd_stand_in_put_cell(&image->converter, column, value, out, &fault->error);
    if (column->mask == ZD_UNMASKED)
        return convert(image, column, value, &as_written, out, fault);
    if (!zd_is_masked_already(column, image->finals->row, value))
        return zd_convert_as_masked(&image->converter, column, value, &as_written,
                                    zd_json_value_type(value), out, &fault->error);
    zd_cell_put_bytes(out, value->text);
    return true;
}

static __attribute__((noinline)) bool put_imported_cells(zd_image *image, size_t first, size_t end,
                                                         zd_buf *out, zd_fault *fault)
{
    for (size_t slot = first; slot < end; slot++)
        if (!(image->finals->values[slot] != NULL
                  ? put_final_value(image, slot, out, fault)
                  : put_masked_cells(image, slot, slot + 1, out, fault)))
            return false;
    return true;
}

bool zd_image_put_cells(zd_image *image, size_t first, size_t end, zd_buf *out, zd_fault *fault)
{
    if (image->finals != NULL)
        return put_imported_cells(image, first, end, out, fault);
    if (image->converter.table->masks != 0 || image->is_retry)
        return put_masked_cells(image, first, end, out, fault);
    for (size_t slot = first; slot < end; slot++)
        if (!put_cell(image, slot, out, fault))
            return false;
    return true;
}

void zd_image_put_json_slots(const zd_image *image, zd_buf *out)
{
    const zd_table *table = image->converter.table;
    for (size_t slot = 0; image->has_json && slot < table->columns.count; slot++) {
        const zd_column *column = &table->columns.items[slot];
        const zd_binding *binding = &image->bindings.items[image->mapping->field_of[slot]];
        if (column->type.kind == ZD_STRING && column->path == NULL && !column->set &&
            binding->value != NULL &&
            (binding->encoding.is_json || zd_json_is_nested(binding->value)))
            zd_put_long(out, (int64_t)slot);
    }
}
