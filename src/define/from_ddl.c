/* Drafts a config from CREATE TABLE statements, and skips unrelated statements. */
#include "zipperd/define/define.h"

#include "sql_types.h"

#include "zipperd/base/text.h"
#include "zipperd/json/json.h"

#include <stdlib.h>

/* A primary or unique key. It may be declared ahead of its columns, so it is looked up last. */
typedef struct {
    size_t table; /* its index in the draft */
    zd_sql names; /* at the first of a list such as `a, b(10) DESC)`, or at a column's definition */
    bool primary, is_list, dropped;
} declared_key;

typedef struct {
    zd_sql sql;
    zd_draft draft;
    ZD_LIST(declared_key) keys;
    const char *database; /* of the last USE */
    zd_error *err;
    bool failed;
} parser;

static void parser_free(parser *p)
{
    zd_draft_free(&p->draft);
    free(p->keys.items);
}

/* Keeps the first fault, and ends the input so that every loop stops. */
static void fault(parser *p, int line, const char *text)
{
    if (!p->failed)
        zd_fail(p->err, "%s:%d: %s", p->draft.file_name, line, text);
    p->failed = true;
    p->sql = zd_sql_of(zd_slice_of(""));
}

static bool accept_phrase(parser *p, const char *phrase)
{
    return zd_sql_accept(&p->sql, phrase);
}

static bool at_end_of_item(const zd_sql *sql)
{
    return sql->token.len == 0 || zd_sql_at(sql, ",") || zd_sql_at(sql, ")") || zd_sql_at(sql, ";");
}

/* SHOW CREATE TABLE prints no semicolon. */
static bool at_end_of_statement(const zd_sql *sql)
{
    return sql->token.len == 0 || zd_sql_at(sql, ";") || zd_sql_at(sql, "CREATE");
}

static const char *take_text(parser *p)
{
    int line = p->sql.line;
    const char *text = zd_sql_take_text(&p->sql, &p->draft.arena);
    if (!zd_json_is_utf8(zd_slice_of(text)))
        fault(p, line, "the text is not UTF-8; convert the file, as with `iconv -f GBK -t UTF-8`");
    return text;
}

static const char *take_comment(parser *p)
{
    accept_phrase(p, "=");
    const char *text = take_text(p);
    return *text != '\0' ? text : NULL;
}

static zd_draft_table take_table_name(parser *p)
{
    zd_draft_table table = {.database = p->database, .source = take_text(p)};
    while (accept_phrase(p, ".")) {
        table.database = table.source;
        table.source = take_text(p);
    }
    /* Hive prints `db.table` within one pair of quotes. */
    const char *dot = strrchr(table.source, '.');
    if (dot != NULL) {
        table.database = zd_arena_copy(&p->draft.arena, table.source, (size_t)(dot - table.source));
        table.source = dot + 1;
    }
    return table;
}

static size_t index_of(const parser *p, const zd_draft_table *table)
{
    return (size_t)(table - p->draft.tables.items);
}

/* Looks ahead to the list of its columns. */
static void read_key(parser *p, const zd_draft_table *table, bool primary)
{
    zd_sql list = p->sql;
    while (!at_end_of_item(&list) && !zd_sql_at(&list, "("))
        zd_sql_advance(&list);
    if (zd_sql_accept(&list, "("))
        ZD_PUSH(p->keys, (declared_key){index_of(p, table), list, primary, .is_list = true});
}

static void drop_primary_key(parser *p, const zd_draft_table *table)
{
    ZD_EACH (key, p->keys)
        key->dropped |= key->primary && key->table == index_of(p, table);
}

static void read_constraint(parser *p, const zd_draft_table *table)
{
    while (!at_end_of_item(&p->sql)) {
        if (accept_phrase(p, "DROP PRIMARY KEY"))
            drop_primary_key(p, table);
        else if (accept_phrase(p, "PRIMARY KEY"))
            read_key(p, table, true);
        else if (accept_phrase(p, "UNIQUE"))
            read_key(p, table, false);
        else
            zd_sql_skip(&p->sql);
    }
}

/* Returns false if a part of the key is an expression, an unknown column or nullable. A unique key
 * does not distinguish rows that have a null in it. */
static bool take_key(parser *p, zd_draft_table *table, declared_key key)
{
    table->key.count = 0;
    do {
        zd_slice field = zd_slice_of(zd_sql_take_text(&key.names, &p->draft.arena));
        const zd_draft_column *column = zd_draft_find(table, field);
        if (column == NULL || !(key.primary || column->not_null))
            return false;
        ZD_PUSH(table->key, (size_t)(column - table->columns.items));
        while (!at_end_of_item(&key.names))
            zd_sql_skip(&key.names);
    } while (key.is_list && zd_sql_accept(&key.names, ","));
    table->key_basis = ZD_KEY_DECLARED;
    table->key_reason = key.primary ? "the primary key" : "a unique key with no nulls";
    return true;
}

