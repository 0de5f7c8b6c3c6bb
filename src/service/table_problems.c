/* The problems that follow from what is stored for the tables: dead letters, what the fold
 * found out about the keys, and days that do not complete. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

/* One conflict may be no more than the overlap of two sources, such as a dump and the log. A wrong
 * key causes them again and again. */
enum { key_conflicts_min = 2 };
/* How long a day may stay incomplete after it could have been completed. */
static const int64_t day_overdue_after = ZD_HOUR;

/* The counts in [first, end) belong to one table. Its name is empty for the dead letters that
 * cannot be assigned to a table. */
static void add_dead_letters(const zd_dead_letter_count *first, const zd_dead_letter_count *end,
                             zd_problems *problems)
{
    const char *table = *first->group.table ? first->group.table : NULL;
    ZD_SCOPED(zd_buf_free) zd_buf causes = {0};
    uint64_t total = 0;
    for (const zd_dead_letter_count *count = first; count < end; count++) {
        zd_buf_printf(&causes, "%s%s %s", count > first ? ", " : "",
                      zd_count((uint64_t)count->letters).text,
                      zd_dead_letter_cause_name(count->group.cause));
        total += (uint64_t)count->letters;
    }
    ZD_SCOPED(zd_text_free)
    char *option = zd_format("%s%s", table ? " --table " : "", table ? table : ""),
         *message =
             zd_format("%s %s waiting (by cause: %s)", zd_count_of(total, "dead letter").text,
                       total == 1 ? "is" : "are", zd_buf_text(&causes)),
         *action =
             zd_format("See the reasons with `zipperd rejected list%s`. Then fix the config "
                       "and run `zipperd load --rejected`, or run `zipperd rejected discard%s`%s.",
                       option, option, table ? "" : ", which discards those of every table too");
    zd_problems_add(problems, (zd_problem){ZD_PROBLEM_DEAD_LETTERS, table, message, action});
}

void zd_find_dead_letters(const zd_config *config, const zd_dead_letter_counts *counts,
                          zd_problems *problems)
{
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts by_table = {0};
    ZD_EACH (count, *counts) {
        const char *table = zd_dead_letter_table(config, count->group);
        if (count->letters > 0)
            zd_dead_letter_counts_add(
                &by_table, (zd_dead_letter_group){table ? table : "", "", count->group.cause},
                count->letters);
    }
    const zd_dead_letter_count *items = by_table.items;
    for (size_t first = 0, end = 0; first < by_table.count; first = end) {
        while (end < by_table.count &&
               strcmp(items[end].group.table, items[first].group.table) == 0)
            end++;
        add_dead_letters(&items[first], &items[end], problems);
    }
}

/* A figure that grows whenever the problem happens again, and is 0 if it never did. */
static zd_problem_extent extent_of(const zd_table_listing *listing, zd_problem_code code)
{
    if (listing == NULL)
        return (zd_problem_extent){0};
    return (zd_problem_extent){listing->id,
                               code == ZD_PROBLEM_KEY_NOT_UNIQUE    ? listing->key_conflicts
                               : code == ZD_PROBLEM_NEW_SNAPSHOT    ? listing->resnapshot_time
                               : code == ZD_PROBLEM_EXPIRED_CHANGES ? listing->expired_changes
                                                                    : 0};
}

static bool is_unacknowledged(const zd_saved_problem_list *saved, const zd_table_listing *listing,
                              zd_problem_code code)
{
    zd_problem_extent extent = extent_of(listing, code);
    int64_t least = code == ZD_PROBLEM_KEY_NOT_UNIQUE ? key_conflicts_min : 1;
    return extent.amount >= least &&
           !zd_problem_is_acknowledged(saved, code, listing->name, extent);
}

static void add_key_not_unique(const zd_table_listing *listing, zd_problems *problems)
{
    ZD_SCOPED(zd_text_free)
    char *message = zd_format("%s, an insert or a row of the same snapshot had the key of a live "
                              "row, so different rows may have become one",
                              zd_count_of((uint64_t)listing->key_conflicts, "time").text),
         *action = zd_format(
             "Set `key` to the source's whole primary key, and run `zipperd "
             "backfill --rebuild --table %s`. If the key is right, a delete or a truncate "
             "was missed or ignored: run `zipperd "
             "acknowledge key_not_unique --table %s`.",
             listing->name, listing->name);
    zd_problems_add(problems,
                    (zd_problem){ZD_PROBLEM_KEY_NOT_UNIQUE, listing->name, message, action});
}

