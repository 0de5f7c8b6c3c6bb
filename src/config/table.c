/* Reads and validates the settings of one table. */
#include "settings.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/decimal.h"
#include "zipperd/base/text.h"

#include <strings.h>

enum { keep_days_max = 1000 * 365 };

static void read_columns(zd_group group, zd_table *table)
{
    if (!table->evolve)
        zd_group_require(group, "columns");
    size_t count = zd_group_length(group, "columns");
    if ((count < 1 && !table->evolve) || count > ZD_COLUMNS_MAX)
        zd_settings_fault(group.file, zd_group_location(group, "columns"),
                          "a table has from 1 to %d columns, not %zu", ZD_COLUMNS_MAX, count);

    /* `key`, `time`, `created` and `closed_when` may name columns that are not listed. */
    size_t room = count + zd_group_length(group, "key") + 3;
    table->columns.items = zd_arena_alloc(group.file->arena, room, sizeof(zd_column));
    for (; table->columns.count < count && !group.file->failed; table->columns.count++) {
        const config_setting_t *setting = zd_group_element(group, "columns", table->columns.count);
        zd_column *column = &table->columns.items[table->columns.count];
        zd_read_column(group.file, setting, table, column);
        /* SQL engines ignore letter case. */
        ZD_EACH (earlier, table->columns)
            if (strcasecmp(earlier->name, column->name) == 0)
                zd_settings_fault(group.file, setting, "the column \"%s\" is listed twice",
                                  column->name);
    }
}

static int find_or_add_column(zd_group group, zd_table *table, const char *name)
{
    zd_column unlisted = zd_column_for(group.file->arena, table, name);
    ZD_EACH (column, table->columns)
        if (strcasecmp(column->name, unlisted.name) == 0)
            return (int)(column - table->columns.items);
    table->columns.items[table->columns.count] = unlisted;
    return (int)table->columns.count++;
}

/* `name`, which may be NULL, is the value of the setting `by`. */
static int find_column(zd_group group, const char *by, zd_table *table, const char *name)
{
    if (name == NULL || group.file->failed)
        return ZD_NO_COLUMN;
    if (table->evolve)
        return find_or_add_column(group, table, name);
    ZD_EACH (column, table->columns)
        if (strcmp(column->name, name) == 0)
            return (int)(column - table->columns.items);

    zd_nearest nearest = {.wanted = name};
    ZD_EACH (column, table->columns)
        zd_nearest_offer(&nearest, column->name);
    if (zd_nearest_is_close(&nearest))
        zd_settings_fault(group.file, zd_group_location(group, by),
                          "'%s' names \"%s\", which is not a column; did you mean \"%s\"?", by,
                          name, nearest.name);
    else
        zd_settings_fault(group.file, zd_group_location(group, by),
                          "'%s' names \"%s\", which is not a column; use a name from 'columns'", by,
                          name);
    return ZD_NO_COLUMN;
}

/* Key values are never replaced, since two rows could then get the same key and share one chain. */
static void keep_key_exact(zd_group group, zd_table *table, int index)
{
    zd_column *column = &table->columns.items[index];
    bool is_listed = (size_t)index < zd_group_length(group, "columns");
    zd_group own = {group.file, .setting = is_listed
                                               ? zd_group_element(group, "columns", (size_t)index)
                                               : NULL};
    if (zd_group_has(own, "invalid") && column->invalid != ZD_INVALID_REJECT)
        zd_settings_fault(group.file, zd_group_location(own, "invalid"),
                          "\"%s\" is in the key, where 'invalid' could merge two rows; remove it, "
                          "and give the column a type that holds every value, such as string",
                          column->name);
    column->invalid = ZD_INVALID_REJECT;
}

static void read_key(zd_group group, zd_table *table)
{
    zd_texts names = zd_group_texts(group, "key");
    table->learns_key = table->evolve && !zd_group_has(group, "key");
    if (names.count == 0 && !table->learns_key)
        zd_settings_fault(group.file, zd_group_location(group, "key"),
                          "'key' must list the columns that identify a row, such as [\"id\"]");
    table->key.items = zd_arena_alloc(group.file->arena, names.count, sizeof(int));
    ZD_EACH (name, names) {
        int index = find_column(group, "key", table, *name);
        if (index == ZD_NO_COLUMN)
            return;
        if (table->columns.items[index].in_key)
            zd_settings_fault(group.file, zd_group_location(group, "key"),
                              "'key' lists \"%s\" twice", *name);
        table->columns.items[index].in_key = true;
        keep_key_exact(group, table, index);
        table->key.items[table->key.count++] = index;
    }
}

