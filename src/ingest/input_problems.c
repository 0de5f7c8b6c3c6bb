/* Builds the problems that concern Kafka and the schema registry. */
#include "input_problems.h"

#include <inttypes.h>
#include <stdlib.h>

void zd_add_kafka_down(zd_problems *problems, const char *cause)
{
    zd_problems_add(problems, (zd_problem){ZD_PROBLEM_KAFKA_DOWN, NULL, cause,
                                           "Check the brokers, the network and the kafka settings. "
                                           "Ingestion resumes by itself when Kafka answers."});
}

void zd_add_intake_stalled(zd_problems *problems, const char *cause)
{
    zd_problems_add(
        problems,
        (zd_problem){
            ZD_PROBLEM_INTAKE_STALLED, NULL, cause,
            "The log has more. Check Kafka's brokers and ACLs and, in a cluster, the nodes and their groups. Ingestion resumes when the cause is fixed."});
}

const char zd_registry_pause[] = "ingestion is paused until the schema registry answers";

void zd_add_registry_pause(zd_problems *problems)
{
    zd_problems_add(problems, (zd_problem){ZD_PROBLEM_INTAKE_STALLED, NULL, zd_registry_pause,
                                           "Check the registry and its settings; the log has the "
                                           "cause. Ingestion resumes by itself when it answers."});
}

static const struct {
    const char *state, *action;
} waits[] = {
    [ZD_WAITS_FOR_LEADER] = {"no leader that answers",
                             "Bring back the broker that holds the partition. Other partitions are "
                             "still read, and this one resumes by itself."},
    [ZD_WAITS_FOR_MESSAGES] = {"unread messages, and none is being read",
                               "Look for the cause in the log. Check that this client may read the "
                               "topic, and that the state's disk and the schema registry answer."},
    [ZD_WAITS_FOR_REBUILD] = {"unread messages, and ingestion is paused",
                              "Wait for `zipperd backfill --rebuild` to finish, or interrupt it."},
};

static zd_error describe_waiting(const zd_partition_offsets *waiting, zd_wait_cause cause)
{
    const zd_partition_offset *first = waiting->items;
    zd_error text;
    if (waiting->count == 1)
        zd_fail(&text, "%s[%d] has %s", first->topic, first->partition, waits[cause].state);
    else
        zd_fail(&text, "%s[%d] and %s have %s", first->topic, first->partition,
                zd_count_of(waiting->count - 1, "more partition").text, waits[cause].state);
    return text;
}

void zd_add_waiting_partitions(zd_problems *problems, const zd_config *config,
                               const zd_partition_offsets *waiting, zd_wait_cause cause)
{
    ZD_EACH (table, config->tables) {
        ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets own = {0};
        ZD_EACH (partition_offset, *waiting)
            if (zd_table_reads_topic(table, partition_offset->topic))
                zd_partition_offsets_add(&own, partition_offset->topic, partition_offset->partition,
                                         0);
        if (own.count > 0)
            zd_problems_add(problems,
                            (zd_problem){ZD_PROBLEM_INTAKE_STALLED, table->name,
                                         describe_waiting(&own, cause).text, waits[cause].action});
    }
}

static bool reads_any(const zd_table *table, const zd_partition_offsets *present)
{
    ZD_EACH (partition_offset, *present)
        if (zd_table_reads_topic(table, partition_offset->topic))
            return true;
    return false;
}

void zd_add_missing_topics(zd_problems *problems, const zd_ingest_state *state,
                           const zd_partition_offsets *present, const zd_offset_map *cursors)
{
    ZD_EACH (table, state->config->tables) {
        const zd_schema *schema = zd_catalog_schema(state->catalog, table);
        if (schema == NULL || table->topics.count == 0)
            continue;
        ZD_SCOPED(zd_names_free) zd_names missing = zd_missing_topics(schema, present, cursors);
        ZD_EACH (topic, missing) {
            ZD_SCOPED(zd_text_free)
            char *message = zd_format("Kafka has no topic %s, so no day completes", *topic);
            zd_problems_add(
                problems,
                (zd_problem){ZD_PROBLEM_TOPIC_MISSING, table->name, message,
                             "Check the name, the connector, and that this client may describe the "
                             "topic. If it is gone for good, change `topics` to leave it out."});
        }
        if (missing.count == 0 && !reads_any(table, present))
            zd_problems_add(problems,
                            (zd_problem){ZD_PROBLEM_TOPIC_MISSING, table->name,
                                         "no topic in Kafka matches `topics`",
                                         "Check the pattern, the connector, and that this client "
                                         "may describe the topics."});
    }
}

zd_error zd_describe_missed(const zd_missed *missed)
{
    zd_error text;
    if (missed->recreated)
        zd_fail(&text,
                "%s was made again or truncated, so any messages that \"%s\" had not read from it "
                "are lost",
                missed->topic, missed->table->name);
    else
        zd_fail(&text,
                "offsets %" PRId64 " to %" PRId64 " of %s[%d] were deleted before \"%s\" read them",
                missed->first, missed->end - 1, missed->topic, missed->partition,
                missed->table->name);
    return text;
}

static zd_problem missed_problem(const zd_missed *missed, const char *message)
{
    return (zd_problem){
        ZD_PROBLEM_MESSAGES_MISSED, missed->table->name, message,
        missed->recreated
            ? "If changes were lost, load them from an archive or take a new snapshot. Once the "
              "service has read the new topic, run `zipperd acknowledge messages_missed`."
            : "Load those changes from an archive, or take a new snapshot. Run the service with "
              "kafka.on_gap = \"continue\", and then `zipperd acknowledge messages_missed`."};
}

void zd_add_missed(zd_problems *problems, const zd_missed *missed)
{
    zd_error message = zd_describe_missed(missed);
    zd_problems_add(problems, missed_problem(missed, message.text));
}

bool zd_save_missed(const zd_ingest_state *state, const zd_missed *missed, zd_error *err)
{
    zd_error message = zd_describe_missed(missed);
    /* The subject names the gap's first offset. So a gap that grows replaces its saved problem, and
     * a later gap gets a new one. */
    ZD_SCOPED(zd_text_free)
    char *subject = missed->recreated ? zd_format("%s", missed->topic)
                                      : zd_format("%s[%d]@%" PRId64, missed->topic,
                                                  missed->partition, missed->first);
    return zd_problem_save(state->problems, missed_problem(missed, message.text), subject, err);
}