static void add_new_snapshot(const zd_table_listing *listing, zd_problems *problems)
{
    ZD_SCOPED(zd_text_free)
    char *message = zd_format("a later full snapshot arrived, of %.19s UTC, so rows that were "
                              "deleted while the connector was not reading may still be open",
                              zd_wall_text(listing->resnapshot_time).text),
         *action = zd_format(
             "Close them with `zipperd compare %s DUMP --at TIME --fix`, and run `zipperd "
             "acknowledge new_snapshot --table %s`. Or set `snapshots = \"replace\"`, which "
             "closes them and ends this problem once the snapshot is complete.",
             listing->name, listing->name);
    zd_problems_add(problems,
                    (zd_problem){ZD_PROBLEM_NEW_SNAPSHOT, listing->name, message, action});
}

static void add_expired_changes(const zd_table_listing *listing, zd_problems *problems)
{
    ZD_SCOPED(zd_text_free)
    char *message =
             zd_format("%s arrived from before the horizon of `keep_days`, and altered nothing",
                       zd_count_of((uint64_t)listing->expired_changes, "change").text),
         *action =
             zd_format("A replay of old input does this, and needs no action. Otherwise check "
                       "the current rows with `zipperd compare`. Then run `zipperd "
                       "acknowledge expired_changes --table %s`.",
                       listing->name);
    zd_problems_add(problems,
                    (zd_problem){ZD_PROBLEM_EXPIRED_CHANGES, listing->name, message, action});
}

void zd_find_key_problems(const zd_table_listing *listing, const zd_saved_problem_list *saved,
                          zd_problems *problems)
{
    if (is_unacknowledged(saved, listing, ZD_PROBLEM_KEY_NOT_UNIQUE))
        add_key_not_unique(listing, problems);
    if (is_unacknowledged(saved, listing, ZD_PROBLEM_NEW_SNAPSHOT))
        add_new_snapshot(listing, problems);
    if (is_unacknowledged(saved, listing, ZD_PROBLEM_EXPIRED_CHANGES))
        add_expired_changes(listing, problems);
}

/* The tables of a database share a watermark, so one problem stands for them all. */
void zd_add_stuck_watermarks(zd_report *report)
{
    bool *is_listed = zd_arena_alloc(&report->arena, report->config->tables.count, sizeof(bool));
    ZD_EACH (each, report->tables) {
        const zd_table *table = each->table, *reader = table->reader;
        /* A table that is only loaded from files is not expected to follow the clock. */
        if (table->topics.count == 0 || each->watermark == ZD_NO_WATERMARK ||
            is_listed[reader->index])
            continue;
        int32_t complete = zd_last_complete_day(table, each->watermark);
        if (complete >= zd_last_complete_day(table, zd_now() - day_overdue_after))
            continue;
        is_listed[reader->index] = true;
        ZD_SCOPED(zd_text_free)
        char *message = zd_format("the last complete day is %s, and the next is overdue",
                                  zd_day_text(complete).text);
        zd_problems_add(
            &report->problems,
            (zd_problem){ZD_PROBLEM_WATERMARK_STUCK, reader->name, message,
                         "If there is lag or another problem, deal with that first. Otherwise "
                         "check the connector or, if the table is only quiet, add a heartbeat "
                         "table."});
    }
}

bool zd_service_acknowledge(zd_service *service, const zd_manifest *manifest, zd_problem_code code,
                            const zd_table *only, uint64_t *ended, zd_error *err)
{
    zd_documents *store = service->state.problems;
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    bool ok = zd_saved_problems_list(store, &saved, err);
    *ended = 0;
    ZD_EACH (each, saved) {
        const char *table = each->problem.table;
        if (each->problem.code != code || (only && (!table || strcmp(table, only->name) != 0)))
            continue;
        ok = ok && zd_problem_clear(store, code, table, each->subject, err);
        *ended += zd_saved_problem_applies(&service->state, each);
    }
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(service->state.catalog);
    ZD_EACH (each, tables) {
        const zd_table *table = *each;
        const zd_table_listing *listing = zd_manifest_table(manifest, table->name);
        if ((only && table->index != only->index) || !is_unacknowledged(&saved, listing, code))
            continue;
        ok = ok && zd_problem_acknowledge(store, code, table->name, extent_of(listing, code), err);
        ++*ended;
    }
    return ok;
}