static int read_time_column(zd_group group, const char *setting, zd_table *table)
{
    int index = find_column(group, setting, table, zd_group_text(group, setting, NULL));
    /* zd_check_masks refuses a masked one. */
    if (index == ZD_NO_COLUMN || table->columns.items[index].learns_type ||
        table->columns.items[index].mask != ZD_UNMASKED)
        return index;
    zd_kind kind = table->columns.items[index].type.kind;
    if (!zd_kind_is_time(kind))
        zd_settings_fault(group.file, zd_group_location(group, setting),
                          "'%s' must name a timestamp, datetime or date column, not one of type %s",
                          setting, zd_kind_names[kind]);
    return index;
}

/* Reads { subject = "..."; in = [...]; } and returns the subject,
 * or NULL if there is no condition. */
static const char *read_condition(zd_group condition, const char *subject, zd_texts *values)
{
    if (condition.setting == NULL)
        return NULL;
    zd_group_require(condition, subject);
    *values = zd_group_literals(condition, "in");
    if (values->count == 0)
        zd_settings_fault(condition.file, zd_group_location(condition, "in"),
                          "'in' must list at least one value");
    return zd_group_text(condition, subject, "");
}

bool zd_check_closed_values(const zd_table *table, zd_error *err)
{
    if (table->closed_column == ZD_NO_COLUMN)
        return true;
    const zd_column *column = &table->columns.items[table->closed_column];
    zd_kind kind = column->type.kind;
    bool numeric = kind == ZD_INT || kind == ZD_LONG || kind == ZD_DOUBLE || kind == ZD_DECIMAL;
    ZD_EACH (value, table->closed_values)
        if (numeric && !zd_is_numeral(zd_slice_of(*value)))
            return zd_fail_usage(
                err, "closed_when lists \"%s\", which the %s column \"%s\" can never hold", *value,
                zd_kind_names[kind], column->name);
    return true;
}

static void read_closed_when(zd_group group, zd_table *table)
{
    zd_group condition = zd_group_child(group, "closed_when", ZD_NAMES("column", "in"));
    const char *name = read_condition(condition, "column", &table->closed_values);
    table->closed_column = find_column(condition, "column", table, name);
    zd_error fault;
    if (!zd_check_closed_values(table, &fault))
        zd_settings_fault(group.file, zd_group_location(condition, "in"), "%s", fault.text);
}

static void read_bounds(zd_group group, zd_table *table)
{
    table->sets_bounds = zd_group_has(group, "bounds");
    table->bounds = zd_group_choice(group, "bounds", ZD_NAMES("timestamp", "datetime"), 0)
                        ? ZD_DATETIME
                        : ZD_TIMESTAMP;
}

static void read_open_end(zd_group group, zd_table *table)
{
    const char *text =
        zd_group_text(group, "open_end",
                      table->reader->is_database ? "9999-12-31 00:00:00" : "2099-01-01 00:00:00");
    table->open_end_null = strcmp(text, "null") == 0;
    zd_error fault;
    if (!table->open_end_null &&
        !zd_instant_parse(zd_slice_of(text), table->zone, &table->open_end, &fault))
        zd_settings_fault(group.file, zd_group_location(group, "open_end"),
                          "'open_end' takes a time or \"null\", not \"%s\": %s", text, fault.text);
    if (zd_bound_kind(table) == ZD_TIMESTAMP && table->open_end > ZD_TIME_MAX)
        zd_settings_fault(group.file, zd_group_location(group, "open_end"),
                          "'open_end' falls in the year 10000 in UTC, which readers refuse in a "
                          "timestamp; make it earlier, such as \"9999-12-31 00:00:00\"");
}

static void read_outputs(zd_group group, zd_table *table)
{
    table->outputs[ZD_ZIPPER] = !zd_group_has(group, "outputs");
    zd_texts names = zd_group_texts(group, "outputs");
    if (names.count == 0 && !table->outputs[ZD_ZIPPER])
        zd_settings_fault(group.file, zd_group_location(group, "outputs"),
                          "'outputs' can't be empty");
    ZD_EACH (name, names) {
        int output = zd_name_index(zd_output_names, *name);
        if (output >= 0 && output != ZD_SNAPSHOT)
            table->outputs[output] = true;
        else
            zd_settings_fault(
                group.file, zd_group_location(group, "outputs"),
                "'outputs' can't hold \"%s\"; it takes \"zipper\", \"latest\" and \"changes\"",
                *name);
    }
}

static regex_t *compile_pattern(zd_group group, const char *text)
{
    /* POSIX would read \d as the letter d, and the pattern would silently match nothing. */
    char fault[128] = "write [0-9] for \\d";
    if (strstr(text, "\\d") == NULL) {
        regex_t *pattern = zd_arena_alloc(group.file->arena, 1, sizeof *pattern);
        int code = regcomp(pattern, text, REG_EXTENDED | REG_NOSUB);
        if (code == 0)
            return pattern;
        regerror(code, pattern, fault, sizeof fault);
    }
    zd_settings_fault(group.file, zd_group_location(group, "topics"),
                      "\"%s\" in 'topics' is not a POSIX extended regular expression: %s", text,
                      fault);
    return NULL;
}

