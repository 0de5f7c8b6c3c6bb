#include "stand_in.h"

#include "digest.h"

#include "zipperd/schema/mask.h"
#include "zipperd/schema/source_type.h"

#include <inttypes.h>
#include <stdio.h>

/* A date order and a decimal mark each have two values, or are unknown. */
enum { notation_choices = 3 };

typedef struct {
    char text[16];
} label;

bool zd_convert_as_masked(zd_converter *converter, const zd_column *column, const zd_json *value,
                          const zd_encoding *encoding, zd_source_type sent, zd_buf *cell,
                          zd_error *err)
{
    zd_column typed = *column;
    if (!column->has_clear_type)
        typed.clear_type = zd_column_type_for(sent);
    return zd_convert(converter, &typed, value, encoding, cell, err);
}

static bool depends_on_notation(const zd_converter *converter, const zd_column *column)
{
    zd_kind kind = column->clear_type.kind;
    return converter->notation != NULL && kind != ZD_STRING && kind != ZD_BYTES &&
           kind != ZD_BOOLEAN;
}

static label label_of(const zd_converter *converter, const zd_column *column, zd_invalid invalid)
{
    int choice = !depends_on_notation(converter, column) ? 0
                 : zd_kind_is_time(column->clear_type.kind)
                     ? (int)converter->notation->date_order
                     : (int)converter->notation->decimal_mark;
    ZD_SCOPED(zd_text_free)
    char *reading = zd_format("%s %d %d %s",
                              column->has_clear_type ? zd_type_name(column->clear_type).text : "",
                              choice, invalid, column->path ? column->path : "");
    uint64_t check =
        column->mask == ZD_MASK_HASH ? zd_mask_key_check(converter->table->mask_key) : 0;
    label made;
    (void)snprintf(made.text, sizeof made.text, ";%s-%08" PRIx32, zd_mask_names[column->mask],
                   (uint32_t)zd_hash(zd_slice_of(reading), check));
    return made;
}

/* Sets *rest to what follows the first `mark` in the text. */
static bool find(zd_slice text, const char *mark, zd_scan *rest)
{
    const char *found = text.len > 0 ? memmem(text.data, text.len, mark, strlen(mark)) : NULL;
    if (found != NULL)
        *rest = zd_scan_of(zd_slice_from(text, (size_t)(found - text.data) + strlen(mark)));
    return found != NULL;
}

bool zd_holds_stand_in(const zd_json *value)
{
    for (const zd_json *node = value; node < value + value->span; node++)
        if (find(node->text, ZD_STAND_IN, &(zd_scan){0}))
            return true;
    return false;
}

void zd_stand_in_start(zd_buf *out)
{
    zd_buf_set(out, (zd_slice){ZD_STAND_IN, strlen(ZD_STAND_IN) - 1});
}

typedef struct {
    zd_buf *out;
    zd_converter *converter;
    const zd_json *value;
    const zd_encoding *encoding;
    zd_source_type sent;
} writing;

/* Returns false if the column can't take the value. */
static bool add_reading(const writing *work, zd_column column, zd_invalid invalid)
{
    column.invalid = invalid;
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0};
    if (!zd_convert_as_masked(work->converter, &column, work->value, work->encoding, work->sent,
                              &cell, &(zd_error){0}))
        return false;
    label name = label_of(work->converter, &column, invalid);
    if (find(zd_buf_slice(work->out), name.text, &(zd_scan){0}))
        return true;
    zd_put(work->out, zd_slice_of(name.text));
    if (!zd_cell_has_value(zd_buf_slice(&cell)))
        return true;
    zd_put_byte(work->out, '=');
    (column.mask == ZD_MASK_HASH ? zd_put : zd_put_hex)(work->out,
                                                        zd_cell_bytes(zd_buf_slice(&cell)));
    return true;
}

