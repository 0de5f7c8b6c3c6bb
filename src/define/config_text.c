/* Prints a draft as the text of a config file. */
#include "draft.h"
#include "quoting.h"

static bool is_ascii(const char *text)
{
    while (*text != '\0' && (*text & 0x80) == 0)
        text++;
    return *text == '\0';
}

static void put_comment(zd_buf *out, const char *text)
{
    zd_buf_printf(out, "  # ");
    zd_put_comment_text(out, text);
}

static void put_source(zd_buf *out, const zd_draft_table *table)
{
    ZD_SCOPED(zd_buf_free) zd_buf glob = {0};
    if (table->database != NULL) {
        zd_put_glob_literal(&glob, table->database);
        zd_put_byte(&glob, '.');
    }
    zd_put_glob_literal(&glob, table->source);
    zd_put_setting(out, "  ", "source", zd_buf_text(&glob));
    zd_put_byte(out, '\n');
}

static void put_topics(zd_buf *out, const zd_draft_table *table)
{
    if (table->topic != NULL) {
        zd_buf_printf(out, "  topics = [\"%s\"];  # guess: the producer's default\n", table->topic);
        return;
    }
    zd_buf_printf(out, "  topics = [\"^(.*[.])?");
    zd_put_as_in_topic(out, table->source);
    zd_buf_printf(out, "$\"];  # guess: any topic that is named after the table\n");
}

static void put_key(zd_buf *out, const zd_draft_table *table, bool placeholder_key)
{
    if (table->key_basis == ZD_KEY_NONE) {
        if (placeholder_key)
            zd_buf_printf(out, "  key = [\"%s\"];\n", table->columns.items[0].name);
        zd_buf_printf(out,
                      "  # key = [\"...\"];  # required: the columns that tell the rows apart\n");
        return;
    }
    zd_buf_printf(out, "  key = [");
    ZD_EACH (index, table->key)
        zd_buf_printf(out, "%s\"%s\"", index == table->key.items ? "" : ", ",
                      table->columns.items[*index].name);
    zd_buf_printf(out, "];  # %s%s\n",
                  table->key_basis == ZD_KEY_DECLARED ? "" : "guess: ", table->key_reason);
}

static void put_guess(zd_buf *out, const char *setting, zd_guess guess, const char *meaning)
{
    if (guess.column != NULL)
        zd_buf_printf(out, "  %s = \"%s\";  # %s%s\n", setting, guess.column->name,
                      guess.certain ? "" : "guess: ", guess.reason);
    else
        zd_buf_printf(out, "  # %s = \"...\";  # found no column that says when a row was %s\n",
                      setting, meaning);
}

static void put_deleted_when(zd_buf *out, zd_guess guess)
{
    if (guess.column == NULL)
        return;
    zd_put_setting(out, "  deleted_when = { ", "field", guess.column->field);
    zd_buf_printf(out, " in = [%s]; };  # guess: %s\n",
                  guess.column->as.type.kind == ZD_STRING ? "\"1\", \"Y\", \"y\"" : "1",
                  guess.reason);
}

/* As text, a decimal with a scale always has a point, so "1234" can only be base64. Without a scale
 * it could be either, and only the user knows. */
static void put_decimals(zd_buf *out, const zd_draft_table *table)
{
    bool any = false, whole = false;
    ZD_EACH (column, table->columns)
        if (column->as.type.kind == ZD_DECIMAL && !column->as.huge_integer) {
            any = true;
            whole |= column->as.type.scale == 0;
        }
    if (any)
        zd_buf_printf(out, "  %sdecimals = \"base64\";  # for Debezium without schemas%s\n",
                      whole ? "# " : "", whole ? ", unless decimal.handling.mode is string" : "");
}

static void put_column(zd_buf *out, const zd_draft_column *column, bool last)
{
    zd_put_setting(out, "    { ", "name", column->name);
    if (strcmp(column->name, column->field) != 0)
        zd_put_setting(out, " ", "from", column->field);
    zd_put_setting(out, " ", "type", zd_type_name(column->as.type).text);
    if (column->as.reading != NULL)
        zd_buf_printf(out, " %s;", column->as.reading);
    if (column->as.length > 0)
        zd_buf_printf(out, " length = %d;", column->as.length);
    if (column->doc != NULL || !is_ascii(column->field))
        zd_put_setting(out, " ", "doc", column->doc ? column->doc : column->field);
    zd_buf_printf(out, " }%s", last ? "" : ",");
    if (column->as.note != NULL)
        put_comment(out, column->as.note);
    zd_put_byte(out, '\n');
}