static void read_topics(zd_group group, zd_table *table)
{
    static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    zd_texts names = zd_group_texts(group, "topics");
    table->topics.items = zd_arena_alloc(group.file->arena, names.count, sizeof(zd_topic));
    ZD_EACH (name, names) {
        zd_topic *topic = &table->topics.items[table->topics.count++];
        topic->name = *name;
        if (**name == '^')
            topic->pattern = compile_pattern(group, *name);
        else if (**name == '\0' || strspn(*name, legal) != strlen(*name))
            zd_settings_fault(group.file, zd_group_location(group, "topics"),
                              "Kafka allows no topic named \"%s\"; a pattern starts with ^", *name);
    }
}

void zd_read_table(zd_group group, zd_group flush, const zd_config *config, zd_table *out)
{
    bool of_database = out->reader->is_database;
    out->line = (int)config_setting_source_line(group.setting);
    out->zone = config->zone;
    out->mask_key = config->mask_key;
    out->log_zone = zd_group_zone(group, "log_timezone", config->zone);
    out->evolve = zd_group_bool(group, "evolve", of_database);
    if (of_database && !out->evolve)
        zd_settings_fault(group.file, zd_group_location(group, "evolve"),
                          "a discovered table always evolves; to fix its columns, give it its own "
                          "'topics' or 'source'");
    read_topics(group, out);
    out->source = zd_group_text(group, "source", NULL);
    out->format = zd_group_choice(group, "format", zd_format_names, ZD_AUTO);
    out->decimals =
        zd_group_choice(group, "decimals", ZD_NAMES("auto", "base64", "text"), ZD_DECIMALS_AUTO);
    out->invalid = zd_read_invalid(group, ZD_INVALID_REJECT);
    out->deletes =
        zd_group_choice(group, "deletes", ZD_NAMES("close", "ignore", "mark"), ZD_DELETES_CLOSE);
    out->truncates_close = zd_group_choice(group, "truncates", ZD_NAMES("warn", "close"), 0);
    out->snapshots_replace = zd_group_choice(group, "snapshots", ZD_NAMES("merge", "replace"), 0);
    out->daily_grain = zd_group_choice(group, "grain", ZD_NAMES("change", "day"), 0);
    out->partitioning = zd_group_choice(group, "partition", zd_partitioning_names,
                                        of_database ? ZD_UNPARTITIONED : ZD_BY_DAY);
    out->backdate_first = zd_group_bool(group, "backdate_first", false);
    out->complete_after_s = zd_group_int(group, "complete_after_s", 0, INT32_MAX, 300);
    out->keep_days = zd_group_int(group, "keep_days", 1, keep_days_max, 0);
    int shards = zd_group_int(group, "shards", 1, ZD_SHARDS_MAX, of_database ? 1 : 0);
    out->shards = shards < config->cluster.shards ? shards : 0;
    out->flush = zd_read_table_flush(group, flush, config->flush.iceberg);
    read_outputs(group, out);

    read_columns(group, out);
    read_key(group, out);
    out->time = read_time_column(group, "time", out);
    out->created = read_time_column(group, "created", out);
    read_bounds(group, out);
    read_open_end(group, out);
    read_closed_when(group, out);
    out->deleted_field =
        read_condition(zd_group_child(group, "deleted_when", ZD_NAMES("field", "in")), "field",
                       &out->deleted_values);
    zd_check_masks(group, out);

    if (out->format == ZD_ROWS && out->time == ZD_NO_COLUMN && !out->is_database)
        zd_settings_fault(group.file, zd_group_location(group, "format"),
                          "plain rows carry no log time, so format = \"rows\" needs 'time'");
}

zd_kind zd_bound_kind(const zd_table *table)
{
    if (table->sets_bounds || table->time == ZD_NO_COLUMN)
        return table->bounds;
    zd_kind kind = table->columns.items[table->time].type.kind;
    return zd_kind_is_time(kind) ? kind : table->bounds;
}

bool zd_table_has_key(const zd_table *table)
{
    ZD_EACH (index, table->key) {
        const zd_column *column = &table->columns.items[*index];
        if (column->learns_type && !column->source_type.is_known)
            return false;
    }
    return table->key.count > 0;
}

bool zd_table_reads_topic(const zd_table *table, const char *topic)
{
    /* A pattern never matches the internal topics of Kafka or of zipperd. */
    bool internal = strncmp(topic, "__", 2) == 0 ||
                    zd_slice_starts(zd_slice_of(topic), zd_slice_of(ZD_INTERNAL_TOPIC_PREFIX));
    ZD_EACH (listed, table->topics)
        if (listed->pattern ? !internal && regexec(listed->pattern, topic, 0, NULL, 0) == 0
                            : strcmp(listed->name, topic) == 0)
            return true;
    return false;
}
