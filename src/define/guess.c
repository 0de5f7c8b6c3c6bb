/* Guesses the key, time, created and deleted columns from their definitions and names. */
#include "draft.h"

#define UPDATED "updat|modif|(^|_)(chang|edit)|^[mu]_?time$|更新|修改"
#define CREATED "creat|insert|^c_?time$|^add_?(time|date)$|创建"

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;
    if (text == NULL || regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

bool zd_sounds_like_time(const char *field)
{
    return matches("(time|timestamp|date|_at|_dt|(^|_)ts|created?|updated|modified|时间|日期)$",
                   field) ||
           matches("^gmt_|(created|updated|modified)at$", field);
}

bool zd_sounds_like_write_time(const char *field, bool of_insert)
{
    return matches(of_insert ? CREATED "|" UPDATED : UPDATED, field);
}

static bool is_moment(const zd_draft_column *column)
{
    return column->as.type.kind == ZD_TIMESTAMP || column->as.type.kind == ZD_DATETIME;
}

static bool is_time(const zd_draft_column *column)
{
    return is_moment(column) || column->as.type.kind == ZD_DATE;
}

static bool is_time_as_text(const zd_draft_column *column)
{
    return column->as.type.kind == ZD_STRING && zd_sounds_like_time(column->field);
}

static bool is_set_on_update(const zd_draft_column *column)
{
    return is_moment(column) && column->set_on_update;
}

static bool is_set_on_insert(const zd_draft_column *column)
{
    return is_moment(column) && column->set_on_insert && !column->set_on_update;
}

static bool could_be_flag(const zd_draft_column *column)
{
    zd_kind kind = column->as.type.kind;
    return kind == ZD_INT || kind == ZD_LONG || kind == ZD_BOOLEAN || kind == ZD_STRING;
}

static bool is_any(const zd_draft_column *column)
{
    (void)column;
    return true;
}

static bool could_be_key(const zd_draft_column *column)
{
    return !column->unfit_for_key && !is_time(column) && column->as.type.kind != ZD_DOUBLE &&
           column->as.type.kind != ZD_BOOLEAN;
}

/* A list of rules ends with a zeroed rule. The first rule that matches any column decides. */
typedef struct {
    bool (*suits)(const zd_draft_column *column);
    const char *field, *doc; /* patterns, or NULL */
    const char *reason;
} rule;

static const rule named_key_rules[] = {
    {is_any, "^(_?id|pk)$", NULL, "by its name"},
    {0},
};

static const rule weak_key_rules[] = {
    {is_any, NULL, "主键|primary key", "by its comment"},
    {could_be_key, "(_id|_no|_key|编号|单号)$", NULL, "the first column that is named like a key"},
    {0},
};

static const rule time_rules[] = {
    {is_set_on_update, NULL, NULL, "the database sets it on each update"},
    {is_moment, UPDATED, NULL, "by its name"},
    {is_moment, NULL, "(更新|修改)时间", "by its comment"},
    {0},
};

static const rule fallback_time_rules[] = {
    {is_moment, NULL, NULL, "these rows need a time, and this is the first"},
    {is_time, NULL, NULL, "these rows need a time, and this is the first"},
    {0},
};

static const rule created_rules[] = {
    {is_time, CREATED, NULL, "by its name"},
    {is_time, NULL, "创建时间", "by its comment"},
    {is_set_on_insert, NULL, NULL, "the database sets it on insert"},
    {0},
};

static const rule deleted_rules[] = {
    {could_be_flag, "^(is_?)?(del|deleted?|removed)(_?(flag|mark))?$|^是否删除$|^删除标", NULL,
     "by its name"},
    {0},
};

static bool matches_rule(const zd_draft_column *column, const rule *current)
{
    return current->suits(column) &&
           (current->field == NULL || matches(current->field, column->field)) &&
           (current->doc == NULL || matches(current->doc, column->doc));
}

/* With `prefer_shortest`, update_time is preferred to status_update_time. Otherwise the first
 * matching column wins. */
static zd_guess apply_rules(const zd_draft_table *table, const rule *rules, bool prefer_shortest)
{
    zd_guess guess = {0};
    for (const rule *current = rules; current->suits != NULL && guess.column == NULL; current++)
        ZD_EACH (column, table->columns) {
            bool better = guess.column == NULL ||
                          (prefer_shortest && strlen(column->field) < strlen(guess.column->field));
            if (better && matches_rule(column, current))
                guess = (zd_guess){.column = column, .reason = current->reason};
        }
    return guess;
}

static void retype_text_times(zd_draft_table *table)
{
    ZD_EACH (column, table->columns)
        if (is_time_as_text(column) && matches(UPDATED "|" CREATED, column->field))
            column->as = (zd_draft_type){.type.kind = ZD_DATETIME,
                                         .note = "guess: this string holds a time"};
}

static bool guess_key_from(zd_draft_table *table, zd_guess guess, zd_key_basis basis)
{
    if (guess.column == NULL)
        return false;
    ZD_PUSH(table->key, (size_t)(guess.column - table->columns.items));
    table->key_basis = basis;
    table->key_reason = guess.reason;
    return true;
}

/* A comment can mark several columns as the parts of one key. */
static void add_other_key_parts(zd_draft_table *table)
{
    static const char marking[] = "(联合|复合)主键|composite (primary )?key";
    const zd_draft_column *first = &table->columns.items[table->key.items[0]];
    ZD_EACH (column, table->columns)
        if (column != first && matches(marking, first->doc) && matches(marking, column->doc))
            ZD_PUSH(table->key, (size_t)(column - table->columns.items));
}

/* The first column is guessed as the key only for a sample, whose rows can check the guess. */
static zd_guess first_column(const zd_draft_table *table)
{
    const zd_draft_column *first = table->columns.items;
    return (zd_guess){.column = table->sampled && could_be_key(first) ? first : NULL,
                      .reason = "only the first column"};
}

static void guess_key(zd_draft_table *table)
{
    if (guess_key_from(table, apply_rules(table, named_key_rules, false), ZD_KEY_NAMED) ||
        guess_key_from(table, apply_rules(table, weak_key_rules, false), ZD_KEY_WEAK_GUESS) ||
        guess_key_from(table, first_column(table), ZD_KEY_WEAK_GUESS)) {
        add_other_key_parts(table);
    } else {
        table->key_basis = ZD_KEY_NONE;
        table->key_reason = "no column looks like one";
    }
}

void zd_draft_guess(zd_draft_table *table)
{
    if (table->key_basis == ZD_KEY_UNKNOWN)
        guess_key(table);
    if (table->times_as_text)
        retype_text_times(table);
    table->time = apply_rules(table, time_rules, true);
    table->time.certain = table->time.column != NULL && is_set_on_update(table->time.column);
    if (table->time.column == NULL && table->needs_time)
        table->time = apply_rules(table, fallback_time_rules, false);
    table->created = apply_rules(table, created_rules, true);
    table->deleted = apply_rules(table, deleted_rules, true);
}
