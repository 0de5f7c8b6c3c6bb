/* Finds the settings that have no effect on the tables as they were discovered. */
#include "internal.h"

#include "zipperd/base/text.h"

#include <strings.h>

static void add_if_unmatched(zd_report *report, const char *name)
{
    ZD_EACH (each, report->tables)
        if (strcasecmp(each->table->name, name) == 0)
            return;
    zd_nearest nearest = {.wanted = name};
    ZD_EACH (each, report->tables)
        if (zd_table_is_discovered(each->table))
            zd_nearest_offer(&nearest, each->table->name);
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_buf_printf(&message, "'tables' has settings for this table, but it has not been discovered");
    if (zd_nearest_is_close(&nearest))
        zd_buf_printf(&message, "; the nearest is \"%s\"", nearest.name);
    zd_problems_add(&report->problems,
                    (zd_problem){ZD_PROBLEM_UNUSED_SETTING, name, zd_buf_text(&message),
                                 "Compare the name with those that `zipperd tables` lists. If it "
                                 "is right, the table is waiting for its first row."});
}

void zd_add_unused_settings(zd_report *report)
{
    bool has_discovered = false;
    ZD_EACH (each, report->tables) {
        has_discovered |= zd_table_is_discovered(each->table);
        zd_error fault;
        if (!zd_check_closed_values(each->table, &fault))
            zd_problems_add(&report->problems,
                            (zd_problem){ZD_PROBLEM_UNUSED_SETTING, each->table->name, fault.text,
                                         "Correct 'closed_when', and run `zipperd reload`."});
    }
    /* Before the first row, every entry is waiting. */
    if (has_discovered)
        ZD_EACH (database, report->config->tables)
            ZD_EACH (addition, database->additions)
                add_if_unmatched(report, addition->name);
}
