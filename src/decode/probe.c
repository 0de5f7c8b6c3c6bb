/* Runs the decoder on a table whose key is the wanted columns, and which has no other that could
 * make it reject a row. */
#include "zipperd/decode/probe.h"

static void take_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    (void)schema;
    const zd_probe_sink *sink = context;
    /* An imported row is alone in its message, and its index has another meaning. */
    int row = change->op == ZD_STORED_VERSION ? 0 : (int)change->origin.index;
    if (key.len > 0)
        sink->values(sink->context, row, key, change->log_time);
}

static void take_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    (void)schema, (void)cause, (void)reason;
    const zd_probe_sink *sink = context;
    sink->unreadable(sink->context, row);
}

static void take_skip(void *context, zd_skip kind)
{
    (void)context, (void)kind;
}

static int add_column(zd_table *narrow, zd_column column, bool in_key)
{
    column.in_key = in_key;
    column.learns_type = false;
    column.invalid = in_key ? ZD_INVALID_REJECT : ZD_INVALID_NULL;
    narrow->columns.items[narrow->columns.count] = column;
    return (int)narrow->columns.count++;
}

static zd_table narrow_table(zd_arena *arena, const zd_table *table, const int *columns,
                             size_t count)
{
    zd_table narrow = *table;
    narrow.evolve = narrow.learns_key = false;
    narrow.open_end_null = true;
    narrow.deleted_field = NULL;
    narrow.created = narrow.closed_column = ZD_NO_COLUMN;
    narrow.columns.items = zd_arena_alloc(arena, count + 1, sizeof(zd_column));
    narrow.key.items = zd_arena_alloc(arena, count, sizeof(int));
    narrow.columns.count = 0;
    for (narrow.key.count = 0; narrow.key.count < count; narrow.key.count++)
        narrow.key.items[narrow.key.count] =
            add_column(&narrow, table->columns.items[columns[narrow.key.count]], true);
    /* A plain row has its log time there. */
    if (table->time != ZD_NO_COLUMN)
        narrow.time = add_column(&narrow, table->columns.items[table->time], false);
    return narrow;
}

bool zd_probe_message(zd_decoder *decoder, zd_message message, const zd_table *table,
                      const int *columns, size_t count, const zd_probe_sink *sink, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_table narrow = narrow_table(&arena, table, columns, count);
    zd_schema schema = {&narrow, .layouts = {&(zd_layout){0}, 1}};
    message.value = zd_padded_copy(&arena, message.value);
    message.key = zd_padded_copy(&arena, message.key);
    message.only_row = ZD_ANY_ROW;
    message.is_retry = true;
    zd_mapping *mapping = zd_mapping_new(&schema, NULL);
    bool ok = zd_decode(
        decoder, &message, &mapping, 1,
        &(zd_decode_sink){(void *)sink, take_change, take_rejection, take_skip, NULL}, err);
    zd_mapping_free(mapping);
    return ok;
}
