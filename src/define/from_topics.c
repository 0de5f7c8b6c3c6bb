/* Drafts a config for whole databases from a broker's topics. */
#include "zipperd/define/define.h"

#include "database_drafts.h"
#include "kafka_properties.h"
#include "quoting.h"

#include "zipperd/base/file.h"

#include <stdlib.h>

enum { names_shown = 40, line_bytes_max = 110 };

/* Why a topic of each kind is left out. */
static const char *const reasons[ZD_TOPIC_KINDS] = {
    [ZD_TOPIC_INTERNAL] = "internal",
    [ZD_TOPIC_UNAVAILABLE] = "a partition has no leader",
    [ZD_TOPIC_EMPTY] = "no rows so far",
    [ZD_TOPIC_OTHER] = "not change events",
    [ZD_TOPIC_CONNECT] = "Kafka Connect's own",
    [ZD_TOPIC_HEARTBEATS] = "heartbeats",
    [ZD_TOPIC_TRANSACTIONS] = "transaction markers",
    [ZD_TOPIC_DDL] = "schema changes",
    [ZD_TOPIC_BARE_ROWS] = "flattened rows, which need db, table and source.ts_ms in add.fields",
    [ZD_TOPIC_AVRO] = "Avro, which needs --schema-registry",
};

typedef struct {
    const zd_topic_source *source;
    zd_names properties;
    zd_survey survey;
    zd_database_drafts databases;
} drafting;

static void drafting_free(drafting *work)
{
    zd_database_drafts_free(&work->databases);
    zd_survey_free(&work->survey);
    zd_names_free(&work->properties);
}

/* Writes nothing if there are no names. `margin` starts each line, and ends with the #. */
static void put_names(zd_buf *out, const char *margin, const char *label, const zd_names *names)
{
    if (names->count == 0)
        return;
    size_t line_start = out->len, shown = ZD_MIN(names->count, names_shown);
    zd_buf_printf(out, "%s %s:", margin, label);
    for (size_t i = 0; i < shown; i++) {
        if (out->len - line_start + strlen(names->items[i]) > line_bytes_max) {
            line_start = out->len + 1;
            zd_buf_printf(out, "\n%s  ", margin);
        }
        zd_put_byte(out, ' ');
        zd_put_comment_text(out, names->items[i]);
        zd_buf_printf(out, "%s", i + 1 < shown ? "," : "");
    }
    if (names->count > shown)
        zd_buf_printf(out, " and %zu more", names->count - shown);
    zd_put_byte(out, '\n');
}

static bool is_left_out(const drafting *work, const zd_seen_topic *topic)
{
    return !zd_drafts_read_topic(&work->databases, topic->name);
}

static void put_left_out(zd_buf *out, const drafting *work, const char *margin)
{
    for (zd_topic_kind kind = 0; kind < ZD_TOPIC_ROWS; kind++) {
        ZD_SCOPED(zd_names_free) zd_names names = {0};
        ZD_EACH (topic, work->survey.topics)
            if (topic->kind == kind && is_left_out(work, topic))
                ZD_PUSH(names, zd_format("%s", topic->name));
        ZD_SCOPED(zd_text_free) char *label = zd_format("Left out (%s)", reasons[kind]);
        put_names(out, margin, label, &names);
    }
}

/* Lists the topics that the entries read, although their samples gave no table or had strays. */
static void put_doubtful_topics(zd_buf *out, const drafting *work)
{
    ZD_SCOPED(zd_names_free) zd_names empty = {0}, avro = {0}, unreadable = {0};
    ZD_EACH (topic, work->survey.topics) {
        zd_names *list = topic->kind == ZD_TOPIC_AVRO   ? &avro
                         : topic->unreadable > 0        ? &unreadable
                         : topic->kind != ZD_TOPIC_ROWS ? &empty
                                                        : NULL;
        if (list != NULL && !is_left_out(work, topic))
            ZD_PUSH(*list, zd_format("%s", topic->name));
    }
    put_names(out, "#", "Included, but with no rows in the sample", &empty);
    put_names(out, "#", "Included, but not examined, since Avro needs --schema-registry", &avro);
    put_names(out, "#",
              "Included, but some messages will be dead letters; `zipperd check` says why",
              &unreadable);
}

