/* Chooses the table and column names of a config. A valid source name is kept, and an invalid one
 * is changed as little as possible. */
#include "draft.h"

#include "zipperd/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

/* Leaves room for a prefix and a number within a table name's 128 bytes. */
static const size_t stem_bytes_max = 100;

typedef struct {
    const char *wanted;
    const char **name;
} name_request;

typedef ZD_LIST(name_request) name_requests;

static bool is_taken(const name_requests *all, const char *name)
{
    ZD_EACH (other, *all)
        if (*other->name != NULL && strcasecmp(*other->name, name) == 0)
            return true;
    return false;
}

static bool suits_column(const char *name)
{
    return zd_name_is_valid(name) && !zd_name_is_reserved(name, ZD_BY_DAY);
}

static bool suits_table(const char *name)
{
    return zd_name_is_valid(name) && name[0] != '_' && strlen(name) <= 128;
}

/* Appends the name's runs of ASCII letters and digits, joined by underscores. */
static void put_stem(zd_buf *out, const char *wanted)
{
    for (const char *c = wanted; *c && out->len < stem_bytes_max; c++) {
        if (!isalnum((unsigned char)*c))
            continue;
        if (out->len > 0 && !isalnum((unsigned char)c[-1]))
            zd_put_byte(out, '_');
        zd_put_byte(out, *c);
    }
}

static void assign_names(name_requests *all, const char *noun, bool (*suits)(const char *),
                         zd_arena *arena)
{
    ZD_EACH (one, *all)
        if (suits(one->wanted) && !is_taken(all, one->wanted))
            *one->name = one->wanted;

    ZD_EACH (one, *all) {
        if (*one->name != NULL)
            continue;
        ZD_SCOPED(zd_buf_free) zd_buf stem = {0};
        ZD_SCOPED(zd_buf_free) zd_buf name = {0};
        put_stem(&stem, one->wanted);
        if (stem.len == 0)
            zd_buf_printf(&name, "%s_%td", noun, one - all->items + 1);
        else
            zd_buf_printf(&name, "%s%s", suits(zd_buf_text(&stem)) ? "" : "source_", stem.data);
        for (size_t len = name.len, number = 2; is_taken(all, name.data); number++) {
            name.len = len;
            zd_buf_printf(&name, "_%zu", number);
        }
        *one->name = zd_arena_text(arena, name.data);
    }
    free(all->items);
}

void zd_draft_name(zd_draft *draft)
{
    name_requests tables = {0};
    ZD_EACH (table, draft->tables) {
        ZD_PUSH(tables, (name_request){table->source, &table->name});
        name_requests columns = {0};
        ZD_EACH (column, table->columns)
            ZD_PUSH(columns, (name_request){column->field, &column->name});
        assign_names(&columns, "column", suits_column, &draft->arena);
    }
    assign_names(&tables, "table", suits_table, &draft->arena);
}
