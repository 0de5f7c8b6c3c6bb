/* Looks up and updates the tables of a draft config. */
#include "draft.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

void zd_draft_free(zd_draft *draft)
{
    ZD_EACH (table, draft->tables) {
        free(table->columns.items);
        free(table->key.items);
    }
    free(draft->tables.items);
    zd_arena_free(&draft->arena);
}

zd_draft_column *zd_draft_find(const zd_draft_table *table, zd_slice field)
{
    zd_draft_column *alike = NULL;
    ZD_EACH (column, table->columns) {
        if (zd_slice_is(field, column->field))
            return column;
        if (zd_equal_ignoring_case(field, zd_slice_of(column->field)))
            alike = column;
    }
    return alike;
}

void zd_draft_withdraw_key(zd_draft *draft, zd_draft_table *table, const char *format, ...)
{
    ZD_SCOPED(zd_buf_free) zd_buf reason = {0};
    va_list args;
    va_start(args, format);
    zd_buf_vprintf(&reason, format, args);
    va_end(args);
    table->key.count = 0;
    table->key_basis = ZD_KEY_NONE;
    table->key_reason = zd_arena_text(&draft->arena, zd_buf_text(&reason));
}