static bool needs_registry(const drafting *work)
{
    ZD_EACH (topic, work->survey.topics)
        if (topic->kind == ZD_TOPIC_AVRO && !is_left_out(work, topic))
            return true;
    return false;
}

/* Confluent's default port, on the host of the first broker. */
static char *guess_registry(const char *brokers)
{
    zd_slice first = {brokers, strcspn(brokers, ",")};
    const char *scheme_end = memmem(first.data, first.len, "://", 3);
    if (scheme_end != NULL)
        first = zd_slice_from(first, (size_t)(scheme_end + 3 - first.data));
    const char *colon = memrchr(first.data, ':', first.len);
    if (colon != NULL && first.data[first.len - 1] != ']')
        first.len = (size_t)(colon - first.data);
    return zd_format("http://%.*s:8081", (int)first.len, first.data);
}

static void put_kafka(zd_buf *out, const drafting *work, bool with_secrets)
{
    const zd_topic_source *source = work->source;
    zd_put_setting(out, "kafka = { ", "brokers", source->brokers);
    zd_put_kafka_properties(out, &work->properties, with_secrets);
    if (source->registry != NULL) {
        zd_put_setting(out, " ", "schema_registry", source->registry);
    } else if (needs_registry(work)) {
        ZD_SCOPED(zd_text_free) char *url = guess_registry(source->brokers);
        zd_put_setting(out, " ", "schema_registry", url);
        zd_buf_printf(out, " };  # guess: the registry's usual port, not tried\n");
        return;
    }
    zd_buf_printf(out, " };\n");
}

static void put_seen_tables(zd_buf *out, const zd_database_draft *draft)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool lacks_types = false;
    ZD_EACH (table, draft->tables) {
        ZD_PUSH(names, zd_format("%s", (*table)->name));
        lacks_types |= (*table)->lacks_types;
    }
    put_names(out, "  #", "Tables seen", &names);
    if (lacks_types)
        zd_buf_printf(
            out,
            "  # Some messages have no schema, so their decimals stay base64 and their times stay numbers.\n"
            "  # For true types, set value.converter.schemas.enable = true in the connector.\n");
}

static void put_database(zd_buf *out, const zd_database_draft *draft)
{
    zd_buf_printf(out, "{\n");
    put_seen_tables(out, draft);
    zd_buf_printf(out, "  topics = [");
    ZD_EACH (topic, draft->topics) {
        zd_buf_printf(out, "%s", topic > draft->topics.items ? ", " : "");
        zd_put_config_string(out, *topic);
    }
    zd_buf_printf(out, "];%s\n",
                  draft->tables.count == 0 ? "  # guess: by the topics' names"
                  : draft->misses_new_topics
                      ? "  # no pattern fits these, so add each new table's topic"
                      : "");

    ZD_SCOPED(zd_buf_free) zd_buf glob = {0};
    zd_put_glob_literal(&glob, draft->qualifier);
    zd_buf_printf(&glob, "%s*", glob.len > 0 ? "." : "");
    zd_put_setting(out, "  ", "source", zd_buf_text(&glob));
    zd_put_byte(out, '\n');
    bool log_is_utc = false;
    ZD_EACH (table, draft->tables)
        log_is_utc |= (*table)->log_is_utc;
    if (log_is_utc)
        zd_buf_printf(out,
                      "  log_timezone = \"UTC\";  # guess: op_ts differs from the rows' times\n");
    if (*draft->prefix != '\0')
        zd_buf_printf(out,
                      "  name = \"%s{schema}_{table}\";  # guess: another entry's database has the "
                      "same name, but other rows\n",
                      draft->prefix);
    zd_put_byte(out, '}');
}

static char *table_name(const zd_database_draft *draft, const zd_seen_table *table)
{
    ZD_SCOPED(zd_text_free) char *pattern = zd_format("%s{schema}_{table}", draft->prefix);
    return zd_table_name_for(&(zd_table){.name_pattern = pattern},
                             (zd_source_name){zd_slice_of(table->database),
                                              zd_slice_of(table->schema),
                                              zd_slice_of(table->name)});
}