static void add_readings(const writing *work, zd_column column)
{
    if (add_reading(work, column, ZD_INVALID_REJECT))
        return;
    add_reading(work, column, ZD_INVALID_NULL);
    add_reading(work, column, ZD_INVALID_NEAREST);
    column.has_clear_type = true;
    if (column.clear_type.kind == ZD_INT) {
        column.clear_type.kind = ZD_LONG;
        add_reading(work, column, ZD_INVALID_REJECT);
    }
    column.clear_type = (zd_type){.kind = ZD_STRING};
    add_reading(work, column, ZD_INVALID_REJECT);
}

void zd_stand_in_add(zd_buf *out, zd_converter *converter, const zd_column *column,
                     const zd_json *value, const zd_encoding *encoding, zd_source_type sent)
{
    /* What is left of a value that is partly masked would give another hash than the whole. */
    if (column->mask == ZD_MASK_NULL || zd_holds_stand_in(value))
        return;
    writing work = {out, converter, value, encoding, sent};
    if (!depends_on_notation(converter, column)) {
        add_readings(&work, *column);
        return;
    }
    /* A retry may bring --date-order or --decimal-comma. */
    const zd_notation *given = converter->notation;
    zd_notation notation = *given;
    converter->notation = &notation;
    for (int choice = 0; choice < notation_choices; choice++) {
        notation.date_order = choice;
        notation.decimal_mark = choice;
        add_readings(&work, *column);
    }
    converter->notation = given;
}

void zd_stand_in_finish(zd_buf *out, const zd_mask_key *key, uint64_t field_digest)
{
    zd_put_byte(out, ';');
    if (key != NULL)
        zd_buf_printf(out, "digest=%016" PRIx64, zd_encrypt_digest(key, field_digest));
}

static bool take_cell(zd_scan rest, zd_mask mask, zd_buf *cell)
{
    if (!zd_take_text(&rest, "=")) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    zd_slice text = zd_scan_rest(&rest);
    const char *end = memchr(text.data, ';', text.len);
    text.len = end != NULL ? (size_t)(end - text.data) : text.len;
    ZD_SCOPED(zd_buf_free) zd_buf decoded = {0};
    if (mask == ZD_MASK_LAST4) {
        if (text.len > 0 && !zd_put_from_hex(&decoded, text))
            return false;
        text = zd_buf_slice(&decoded);
    }
    if (!zd_json_is_utf8(text) || !zd_is_masked_text(mask, text))
        return false;
    zd_cell_put_bytes(cell, text);
    return true;
}

bool zd_stand_in_put_cell(const zd_converter *converter, const zd_column *column,
                          const zd_json *stand_in, zd_buf *cell, zd_error *err)
{
    if (column->mask == ZD_MASK_NULL) {
        zd_put_byte(cell, ZD_CELL_NULL);
        return true;
    }
    zd_scan rest;
    if (column->mask != ZD_UNMASKED && zd_is_stand_in(stand_in) &&
        (find(stand_in->text, label_of(converter, column, ZD_INVALID_REJECT).text, &rest) ||
         find(stand_in->text, label_of(converter, column, column->invalid).text, &rest)) &&
        take_cell(rest, column->mask, cell))
        return true;
    return zd_fail(err,
                   "the value for the column \"%s\" was masked in this dead letter, and did not "
                   "fit the column or was masked under other settings; once the config is right, "
                   "read the message again with `zipperd backfill` or `zipperd load`",
                   column->name);
}

uint64_t zd_digest_clear_field(const zd_mask_key *key, uint64_t name, const zd_json *value)
{
    for (const zd_json *node = value; key != NULL && node < value + value->span; node++) {
        zd_scan rest;
        if (!find(node->text, ZD_STAND_IN, &rest) || !find(node->text, ";digest=", &rest))
            continue;
        ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
        if (!zd_put_from_hex(&bytes, zd_take(&rest, 2 * sizeof(uint64_t))) || rest.broken)
            continue;
        zd_scan digest = zd_scan_of(zd_buf_slice(&bytes));
        return zd_decrypt_digest(key, zd_take_u64(&digest));
    }
    return zd_digest_field(name, value);
}
