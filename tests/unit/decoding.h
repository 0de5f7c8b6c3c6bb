/* One table with its decoder, and a sink that writes down what it is given.
 *
 * To spare backslashes, all text here has ' for a double quote and ` for a single one. */
#pragma once

#include "../support/checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/decode/decode.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

#define ID_AND_V "{name='id'; type='long';}, {name='v'; type='string';}"
#define KEYED(columns) "key=['id']; columns=(" columns ");"

/* A MySQL event of 2024-10-04 00:00:01 in Shanghai. */
#define SOURCE \
    "'db':'shop','table':'t','file':'bin.000007','pos':1100,'row':2,'ts_ms':1727971201000"
#define EVENT(op, before, after)                                             \
    "{'op':'" op "','before':" before ",'after':" after ",'source':{" SOURCE \
    "},'ts_ms':1727971201050}"
#define CANAL(type, rest) \
    "{'database':'shop','table':'t','isDdl':false,'es':1727971201000,'type':'" type "'," rest "}"
#define MAXWELL(type, rest) \
    "{'database':'shop','table':'t','ts':1727971201,'type':'" type "'," rest "}"
#define LOG_TIME (1727971201 * ZD_SECOND)

typedef struct {
    zd_config *config;
    zd_schema schema;
    zd_mapping *mapping;
    zd_decoder *decoder;

    zd_buf said;    /* by the sink, of the last message, as "insert 1|a; skip ddl" */
    zd_change last; /* without its body */
    zd_buf key, position, soft_delete; /* of that change */
} rig;

/* Leaves padding after the text. */
static inline zd_slice requote(zd_buf *out, const char *text)
{
    out->len = 0;
    for (; *text; text++)
        zd_put_byte(out, *text == '\'' ? '"' : *text == '`' ? '\'' : *text);
    memset(zd_buf_reserve(out, ZD_MESSAGE_PADDING), 0, ZD_MESSAGE_PADDING);
    return zd_buf_slice(out);
}

static inline rig *rig_with_fields(const char *settings, const zd_names *known_fields)
{
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("state_dir='s'; output_dir='o'; timezone='Asia/Shanghai'; "
                           "memory_mb=128; tables=({name='t'; %s});",
                           settings);
    ZD_SCOPED(zd_buf_free) zd_buf config = {0};
    zd_error err = {0};
    rig *made = zd_alloc(1, sizeof *made);
    made->config = zd_config_parse("test.conf", requote(&config, text), &err);
    assert_string_equal(err.text, "");
    made->schema = (zd_schema){.table = made->config->tables.items, .layouts.count = 3};
    made->mapping = zd_mapping_new(&made->schema, known_fields);
    made->decoder = zd_decoder_new(made->config);
    return made;
}

static inline rig *rig_new(const char *settings)
{
    return rig_with_fields(settings, &(zd_names){0});
}

static inline void rig_free(rig **scoped)
{
    rig *made = *scoped;
    zd_decoder_free(made->decoder);
    zd_mapping_free(made->mapping);
    zd_config_free(made->config);
    zd_buf_free(&made->said);
    zd_buf_free(&made->key);
    zd_buf_free(&made->position);
    zd_buf_free(&made->soft_delete);
    free(made);
}

#define RIG ZD_SCOPED(rig_free) rig *

static inline zd_buf *next_remark(rig *on)
{
    if (on->said.len > 0)
        zd_put(&on->said, zd_slice_of("; "));
    return &on->said;
}

static inline void print_cell(zd_buf *out, zd_scan *body, zd_type type, const zd_zone *zone)
{
    zd_slice cell = zd_cell_take(body, type.kind);
    if (zd_cell_has_value(cell))
        zd_cell_print(out, cell, type, zone);
    else
        zd_put(out, zd_slice_of(zd_cell_is_absent(cell) ? "ABSENT" : "NULL"));
}

static inline void note_change(void *context, const zd_schema *schema, zd_slice key,
                               const zd_change *change)
{
    rig *on = context;
    on->last = *change;
    on->key.len = on->position.len = on->soft_delete.len = 0;
    zd_put(&on->key, key);
    zd_buf_printf(next_remark(on), "%s%s", change->rekeyed ? "rekeyed " : "",
                  zd_op_names[change->op]);
    if (change->op == ZD_TRUNCATE) {
        assert_int_equal(key.len + change->body.len, 0);
        return;
    }
    const zd_table *table = schema->table;
    zd_scan body = zd_scan_of(change->body);
    zd_put(&on->position, zd_take_sized(&body));
    ZD_EACH (column, table->columns) {
        zd_put_byte(&on->said, column == table->columns.items ? ' ' : '|');
        print_cell(&on->said, &body, column->type, table->zone);
    }
    print_cell(&on->soft_delete, &body, (zd_type){.kind = ZD_STRING}, table->zone);
    while (!zd_scan_done(&body)) /* the columns that hold JSON */
        assert_int_equal(schema->table->columns.items[zd_take_long(&body)].type.kind, ZD_STRING);
    assert_false(body.broken);
}

static inline void note_reject(void *context, const zd_schema *schema, int row, zd_cause cause,
                               const char *reason)
{
    (void)schema;
    zd_buf *said = next_remark(context);
    if (row != ZD_ANY_ROW)
        zd_buf_printf(said, "row %d ", row);
    zd_buf_printf(said, "%s: %s", zd_cause_names[cause], reason);
}

static inline void note_skip(void *context, zd_skip kind)
{
    zd_buf_printf(next_remark(context), "skip %s", zd_skip_names[kind]);
}

/* `message` has all but its value. Returns what the sink was told. */
static inline const char *decode_as(rig *on, zd_message message, const char *value)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    message.value = requote(&text, value);
    message.size = ZD_MAX(message.size, message.value.len);
    on->said.len = 0;
    zd_decode_sink sink = {on, note_change, note_reject, note_skip, NULL};
    zd_error err;
    assert_true(zd_decode(on->decoder, &message, &on->mapping, 1, &sink, &err));
    for (char *c = on->said.data; c < on->said.data + on->said.len; c++)
        if (*c == '"')
            *c = '\'';
    return zd_buf_text(&on->said);
}

static inline const char *decode(rig *on, const char *value)
{
    return decode_as(on, (zd_message){.only_row = ZD_ANY_ROW}, value);
}

#define assert_mentions(text, part)                       \
    do {                                                  \
        const char *whole = (text);                       \
        if (strstr(whole, part) == NULL)                  \
            fail_msg("\"%s\" lacks \"%s\"", whole, part); \
    } while (0)