static void put_keyless_tables(zd_buf *out, const zd_database_drafts *databases)
{
    const char *before_entry =
        "\n# The messages of these tables name no key, so their rows wait as dead letters. To give one a key,\n"
        "# uncomment its entry, and replace \"id\" with columns that are unique together and never null.\n"
        "# tables = (\n";
    bool any = false;
    ZD_EACH (draft, *databases) {
        ZD_EACH (table, draft->tables) {
            if ((*table)->has_key)
                continue;
            ZD_SCOPED(zd_text_free) char *name = table_name(draft, *table);
            zd_buf_printf(out, "%s#   { name = \"%s\"; key = [\"id\"]; }",
                          any ? ",\n" : before_entry, name);
            any = true;
        }
    }
    if (any)
        zd_buf_printf(out, "\n# );\n");
}

static void put_config(zd_buf *out, const drafting *work, bool with_secrets)
{
    const char *timezone = work->survey.timezone;
    zd_buf_printf(
        out,
        "# Written by `zipperd init`. Look over each guess, then start `zipperd run`.\n"
        "state_dir = \"var/state\";\n"
        "output_dir = \"var/out\";\n"
        "timezone = \"%s\";  # guess: %s\n"
        "flush = { format = \"parquet\"; };\n",
        timezone ? timezone : "UTC",
        timezone
            ? "by how far the rows' times are from the log's; a name such as \"Asia/Shanghai\" also follows summer time"
            : "make it the zone of the source's clock, such as \"Asia/Shanghai\"");
    put_kafka(out, work, with_secrets);

    zd_buf_printf(out, "\n# Each source table that an entry matches becomes a table, also one that "
                       "is created later.\ndatabases = (");
    ZD_EACH (draft, work->databases) {
        zd_buf_printf(out, "%s", draft > work->databases.items ? ", " : "");
        put_database(out, draft);
    }
    zd_buf_printf(out, ");\n");
    put_keyless_tables(out, &work->databases);

    ZD_SCOPED(zd_buf_free) zd_buf topics = {0};
    put_doubtful_topics(&topics, work);
    put_left_out(&topics, work, "#");
    if (topics.len > 0)
        zd_buf_printf(out, "\n%s", zd_buf_text(&topics));
}

/* The survey's settings go through the config's parser, for its defaults and its checks. */
static zd_config *survey_config(const drafting *work, zd_error *err)
{
    const zd_topic_source *source = work->source;
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    put_kafka(&text, work, true);
    zd_buf_printf(&text, "databases = ({ topics = [");
    zd_put_config_string(&text, source->topic ? source->topic : "^");
    zd_buf_printf(&text, "]; });");
    return zd_config_parse("the options of init", zd_buf_slice(&text), err);
}

static bool fail_for_no_rows(const drafting *work, zd_error *err)
{
    const zd_topic_source *source = work->source;
    if (work->survey.topics.count == 0 && source->topic != NULL)
        return zd_fail(err, "Kafka at %s has no topic %s; correct --topic, or leave it out",
                       source->brokers, source->topic);
    ZD_SCOPED(zd_buf_free) zd_buf left_out = {0};
    put_left_out(&left_out, work, "");
    return zd_fail(err,
                   "no topic of Kafka at %s has change events with rows. Start a connector, as "
                   "docs/getting-started/connectors.md describes, and try again%s%.*s",
                   source->brokers, left_out.len > 0 ? ".\n" : "",
                   (int)left_out.len - (left_out.len > 0), zd_buf_text(&left_out));
}

bool zd_config_from_topics(const zd_topic_source *source, zd_buf *out, zd_error *err)
{
    ZD_SCOPED(drafting_free) drafting work = {.source = source};
    if (source->properties != NULL &&
        !zd_read_kafka_properties(source->properties, &work.properties, err))
        return false;
    zd_config *config = survey_config(&work, err);
    bool ok = config != NULL && zd_survey_take(config, source->topic ? config->tables.items : NULL,
                                               &work.survey, err);
    zd_config_free(config);
    if (!ok)
        return false;
    work.databases = zd_draft_databases(&work.survey);
    if (work.databases.count == 0)
        return fail_for_no_rows(&work, err);
    /* The draft is tried with its secrets, since their environment variables are not set yet. */
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    put_config(&text, &work, true);
    config = zd_config_parse("config", zd_buf_slice(&text), err);
    if (config == NULL)
        return zd_fail_within(err, "the topics of Kafka at %s make no valid config",
                              source->brokers);
    zd_config_free(config);
    put_config(out, &work, false);
    return true;
}
