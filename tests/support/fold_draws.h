/* Random tables and changes for the fold. */
#pragma once

#include "dice.h"
#include "fold_bench.h"

enum { day = 86400 };

static inline void draw_table_with(dice *luck, bench *out, const char *more_settings)
{
    static const char *const deletes[] = {"close", "ignore", "mark"};
    static const char *const merges[] = {"last", "last", "first", "coalesce", "max"};
    const char *way = PICK(luck, deletes), *grain = one_in(luck, 3) ? "day" : "change";
    ZD_SCOPED(zd_text_free)
    char *settings = zd_format("deletes = \"%s\"; grain = \"%s\"; backdate_first = %s; %s", way,
                               grain, one_in(luck, 3) ? "true" : "false", more_settings);
    ZD_SCOPED(zd_text_free) char *merge = zd_format("merge = \"%s\";", PICK(luck, merges));
    bench_open(out, settings, merge);
}

static inline void draw_table(dice *luck, bench *out)
{
    draw_table_with(luck, out, "");
}

static inline zd_change draw_change(dice *luck, bench *table, zd_op op, int64_t second)
{
    static const char *const values[] = {"a", "b", "c", "done", "null", NULL};
    static const char *const flags[] = {"0", "0", "0", "1", NULL};
    static const int clock_errors[] = {0, 0, 0, -3, -5000, 40, 2 * day};
    fields row = {0};
    row.v = PICK(luck, values);
    row.gone = PICK(luck, flags);
    row.at = one_in(luck, 5) ? 0 : second + PICK(luck, clock_errors);
    row.born = one_in(luck, 3) ? 0 : second - roll(luck, 3 * day);
    return bench_change(table, op, second, row);
}

static inline zd_op draw_op(dice *luck, const zd_changes *log)
{
    if (log->count == 0)
        return one_in(luck, 3) ? ZD_SNAPSHOT_ROW : ZD_INSERT;
    if (log->items[log->count - 1].op == ZD_DELETE)
        return ZD_INSERT;
    return one_in(luck, 5) ? ZD_DELETE : ZD_UPDATE;
}

static inline int draw_pause(dice *luck)
{
    static const int pauses[] = {0, 0, 0, 1, 1, 30, 900, day / 2, 2 * day};
    return PICK(luck, pauses);
}