static void put_table(zd_buf *out, const zd_draft_table *table, bool placeholder_key)
{
    zd_put_setting(out, "{\n  ", "name", table->name);
    if (table->doc != NULL)
        put_comment(out, table->doc);
    zd_put_byte(out, '\n');
    put_topics(out, table);
    if (table->log_is_utc)
        zd_buf_printf(out, "  log_timezone = \"UTC\";  # guess: op_ts is not on the rows' clock\n");
    if (!table->any_source)
        put_source(out, table);
    if (table->plain_rows)
        zd_buf_printf(out, "  format = \"rows\";\n");
    put_key(out, table, placeholder_key);
    put_guess(out, "time", table->time, "last changed");
    put_guess(out, "created", table->created, "created");
    put_deleted_when(out, table->deleted);
    if (table->unsure_decimals)
        put_decimals(out, table);
    zd_buf_printf(out, "  outputs = [\"zipper\"];  # also \"latest\" and \"changes\"\n");
    if (table->note != NULL) {
        put_comment(out, table->note);
        zd_put_byte(out, '\n');
    }
    zd_buf_printf(out, "  columns = (\n");
    ZD_EACH (column, table->columns)
        put_column(out, column, column + 1 == table->columns.items + table->columns.count);
    zd_buf_printf(out, "  );\n}");
}

static void put_config(zd_buf *out, const zd_draft *draft, bool placeholder_keys)
{
    zd_buf_printf(
        out,
        "# Written by `zipperd init`. Look over each guess, then run `zipperd check`.\n"
        "state_dir = \"var/state\";\n"
        "output_dir = \"var/out\";\n"
        "timezone = \"%s\";  # guess: %s\n"
        "kafka = { brokers = \"localhost:9092\"; };\n\n"
        "tables = (",
        draft->timezone ? draft->timezone : "UTC",
        draft->timezone
            ? "by how far the rows' times are from the log's; a name such as \"Asia/Shanghai\" also follows summer time"
            : "make it the zone of the source's clock, such as \"Asia/Shanghai\"");
    ZD_EACH (table, draft->tables) {
        zd_buf_printf(out, "%s", table == draft->tables.items ? "" : ", ");
        put_table(out, table, placeholder_keys);
    }
    zd_buf_printf(out, ");\n");
}

zd_config *zd_draft_parse(const zd_draft *draft, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    put_config(&text, draft, true);
    zd_config *config = zd_config_parse("config", zd_buf_slice(&text), err);
    if (config == NULL)
        zd_fail_within(err, "%s makes no valid config", draft->file_name);
    return config;
}

static bool report_keys(const zd_draft *draft, zd_error *err)
{
    size_t keyless = 0;
    ZD_EACH (table, draft->tables) {
        if (table->key_basis == ZD_KEY_WEAK_GUESS)
            zd_console_log(
                draft->console, ZD_WARNING,
                "the key of \"%s\" is a guess: make sure that it is unique in the source, "
                "since rows that share a key become one",
                table->name);
        if (table->key_basis == ZD_KEY_NONE) {
            zd_console_log(draft->console, ZD_WARNING, "found no key for \"%s\": %s", table->name,
                           table->key_reason);
            keyless++;
        }
    }
    return keyless == 0 ||
           zd_fail(err,
                   "the config was printed, but it lacks the key of %s. Set each 'key' to columns "
                   "that are unique together and never null, or take the table out",
                   zd_count_of(keyless, "table").text);
}

bool zd_draft_print(const zd_draft *draft, zd_buf *out, zd_error *err)
{
    zd_config *config = zd_draft_parse(draft, err);
    if (config == NULL)
        return false;
    zd_config_free(config);
    put_config(out, draft, false);
    return report_keys(draft, err);
}