static bool take_first_key(parser *p, zd_draft_table *table, bool primary)
{
    ZD_EACH (key, p->keys)
        if (key->table == index_of(p, table) && key->primary == primary && !key->dropped &&
            take_key(p, table, *key))
            return true;
    table->key.count = 0;
    return false;
}

/* Hive's tables declare no keys, so there the key may still be guessed. */
static void choose_key(parser *p, zd_draft_table *table)
{
    if (!take_first_key(p, table, true) && !take_first_key(p, table, false) && !table->any_source)
        zd_draft_withdraw_key(&p->draft, table,
                              "it has no primary key, and no unique key of NOT NULL columns");
}

static bool accept_current_time(parser *p, const char *phrase)
{
    zd_sql ahead = p->sql;
    if (!zd_sql_accept(&ahead, phrase) ||
        !(zd_sql_accept(&ahead, "CURRENT_TIMESTAMP") || zd_sql_accept(&ahead, "NOW")))
        return false;
    p->sql = ahead;
    return true;
}

/* `start` is where the column's definition starts. */
static void read_attribute(parser *p, const zd_draft_table *table, zd_draft_column *column,
                           zd_sql start)
{
    if (accept_phrase(p, "UNIQUE KEY") || accept_phrase(p, "UNIQUE")) {
        ZD_PUSH(p->keys, (declared_key){.table = index_of(p, table), .names = start});
    } else if (accept_phrase(p, "PRIMARY KEY") || accept_phrase(p, "KEY")) {
        ZD_PUSH(p->keys, (declared_key){index_of(p, table), start, .primary = true});
    } else if (accept_phrase(p, "NOT NULL") || accept_phrase(p, "AUTO_INCREMENT")) {
        column->not_null = true;
    } else if (accept_phrase(p, "COMMENT")) {
        column->doc = take_comment(p);
    } else if (accept_current_time(p, "DEFAULT")) {
        column->set_on_insert = true;
    } else if (accept_current_time(p, "ON UPDATE")) {
        column->set_on_update = true;
    } else if (!accept_phrase(p, "FOREIGN KEY")) {
        zd_sql_skip(&p->sql);
    }
}

static void read_column(parser *p, zd_draft_table *table)
{
    zd_sql start = p->sql;
    bool named = zd_sql_at_text(&p->sql);
    const char *field = take_text(p);
    if (!named || !zd_sql_at_text(&p->sql)) {
        fault(p, start.line, "expected a column's name and type here");
        return;
    }
    /* SERIAL is short for BIGINT UNSIGNED NOT NULL AUTO_INCREMENT UNIQUE. */
    bool serial = zd_sql_at(&p->sql, "SERIAL");
    if (serial)
        ZD_PUSH(p->keys, (declared_key){.table = index_of(p, table), .names = start});
    zd_sql_type type = zd_sql_type_read(&p->sql);
    table->times_as_text |= type.hive_only;
    zd_draft_column *column = ZD_PUSH(
        table->columns, (zd_draft_column){.field = field, .as = type.as, .not_null = serial});
    while (!at_end_of_item(&p->sql))
        read_attribute(p, table, column, start);
}

static bool at_constraint(const zd_sql *sql)
{
    static const char *const openers[] = {"PRIMARY KEY", "UNIQUE",    "CONSTRAINT", "FOREIGN KEY",
                                          "KEY",         "INDEX",     "FULLTEXT",   "SPATIAL",
                                          "CHECK",       "PERIOD FOR"};
    zd_sql ahead = *sql;
    size_t i = 0;
    while (i < ZD_COUNT(openers) && !zd_sql_accept(&ahead, openers[i]))
        i++;
    if (i == ZD_COUNT(openers))
        return false;
    /* Hive lets a column be called key, and MySQL lets an index be called date. */
    zd_sql after_name = ahead;
    zd_sql_advance(&after_name);
    zd_sql_type type = zd_sql_type_read(&ahead);
    return !type.known ||
           (!type.sized && (zd_sql_at(&after_name, "(") || zd_sql_at(&after_name, "USING")));
}

static void read_definitions(parser *p, zd_draft_table *table, int line)
{
    do {
        if (at_constraint(&p->sql))
            read_constraint(p, table);
        else if (!at_end_of_item(&p->sql))
            read_column(p, table);
    } while (accept_phrase(p, ","));
    if (!accept_phrase(p, ")"))
        fault(p, line, "this CREATE TABLE leaves a bracket or a quote open");
    else if (table->columns.count == 0)
        fault(p, line, "this CREATE TABLE has no columns");
}

