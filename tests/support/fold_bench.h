/* One table to fold changes for, with the chain that results as text. */
#pragma once

#include "checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/chain/fold.h"
#include "zipperd/schema/cell.h"

#include <inttypes.h>
#include <stdlib.h>

/* The columns are id, v, `at` and `born`, and the deleted_when field follows them. */
enum { bench_columns = 4, bench_slots = 5 };

typedef struct {
    zd_config *config;
    zd_slot slots[bench_slots];
    zd_layout layouts[2]; /* a test may fill in the second */
    zd_schema schema;
    zd_arena bodies;
    zd_changes truncates;

    /* What the last fold gave. */
    ZD_LIST(zd_version) versions; /* without their rows */
    zd_buf chain_text, events_text;
    zd_chain chain;
} bench;

/* A source row. NULL and 0 are fields that the message lacks, and "null" is a null. */
typedef struct {
    const char *v, *gone;
    int64_t at, born; /* in seconds */
} fields;

static inline void bench_open(bench *out, const char *settings, const char *v_settings)
{
    ZD_SCOPED(zd_text_free)
    char *text = zd_format(
        "tables = ({ name = \"t\"; key = [\"id\"]; time = \"at\"; created = \"born\"; %s"
        "  deleted_when = { field = \"gone\"; in = [1]; };"
        "  closed_when = { column = \"v\"; in = [\"done\"]; };"
        "  columns = ({ name = \"id\"; type = \"long\"; }, { name = \"v\"; type = \"string\"; %s },"
        "    { name = \"at\"; type = \"timestamp\"; track = false; },"
        "    { name = \"born\"; type = \"timestamp\"; track = false; }); });",
        settings, v_settings);
    zd_error err;
    *out = (bench){
        .config = zd_config_parse("bench.conf", zd_slice_of(text), &err),
        .slots = {{ZD_LONG, .column = 0},
                  {ZD_STRING, .column = 1},
                  {ZD_TIMESTAMP, .column = 2},
                  {ZD_TIMESTAMP, .column = 3},
                  {ZD_STRING, .column = 4}},
        .layouts = {{out->slots, .count = bench_slots}},
        .schema.layouts = {out->layouts, ZD_COUNT(out->layouts)},
    };
    if (out->config == NULL)
        fail_msg("%s", err.text);
    else
        out->schema.table = out->config->tables.items;
}

static inline void bench_close(bench *on)
{
    zd_config_free(on->config);
    zd_arena_free(&on->bodies);
    free(on->truncates.items);
    free(on->versions.items);
    zd_buf_free(&on->chain_text);
    zd_buf_free(&on->events_text);
}

static inline void bench_put_text(zd_buf *body, const char *text)
{
    if (text == NULL || strcmp(text, "null") == 0)
        zd_put_byte(body, text ? ZD_CELL_NULL : ZD_CELL_ABSENT);
    else
        zd_cell_put_bytes(body, zd_slice_of(text));
}

static inline void bench_put_time(zd_buf *body, int64_t second)
{
    if (second == 0)
        zd_put_byte(body, ZD_CELL_ABSENT);
    else
        zd_cell_put_long(body, second * ZD_SECOND);
}

/* A Debezium change of key 1, whose position, capture time and place all follow `second`. */
static inline zd_change bench_change(bench *on, zd_op op, int64_t second, fields row)
{
    ZD_SCOPED(zd_buf_free) zd_buf body = {0};
    zd_put_sized(&body, zd_slice_of(""));
    zd_cell_put_long(&body, 1);
    bench_put_text(&body, row.v);
    bench_put_time(&body, row.at);
    bench_put_time(&body, row.born);
    bench_put_text(&body, row.gone);
    return (zd_change){
        .op = op,
        .family = ZD_CAPTURED,
        .log_time = second * ZD_SECOND,
        .captured = second * ZD_SECOND,
        .has_capture = true,
        .has_position = true,
        .position.offset = (uint64_t)second,
        .origin = {.source = 1, .place = (uint64_t)second},
        .row = zd_hash(zd_buf_slice(&body), 0),
        .source_table = 1,
        .body = {zd_arena_copy(&on->bodies, body.data, body.len), body.len},
    };
}

static inline zd_slice bench_v_of(zd_slice row)
{
    zd_scan scan = zd_scan_of(row);
    zd_cell_take(&scan, ZD_LONG);
    zd_slice cell = zd_cell_take(&scan, ZD_STRING);
    return zd_cell_has_value(cell) ? zd_cell_bytes(cell) : zd_slice_of("null");
}

/* Writes "a[10,20) " for a version, "a[20,) " for an open one and "-a[20,) " for a marked gap. */
static inline bool bench_note_version(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    bench *on = context;
    ZD_PUSH(on->versions, *version)->row = (zd_slice){0};
    zd_slice v = bench_v_of(version->row);
    zd_buf_printf(&on->chain_text, "%s%s%.*s[%" PRId64 ",", on->chain_text.len ? " " : "",
                  version->deleted ? "-" : "", ZD_SHOW(v), version->start / ZD_SECOND);
    if (!version->open)
        zd_buf_printf(&on->chain_text, "%" PRId64, version->end / ZD_SECOND);
    zd_put_byte(&on->chain_text, ')');
    return true;
}

/* Writes "insert:a@10". */
static inline bool bench_note_event(void *context, const zd_event *event, zd_error *err)
{
    (void)err;
    bench *on = context;
    zd_slice v = bench_v_of(event->row);
    zd_buf_printf(&on->events_text, "%s%s:%.*s@%" PRId64, on->events_text.len ? " " : "",
                  zd_op_names[event->op], ZD_SHOW(v), event->log_time / ZD_SECOND);
    return true;
}

static inline bool bench_try_fold(bench *on, const zd_history *history, zd_error *err)
{
    on->versions.count = on->chain_text.len = on->events_text.len = 0;
    zd_fold *fold = zd_fold_new(&on->schema, &on->truncates);
    zd_fold_sink sink = {on, bench_note_version, bench_note_event};
    bool folded = zd_fold_key(fold, history, &sink, &on->chain, err);
    zd_fold_free(fold);
    on->chain.latest = (zd_slice){0};
    return folded;
}

/* Returns the chain as text, which holds until the next fold. */
static inline const char *bench_fold(bench *on, zd_change *changes, size_t count)
{
    zd_error err;
    if (!bench_try_fold(on, &(zd_history){.changes = {changes, count, count}}, &err))
        fail_msg("%s", err.text);
    return zd_buf_text(&on->chain_text);
}
