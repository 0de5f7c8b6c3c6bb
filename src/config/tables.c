/* Reads the lists `tables` and `databases`, and finds a table's settings by its name. */
#include "settings.h"

#include <fnmatch.h>
#include <strings.h>

enum { tables_max_default = 2000, tables_max_limit = 100000 };

/* The settings that name no column. */
#define COMMON_SETTINGS                                                                          \
    "deleted_when", "deletes", "truncates", "snapshots", "open_end", "bounds", "backdate_first", \
        "grain", "partition", "outputs", "flush", "complete_after_s", "decimals", "invalid",     \
        "evolve", "keep_days", "shards"
#define MESSAGE_SETTINGS "format", "log_timezone"
#define COLUMN_SETTINGS "key", "time", "created", "closed_when", "columns"

typedef struct {
    zd_group top, flush;
    zd_config *config;
    size_t table_count, database_count;
} lists;

static zd_group open_table(const lists *read, size_t index)
{
    return zd_group_open(
        read->top.file, zd_group_element(read->top, "tables", index),
        ZD_NAMES("name", "topics", "source", MESSAGE_SETTINGS, COLUMN_SETTINGS, COMMON_SETTINGS));
}

/* An entry that does not say what it reads adds to a table that a database discovers. */
static bool is_addition(const lists *read, zd_group table)
{
    return read->database_count > 0 && !zd_group_has(table, "topics") &&
           !zd_group_has(table, "source");
}

static const char *read_name(zd_group group)
{
    zd_group_require(group, "name");
    const char *name = zd_group_text(group, "name", "");
    /* The name is used for a folder, an Avro record and an SQL table. Folders that start with _ are
     * reserved for zipperd. */
    if (!zd_name_is_valid(name) || name[0] == '_' || strlen(name) > ZD_TABLE_NAME_MAX)
        zd_settings_fault(group.file, zd_group_location(group, "name"),
                          "a table can't be named \"%s\": use up to %d of A-Z, a-z, 0-9 and _, "
                          "and start with a letter",
                          name, ZD_TABLE_NAME_MAX);
    return name;
}

static void check_names(const lists *read)
{
    zd_settings *file = read->top.file;
    const char **names = zd_arena_alloc(file->arena, read->table_count, sizeof *names);
    for (size_t i = 0; i < read->table_count && !file->failed; i++) {
        zd_group table = open_table(read, i);
        names[i] = read_name(table);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcasecmp(names[earlier], names[i]) == 0)
                zd_settings_fault(file, table.setting, "the table \"%s\" is listed twice",
                                  names[i]);
    }
}

static zd_table *add_entry(zd_config *config, const char *name)
{
    zd_table *entry = &config->tables.items[config->tables.count];
    *entry = (zd_table){.name = name, .index = config->tables.count++, .reader = entry};
    return entry;
}

static void read_naming(zd_group group, zd_table *database)
{
    database->name_pattern = zd_group_text(group, "name", ZD_DEFAULT_NAME_PATTERN);
    database->exclude = zd_group_texts(group, "exclude");
    if (!zd_is_name_pattern(database->name_pattern))
        zd_settings_fault(group.file, zd_group_location(group, "name"),
                          "a database's 'name' takes A-Z, a-z, 0-9, _, {database}, {schema} and "
                          "{table}, not \"%s\"",
                          database->name_pattern);
}

/* The offsets are stored under this name. So an edit that may bring in other tables gives another
 * name, and has the topics read again. */
static const char *database_name(zd_arena *arena, const zd_table *database)
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    zd_buf_printf(&name, "databases[%s", database->source ? database->source : "*");
    ZD_EACH (glob, database->exclude)
        zd_buf_printf(&name, "%s%s", glob == database->exclude.items ? " except " : ", ", *glob);
    if (strcmp(database->name_pattern, ZD_DEFAULT_NAME_PATTERN) != 0)
        zd_buf_printf(&name, " as %s", database->name_pattern);
    zd_put_byte(&name, ']');
    return zd_arena_text(arena, zd_buf_text(&name));
}

