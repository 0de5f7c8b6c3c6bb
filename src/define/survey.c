/* Samples a broker's topics, and notes the source tables in each. */
#include "survey.h"

#include "evidence.h"

#include "../decode/avro_decoder.h"
#include "../decode/declared_key.h"
#include "../decode/image.h"
#include "../decode/mongodb.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/ingest/sample.h"
#include "zipperd/input/kafka.h"

#include <fnmatch.h>
#include <stdlib.h>

static const int64_t request_timeout = 5 * ZD_SECOND;

/* These bound the memory for one message. A larger message counts as unreadable. */
enum { json_nodes_max = 1 << 19, avro_values_max = 1 << 16 };
/* Matching field names is slow, and this many rows settle the time zone. */
enum { clock_votes_max = 1000 };

typedef struct {
    int64_t offset;
    size_t votes;
} clock_candidate;

/* What it has parsed is valid until it parses again. */
typedef struct {
    zd_json_parser *json;
    zd_avro_decoder *avro;
    zd_mongodb_reader *mongodb;
    zd_buf padded;
} parser;

typedef struct {
    const zd_table *reader;
    zd_survey *survey;
    zd_kafka *kafka;
    zd_registry *registry;
    parser values, keys;
    const zd_delivery *delivery; /* the current message */
    ZD_LIST(clock_candidate) clocks;
    size_t clock_votes;
} surveyor;

static parser parser_new(zd_registry *registry)
{
    return (parser){.json = zd_json_parser_new(json_nodes_max),
                    .avro = zd_avro_decoder_new(registry, avro_values_max),
                    .mongodb = zd_mongodb_reader_new(json_nodes_max)};
}

static void parser_free(parser *p)
{
    zd_avro_decoder_free(p->avro);
    zd_json_parser_free(p->json);
    zd_mongodb_reader_free(p->mongodb);
    zd_buf_free(&p->padded);
}

static zd_outcome parse(parser *p, zd_slice bytes, zd_schema_id header_id, zd_contents *out,
                        zd_fault *fault)
{
    p->padded.len = 0;
    zd_put(&p->padded, bytes);
    memset(zd_buf_reserve(&p->padded, ZD_MESSAGE_PADDING), 0, ZD_MESSAGE_PADDING);
    if (zd_is_avro(bytes, header_id))
        return zd_avro_decode(p->avro, zd_buf_slice(&p->padded), header_id, out, fault);
    *out =
        (zd_contents){.payload = zd_json_parse(p->json, zd_buf_slice(&p->padded), &fault->error)};
    if (out->payload == NULL)
        return ZD_REFUSED;
    zd_contents_unwrap(out);
    return ZD_READ;
}

static void surveyor_free(surveyor *s)
{
    zd_kafka_close(s->kafka);
    parser_free(&s->values);
    parser_free(&s->keys);
    zd_registry_free(s->registry);
    free(s->clocks.items);
}

void zd_survey_free(zd_survey *survey)
{
    ZD_EACH (topic, survey->topics)
        free(topic->tables.items);
    free(survey->topics.items);
    zd_arena_free(&survey->arena);
}

/* Returns ZD_TOPIC_EMPTY for a topic that only its messages can identify. */
static zd_topic_kind kind_by_name(const char *name)
{
    if (fnmatch("__debezium-heartbeat.*", name, 0) == 0)
        return ZD_TOPIC_HEARTBEATS;
    bool is_internal = fnmatch("__*", name, 0) == 0 || fnmatch("_confluent*", name, 0) == 0 ||
                       fnmatch(ZD_INTERNAL_TOPIC_PREFIX "*", name, 0) == 0 ||
                       strcmp(name, "_schemas") == 0;
    return is_internal ? ZD_TOPIC_INTERNAL : ZD_TOPIC_EMPTY;
}

/* Connect's topics have no fixed names, and a source table may have a similar one. So this only
 * explains a topic that has no rows. */
static bool sounds_like_connect(const char *name)
{
    return fnmatch("*connect*[._-]offset*", name, 0) == 0 ||
           fnmatch("*connect*[._-]config*", name, 0) == 0 ||
           fnmatch("*connect*[._-]status*", name, 0) == 0;
}

static void add_clock_vote(surveyor *s, int64_t offset)
{
    ZD_EACH (candidate, s->clocks)
        if (candidate->offset == offset) {
            candidate->votes++;
            return;
        }
    ZD_PUSH(s->clocks, (clock_candidate){offset, 1});
}

