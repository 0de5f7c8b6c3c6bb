/* What users are told about damage in the state. A command's error and the log name the key. The
 * list of problems does not, since it holds no row data. */
#include "internal.h"

static const char remedy[] =
    "Restore a backup from before the damage, read the same Kafka messages again with `zipperd "
    "backfill`, or rebuild the table";

/* An error's text is limited, and the remedy must still fit. */
enum { described_bytes_max = 400 };

static void describe(zd_buf *out, const zd_damage *damage)
{
    if (damage->whole)
        zd_buf_printf(out, "table \"%s\" is not updated", damage->table->name);
    else
        zd_buf_printf(out, "%s of table \"%s\" %s not updated",
                      zd_count_of(damage->keys, "key").text, damage->table->name,
                      damage->keys == 1 ? "is" : "are");
    zd_buf_printf(out, " (%s); ", damage->cause.text);
}

static bool check_undamaged(const zd_damages *tables, const zd_table *only, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    uint64_t others = 0;
    ZD_EACH (damage, *tables) {
        if (only != NULL && damage->table->index != only->index)
            continue;
        if (zd_is_held_back(damage) && text.len < described_bytes_max)
            describe(&text, damage);
        else
            others += zd_is_held_back(damage);
    }
    if (others > 0)
        zd_buf_printf(&text, "`zipperd status` lists %s; ", zd_count_of(others, "more table").text);
    return text.len == 0 || zd_fail_as(err, ZD_ERROR_CORRUPT, "%severything else is published. %s",
                                       zd_buf_text(&text), remedy);
}

bool zd_check_published(zd_engine *engine, const zd_table *only, zd_error *err)
{
    return check_undamaged(&engine->damage, only, err) && zd_check_written(engine, only, err);
}

void zd_add_damage_problem(const zd_table_listing *listing, zd_problems *problems)
{
    if (!listing->held_back)
        return;
    ZD_EACH (problem, *problems)
        if (problem->code == ZD_PROBLEM_FLUSH_FAILING && problem->table != NULL &&
            strcmp(problem->table, listing->name) == 0)
            return;
    ZD_SCOPED(zd_text_free)
    char *action = zd_format("The log and `zipperd flush` name the key. %s.", remedy);
    zd_problems_add(problems,
                    (zd_problem){ZD_PROBLEM_FLUSH_FAILING, listing->name,
                                 "Stored changes are damaged, so some or all of this "
                                 "table's rows are not updated, and its days do not complete.",
                                 action});
}