/* Hive's partition columns say where a job put a row. They are no part of the row. */
static void read_partition_columns(parser *p, zd_draft_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf note = {0};
    do {
        const char *field = take_text(p);
        if (!at_end_of_item(&p->sql) && !zd_sql_at(&p->sql, "("))
            zd_buf_printf(&note, "%s%s",
                          note.len ? ", " : "Left out, as zipperd partitions by itself: ", field);
        while (!at_end_of_item(&p->sql))
            zd_sql_skip(&p->sql);
    } while (accept_phrase(p, ","));
    if (note.len > 0)
        table->note = zd_arena_text(&p->draft.arena, note.data);
}

/* Returns whether any of the table options is specific to Hive. */
static bool read_options(parser *p, zd_draft_table *table)
{
    bool hive = false;
    while (!at_end_of_statement(&p->sql)) {
        hive |= zd_sql_at(&p->sql, "PARTITIONED BY") || zd_sql_at(&p->sql, "STORED AS");
        if (accept_phrase(p, "COMMENT"))
            table->doc = take_comment(p);
        else if (accept_phrase(p, "PARTITIONED BY ("))
            read_partition_columns(p, table);
        else
            zd_sql_skip(&p->sql);
    }
    return hive;
}

static void read_create(parser *p)
{
    int line = p->sql.line;
    accept_phrase(p, "OR REPLACE");
    bool hive = accept_phrase(p, "EXTERNAL") || accept_phrase(p, "TRANSACTIONAL");
    if (!accept_phrase(p, "TABLE"))
        return;
    accept_phrase(p, "IF NOT EXISTS");
    zd_draft_table named = take_table_name(p);
    if (!accept_phrase(p, "(") || zd_sql_at(&p->sql, "LIKE"))
        return;

    zd_draft_table *table = ZD_PUSH(p->draft.tables, named);
    read_definitions(p, table, line);
    hive |= read_options(p, table) || table->times_as_text;
    /* A warehouse's table is seldom named as its source is. */
    table->any_source = table->times_as_text = hive;
    table->unsure_decimals = true;
}

/* Some dumps, such as phpMyAdmin's, add the keys afterwards. */
static void read_alter(parser *p)
{
    accept_phrase(p, "ONLY");
    zd_draft_table named = take_table_name(p), *table = NULL;
    ZD_EACH (earlier, p->draft.tables)
        if (strcmp(earlier->source, named.source) == 0)
            table = earlier;
    if (table == NULL)
        return;
    do
        read_constraint(p, table);
    while (accept_phrase(p, ","));
}

static void read_statements(parser *p)
{
    for (bool first = true; p->sql.token.len > 0;) {
        if (accept_phrase(p, "CREATE"))
            read_create(p);
        else if (first && accept_phrase(p, "ALTER TABLE"))
            read_alter(p);
        else if (first && accept_phrase(p, "USE"))
            p->database = take_text(p);
        else if (!(first = accept_phrase(p, ";")))
            zd_sql_advance(&p->sql);
    }
}

static bool contains(zd_slice text, const char *part)
{
    return memmem(text.data, text.len, part, strlen(part)) != NULL;
}

/* Writing to a file, the mysql client puts a whole SHOW CREATE TABLE on one line, escaped. */
static zd_slice undo_batch_escapes(zd_slice text, zd_arena *arena)
{
    if (!contains(text, "\tCREATE TABLE ") || !contains(text, " (\\n  "))
        return text;
    char *plain = zd_arena_alloc(arena, text.len, 1);
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++)
        plain[len++] = text.data[i] == '\\' && i + 1 < text.len ? zd_sql_unescape(text.data[++i])
                                                                : text.data[i];
    return (zd_slice){plain, len};
}

bool zd_config_from_ddl(const char *file_name, zd_slice ddl, zd_console *console, zd_buf *out,
                        zd_error *err)
{
    ZD_SCOPED(parser_free)
    parser p = {.draft = {.file_name = file_name, .console = console}, .err = err};
    p.sql = zd_sql_of(undo_batch_escapes(ddl, &p.draft.arena));
    read_statements(&p);
    if (p.failed)
        return false;
    if (p.draft.tables.count == 0)
        return zd_fail(
            err,
            "%s has no CREATE TABLE with a list of columns, as UTF-8 text; for a file of events, use --sample",
            file_name);

    ZD_EACH (table, p.draft.tables) {
        choose_key(&p, table);
        zd_draft_guess(table);
    }
    zd_draft_name(&p.draft);
    return zd_draft_print(&p.draft, out, err);
}