/* A wall-clock time that the change itself has set shows the offset of the source's time zone. */
static void note_clocks(surveyor *s, zd_seen_table *table, const zd_envelope *envelope,
                        const zd_json *row)
{
    if (!zd_json_is(row, ZD_JSON_OBJECT) || s->clock_votes >= clock_votes_max)
        return;
    zd_member_finder types = {.parent = envelope->types};
    ZD_JSON_EACH (value, row) {
        zd_evidence evidence = {0};
        zd_evidence_add(&evidence, envelope, value, zd_member_finder_find(&types, value->key));
        /* GoldenGate's log time names no zone. If it equals the row's time, neither shows the zone.
         */
        bool by_goldengate = envelope->producer == ZD_BY_GOLDENGATE;
        if (!evidence.has_clock_offset || (by_goldengate && evidence.clock_offset == 0))
            continue;
        ZD_SCOPED(zd_text_free)
        char *field = zd_format("%.*s", (int)value->key.len, value->key.data);
        if (zd_sounds_like_write_time(field, envelope->change.op == ZD_INSERT) &&
            zd_evidence_infer_type(&evidence, field, envelope->producer).type.kind == ZD_DATETIME) {
            add_clock_vote(s, evidence.clock_offset);
            s->clock_votes++;
            table->log_is_utc = by_goldengate;
        }
    }
}

static const char *likeliest_timezone(const surveyor *s)
{
    const clock_candidate *best = NULL;
    ZD_EACH (candidate, s->clocks)
        if (best == NULL || candidate->votes > best->votes)
            best = candidate;
    return best ? zd_offset_zone_name(&s->survey->arena, best->offset) : NULL;
}

static zd_seen_table *seen_table(surveyor *s, zd_seen_topic *topic, const zd_envelope *envelope)
{
    ZD_EACH (table, topic->tables)
        if (zd_slice_is(envelope->table, table->name) &&
            zd_slice_is(envelope->schema, table->schema) &&
            zd_slice_is(envelope->database, table->database))
            return table;
    zd_arena *arena = &s->survey->arena;
    zd_seen_table table = {
        .database = zd_arena_copy(arena, envelope->database.data, envelope->database.len),
        .schema = zd_arena_copy(arena, envelope->schema.data, envelope->schema.len),
        .name = zd_arena_copy(arena, envelope->table.data, envelope->table.len),
        .server = envelope->change.family == ZD_CAPTURED ? envelope->change.server : 0,
    };
    return ZD_PUSH(topic->tables, table);
}

static zd_contents read_key(void *context, const zd_envelope *envelope)
{
    surveyor *s = context;
    zd_contents key;
    zd_fault ignored; /* a key that cannot be read names no field */
    const zd_delivery *delivery = s->delivery;
    if (delivery->key.len == 0 ||
        parse(&s->keys, delivery->key, delivery->header_ids.key, &key, &ignored) != ZD_READ)
        return (zd_contents){0};
    if (envelope->documents)
        zd_mongodb_expand_key(s->keys.mongodb, &key);
    return key;
}

static bool names_a_key(surveyor *s, const zd_envelope *envelope, const zd_json *row)
{
    zd_parsed_message parsed = {.envelope = envelope, .read_key = read_key, .context = s};
    zd_key_fields fields = {0};
    zd_read_declared_key(&parsed, &fields);
    if (row != NULL && !zd_row_has_fields(row, &fields))
        fields.count = 0;
    free(fields.items);
    return fields.count > 0;
}

static zd_topic_kind note_event(surveyor *s, zd_seen_topic *topic, const zd_contents *message)
{
    zd_envelope envelope;
    zd_error ignored; /* `check` gives the reasons */
    if (!zd_envelope_read(message, ZD_AUTO, NULL, &envelope, &ignored))
        return ZD_TOPIC_OTHER;
    if (envelope.skipped)
        return envelope.skip == ZD_SKIP_HEARTBEAT     ? ZD_TOPIC_HEARTBEATS
               : envelope.skip == ZD_SKIP_TRANSACTION ? ZD_TOPIC_TRANSACTIONS
               : envelope.skip == ZD_SKIP_DDL         ? ZD_TOPIC_DDL
                                                      : ZD_TOPIC_EMPTY;
    if (envelope.table.len == 0 || envelope.timed_by_row)
        return ZD_TOPIC_BARE_ROWS;
    if (envelope.rows == NULL)
        return ZD_TOPIC_EMPTY;

    const zd_json *row =
        envelope.rows->type == ZD_JSON_ARRAY ? zd_json_element(envelope.rows, 0) : envelope.rows;
    zd_seen_table *table = seen_table(s, topic, &envelope);
    table->has_key = table->has_key || names_a_key(s, &envelope, row);
    table->lacks_types |= envelope.producer == ZD_BY_DEBEZIUM && envelope.types == NULL;
    note_clocks(s, table, &envelope, row);
    return ZD_TOPIC_ROWS;
}