static void read_additions(const lists *read, zd_group group, zd_table *database)
{
    zd_settings *file = group.file;
    database->additions.items = zd_arena_alloc(file->arena, read->table_count, sizeof(zd_table));
    for (size_t i = 0; i < read->table_count && !file->failed; i++) {
        zd_group own = open_table(read, i);
        if (!is_addition(read, own))
            continue;
        for (const char *const *name = ZD_NAMES(MESSAGE_SETTINGS); *name != NULL; name++)
            if (zd_group_has(own, *name))
                zd_settings_fault(file, zd_group_location(own, *name),
                                  "a discovered table has its database's '%s'; set it there",
                                  *name);
        zd_table *addition = &database->additions.items[database->additions.count++];
        *addition = (zd_table){.name = read_name(own),
                               .reader = database,
                               .name_pattern = database->name_pattern,
                               .exclude = database->exclude};
        own.inherited = group.setting;
        zd_read_table(own, read->flush, read->config, addition);
    }
}

static void read_database(const lists *read, const config_setting_t *setting)
{
    zd_settings *file = read->top.file;
    zd_group group = zd_group_open(file, setting,
                                   ZD_NAMES("topics", "source", "exclude", "name", "max_tables",
                                            MESSAGE_SETTINGS, COMMON_SETTINGS));
    if (file->failed)
        return;
    zd_table *database = add_entry(read->config, "");
    database->is_database = true;
    database->tables_max =
        zd_group_int(group, "max_tables", 1, tables_max_limit, tables_max_default);
    read_naming(group, database);
    zd_read_table(group, read->flush, read->config, database);
    database->name = database_name(file->arena, database);
    for (const zd_table *earlier = read->config->tables.items; earlier < database; earlier++)
        if (strcmp(earlier->name, database->name) == 0)
            zd_settings_fault(file, setting,
                              "line %d has the same 'source' and 'name'; list all their topics in "
                              "one entry, or give each another 'name'",
                              earlier->line);
    read_additions(read, group, database);
}

void zd_read_tables(zd_group top, zd_group flush, zd_config *config)
{
    lists read = {top, flush, config, zd_group_length(top, "tables"),
                  zd_group_length(top, "databases")};
    if (read.table_count + read.database_count == 0)
        zd_settings_fault(top.file, zd_group_location(top, "tables"),
                          "'tables' must list at least one table, or 'databases' a database");
    check_names(&read);
    config->tables.items =
        zd_arena_alloc(&config->arena, read.table_count + read.database_count, sizeof(zd_table));
    for (size_t i = 0; i < read.table_count && !top.file->failed; i++) {
        zd_group table = open_table(&read, i);
        if (!is_addition(&read, table))
            zd_read_table(table, flush, config, add_entry(config, read_name(table)));
    }
    for (size_t i = 0; i < read.database_count && !top.file->failed; i++)
        read_database(&read, zd_group_element(top, "databases", i));
}

bool zd_config_has_databases(const zd_config *config)
{
    return config->tables.items[config->tables.count - 1].is_database;
}

const zd_table *zd_database_settings(const zd_table *database, const char *name)
{
    ZD_EACH (addition, database->additions)
        if (strcasecmp(addition->name, name) == 0)
            return addition;
    return database;
}

bool zd_fail_no_table(const zd_config *config, const zd_nearest *nearest, zd_error *err)
{
    if (zd_nearest_is_close(nearest))
        return zd_fail_usage(err, "%s has no table \"%s\"; did you mean \"%s\"?", config->path,
                             nearest->wanted, nearest->name);
    return zd_fail_usage(err, "%s has no table \"%s\"; %s", config->path, nearest->wanted,
                         zd_config_has_databases(config)
                             ? "`zipperd tables` lists those that are discovered so far"
                             : "use a name from its 'tables'");
}

static bool may_give_name(const zd_table *database, const char *name)
{
    ZD_SCOPED(zd_text_free) char *glob = zd_table_name_glob(database);
    return fnmatch(glob, name, 0) == 0;
}

bool zd_config_settings(const zd_config *config, const char *name, zd_table *out, zd_error *err)
{
    zd_nearest nearest = {.wanted = name};
    const zd_table *database = NULL;
    ZD_EACH (table, config->tables) {
        if (!table->is_database && strcmp(table->name, name) == 0) {
            *out = *table;
            return true;
        }
        if (!table->is_database)
            zd_nearest_offer(&nearest, table->name);
        else if (database == NULL || (!may_give_name(database, name) && may_give_name(table, name)))
            database = table;
    }
    if (database == NULL || !zd_name_is_valid(name))
        return zd_fail_no_table(config, &nearest, err);
    *out = *zd_database_settings(database, name);
    out->name = name;
    out->is_database = false;
    return true;
}
