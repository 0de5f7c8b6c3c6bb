/* The list of problems, and its JSON form. */
#include "zipperd/problems/problem.h"

#include "zipperd/config/config.h"

#include <stdlib.h>

const char *const zd_problem_names[] = {
    [ZD_PROBLEM_KAFKA_DOWN] = "kafka_down",
    [ZD_PROBLEM_INTAKE_STALLED] = "intake_stalled",
    [ZD_PROBLEM_TOPIC_MISSING] = "topic_missing",
    [ZD_PROBLEM_MESSAGES_MISSED] = "messages_missed",
    [ZD_PROBLEM_FLUSH_FAILING] = "flush_failing",
    [ZD_PROBLEM_CATALOG_FAILING] = "catalog_failing",
    [ZD_PROBLEM_CATALOG_CONFLICT] = "catalog_conflict",
    [ZD_PROBLEM_BACKUP_FAILING] = "backup_failing",
    [ZD_PROBLEM_ERASURE_UNFINISHED] = "erasure_unfinished",
    [ZD_PROBLEM_KEY_NOT_UNIQUE] = "key_not_unique",
    [ZD_PROBLEM_DEAD_LETTERS] = "dead_letters",
    [ZD_PROBLEM_MISSING_FIELD] = "missing_field",
    [ZD_PROBLEM_NEW_FIELD] = "new_field",
    [ZD_PROBLEM_UNUSED_SETTING] = "unused_setting",
    [ZD_PROBLEM_NEW_SNAPSHOT] = "new_snapshot",
    [ZD_PROBLEM_TRUNCATE_IGNORED] = "truncate_ignored",
    [ZD_PROBLEM_WATERMARK_STUCK] = "watermark_stuck",
    [ZD_PROBLEM_NO_BACKUP] = "no_backup",
    [ZD_PROBLEM_INVALID_VALUES] = "invalid_values",
    [ZD_PROBLEM_EXPIRED_CHANGES] = "expired_changes",
    [ZD_PROBLEM_REBUILD_UNFINISHED] = "rebuild_unfinished",
    [ZD_PROBLEM_CODES] = NULL,
};

/* The codes are declared from the most severe to the least. */
const char *zd_problem_severity(zd_problem_code code)
{
    return code < ZD_PROBLEM_DEAD_LETTERS ? "error"
           : code < ZD_PROBLEM_NO_BACKUP  ? "warning"
                                          : "info";
}

bool zd_problem_can_be_acknowledged(zd_problem_code code)
{
    return code == ZD_PROBLEM_MESSAGES_MISSED || code == ZD_PROBLEM_KEY_NOT_UNIQUE ||
           code == ZD_PROBLEM_NEW_SNAPSHOT || code == ZD_PROBLEM_NEW_FIELD ||
           code == ZD_PROBLEM_MISSING_FIELD || code == ZD_PROBLEM_INVALID_VALUES ||
           code == ZD_PROBLEM_TRUNCATE_IGNORED || code == ZD_PROBLEM_EXPIRED_CHANGES;
}

static int compare_problems(const void *left, const void *right)
{
    const zd_problem *a = left, *b = right;
    int order = ZD_COMPARE(a->code, b->code);
    if (order == 0)
        order = strcmp(a->table ? a->table : "", b->table ? b->table : "");
    return order != 0 ? order : strcmp(a->message, b->message);
}

void zd_problems_add(zd_problems *problems, zd_problem problem)
{
    size_t at =
        ZD_LOWER_BOUND(i, problems->count, compare_problems(&problems->items[i], &problem) < 0);
    if (at < problems->count && compare_problems(&problems->items[at], &problem) == 0)
        return;
    zd_arena *arena = &problems->arena;
    zd_problem copy = {problem.code, problem.table ? zd_arena_text(arena, problem.table) : NULL,
                       zd_arena_text(arena, problem.message), zd_arena_text(arena, problem.action)};
    ZD_PUSH_AT(*problems, at, copy);
}

void zd_problems_add_all(zd_problems *problems, const zd_problems *more)
{
    ZD_EACH (problem, *more)
        zd_problems_add(problems, *problem);
}

void zd_problems_free(zd_problems *problems)
{
    free(problems->items);
    zd_arena_free(&problems->arena);
    *problems = (zd_problems){0};
}

json_t *zd_problem_to_json(const zd_problem *problem)
{
    return json_pack("{ss ss ss? so so}", "code", zd_problem_names[problem->code], "severity",
                     zd_problem_severity(problem->code), "table", problem->table, "message",
                     zd_document_text(problem->message), "action",
                     zd_document_text(problem->action));
}

bool zd_problem_from_json(const json_t *json, zd_problem *out)
{
    int code = zd_name_index(zd_problem_names, zd_member_text(json, "code"));
    if (code < 0)
        return false;
    *out = (zd_problem){(zd_problem_code)code, json_string_value(json_object_get(json, "table")),
                        zd_member_text(json, "message"), zd_member_text(json, "action")};
    return true;
}