static int compare_to_topic(const void *name, const void *topic)
{
    return strcmp(name, ((const zd_seen_topic *)topic)->name);
}

static bool take_message(void *context, const zd_delivery *delivery, zd_error *err)
{
    surveyor *s = context;
    zd_seen_topic *topic = bsearch(delivery->topic, s->survey->topics.items,
                                   s->survey->topics.count, sizeof *topic, compare_to_topic);
    if (delivery->value.len == 0)
        return true;
    zd_contents message;
    zd_fault fault;
    zd_outcome outcome =
        parse(&s->values, delivery->value, delivery->header_ids.value, &message, &fault);
    if (outcome == ZD_UNAVAILABLE)
        return zd_fail(err, "cannot read the topic %s: %s", topic->name, fault.error.text);

    zd_topic_kind kind = ZD_TOPIC_OTHER;
    if (outcome == ZD_READ) {
        s->delivery = delivery;
        zd_mongodb_expand_event(s->values.mongodb, &message);
        kind = note_event(s, topic, &message);
    } else if (s->registry == NULL && zd_is_avro(delivery->value, delivery->header_ids.value)) {
        kind = ZD_TOPIC_AVRO;
    }
    topic->unreadable +=
        kind == ZD_TOPIC_OTHER || kind == ZD_TOPIC_BARE_ROWS || kind == ZD_TOPIC_AVRO;
    topic->kind = ZD_MAX(topic->kind, kind);
    return true;
}

static bool is_wanted(const void *reader, const char *topic)
{
    return reader == NULL || zd_table_reads_topic(reader, topic);
}

/* Adds every topic to the survey, and lists the partitions of those that need sampling. */
static bool list_topics(surveyor *s, zd_partition_offsets *to_sample, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets all = {0};
    if (!zd_kafka_partitions(s->kafka, is_wanted, s->reader, request_timeout, &all, err))
        return false;
    zd_seen_topic *topic = NULL;
    ZD_EACH (partition, all) {
        if (topic == NULL || strcmp(topic->name, partition->topic) != 0)
            topic = ZD_PUSH(s->survey->topics,
                            (zd_seen_topic){zd_arena_text(&s->survey->arena, partition->topic),
                                            .kind = kind_by_name(partition->topic)});
        if (topic->kind == ZD_TOPIC_EMPTY)
            zd_partition_offsets_add(to_sample, partition->topic, partition->partition,
                                     partition->offset);
    }
    return true;
}

static int compare_tables(const void *left, const void *right)
{
    const zd_seen_table *a = left, *b = right;
    int order = strcmp(zd_seen_qualifier(a), zd_seen_qualifier(b));
    return order ? order : strcmp(a->name, b->name);
}

static void finish_topics(zd_survey *survey, const zd_partition_offsets *ends)
{
    ZD_EACH (partition, *ends) {
        zd_seen_topic *topic = bsearch(partition->topic, survey->topics.items, survey->topics.count,
                                       sizeof *topic, compare_to_topic);
        if (partition->offset == ZD_UNKNOWN_OFFSET && topic->kind == ZD_TOPIC_EMPTY)
            topic->kind = ZD_TOPIC_UNAVAILABLE;
    }
    ZD_EACH (topic, survey->topics) {
        ZD_SORT(topic->tables, compare_tables);
        if (topic->kind == ZD_TOPIC_OTHER && sounds_like_connect(topic->name))
            topic->kind = ZD_TOPIC_CONNECT;
    }
}

bool zd_survey_take(const zd_config *config, const zd_table *reader, zd_survey *out, zd_error *err)
{
    ZD_SCOPED(surveyor_free)
    surveyor s = {reader, out, zd_kafka_open(config, err),
                  .registry = zd_registry_new(&config->kafka.registry)};
    s.values = parser_new(s.registry);
    s.keys = parser_new(s.registry);

    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets starts = {0};
    if (s.kafka == NULL || !list_topics(&s, &starts, err))
        return false;
    ZD_SCOPED(zd_partition_offsets_free)
    zd_partition_offsets ends = zd_partition_offsets_copy(&starts);
    if (!zd_kafka_available_offsets(s.kafka, &starts, ZD_EARLIEST, request_timeout, err) ||
        !zd_kafka_available_offsets(s.kafka, &ends, ZD_LATEST, request_timeout, err) ||
        !zd_kafka_sample(s.kafka, &starts, &ends, ZD_SAMPLE_MESSAGES, take_message, &s, err))
        return false;
    finish_topics(out, &ends);
    out->timezone = likeliest_timezone(&s);
    return true;
}
