/* Reads a range of each partition into the pipeline, and stops. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/decimal.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t broker_timeout = 10 * ZD_SECOND;

typedef struct {
    int64_t partition, offset;
} named_offset;

/* A time for every partition, or an offset for some. */
typedef struct {
    int64_t when;
    ZD_LIST(named_offset) offsets;
} bound;

static void bound_free(bound *limit)
{
    free(limit->offsets.items);
}

static bool parse_offsets(const char *text, bound *out)
{
    if (text[strspn(text, "0123456789:,")] != '\0')
        return false;
    for (;; text++) {
        size_t len = strcspn(text, ","), colon = strcspn(text, ":");
        named_offset *named = ZD_PUSH(out->offsets, (named_offset){0});
        if (colon >= len || !zd_parse_long((zd_slice){text, colon}, &named->partition) ||
            !zd_parse_long((zd_slice){text + colon + 1, len - colon - 1}, &named->offset))
            return false;
        text += len;
        if (*text == '\0')
            return true;
    }
}

static bool parse_bound(const zd_config *config, const char *flag, const char *text,
                        int64_t otherwise, bound *out, zd_error *err)
{
    out->when = otherwise;
    if (text == NULL || parse_offsets(text, out))
        return true;
    if (strcmp(text, "earliest") == 0 || strcmp(text, "latest") == 0) {
        out->when = text[0] == 'e' ? ZD_EARLIEST : ZD_LATEST;
        return true;
    }
    if (zd_instant_parse(zd_slice_of(text), config->zone, &out->when, err))
        return true;
    return zd_fail_usage(
        err,
        "%s takes earliest, latest, a time such as \"2024-10-04 12:00:00\", or PARTITION:OFFSET, not \"%s\"",
        flag, text);
}

static const named_offset *find_offset(const bound *limit, int32_t partition)
{
    ZD_EACH (named, limit->offsets)
        if (named->partition == partition)
            return named;
    return NULL;
}

typedef struct {
    zd_ingest *ingest;
    zd_job *job;
    const zd_replay_options *options;
    zd_console *console;
    bound from, to;
    zd_kafka *kafka;
    zd_partitions partitions;
    size_t unfinished;
    uint64_t total, read;
} replay;

static bool check_named_partitions(const replay *work, const bound *limit, zd_error *err)
{
    const zd_partition_offsets *offsets = &work->partitions.offsets;
    if (limit->offsets.count > 0 &&
        strcmp(offsets->items[0].topic, offsets->items[offsets->count - 1].topic) != 0)
        return zd_fail_usage(err, "an offset is of one topic, but there are several; add --topic");
    ZD_EACH (named, limit->offsets)
        if ((uint64_t)named->partition >= offsets->count)
            return zd_fail_usage(err, "%s has no partition %" PRId64 "; it has %zu",
                                 offsets->items[0].topic, named->partition, offsets->count);
    return true;
}

static bool find_partitions(replay *work, zd_error *err)
{
    zd_partitions *partitions = &work->partitions;
    const char *brokers = work->ingest->config->kafka.brokers;
    if (!zd_partitions_find(partitions, work->kafka, broker_timeout, err))
        return false;
    const char *missing = zd_partitions_missing_topic(partitions);
    if (partitions->count == 0)
        return missing
                   ? zd_fail(err, "Kafka at %s has no topic \"%s\"", brokers, missing)
                   : zd_fail(err, "no topic of Kafka at %s matches the tables' `topics`", brokers);
    if (missing != NULL)
        zd_console_log(work->console, ZD_WARNING, "Kafka at %s has no topic \"%s\"", brokers,
                       missing);
    return check_named_partitions(work, &work->from, err) &&
           check_named_partitions(work, &work->to, err);
}

/* On entry, `start` and `stop` hold the offsets that the broker gave for --from and --to. */
static void choose_range(replay *work, zd_ingestion_partition *partition)
{
    const zd_feed *feed = &partition->feed;
    const named_offset *from = find_offset(&work->from, feed->partition),
                       *to = find_offset(&work->to, feed->partition);
    if (work->options->resumes)
        partition->start = partition->cursors[0].next;
    else if (from != NULL)
        partition->start = from->offset;
    if (to != NULL)
        partition->stop = ZD_MIN(to->offset, partition->end);
    if (from != NULL && from->offset < partition->earliest)
        zd_console_log(work->console, ZD_WARNING, "%s[%d] now starts at offset %" PRId64,
                       feed->name, feed->partition, partition->earliest);
    partition->start = ZD_MAX(partition->start, partition->earliest);

    bool left_out =
        work->from.offsets.count + work->to.offsets.count > 0 && from == NULL && to == NULL;
    partition->finished = left_out || partition->start >= partition->stop;
}

static bool plan_partition(replay *work, zd_ingestion_partition *partition, zd_error *err)
{
    bool moves_cursors = work->options->moves_cursors;
    if (!zd_partition_read_cursors(&work->partitions, partition, moves_cursors, err))
        return false;
    choose_range(work, partition);

    for (size_t i = 0; i < partition->feed.table_count; i++) {
        int64_t cursor =
            partition->cursors[i].next < 0 ? partition->earliest : partition->cursors[i].next;
        /* Save an offset only if it is past the saved one. Saving the same offset again could erase
         * the fingerprint that is stored with it. */
        partition->feed.routes[i] = (zd_route){
            partition->start, moves_cursors && partition->start <= cursor ? cursor + 1 : INT64_MAX};
    }
    if (!partition->finished) {
        work->unfinished++;
        work->total += (uint64_t)(partition->stop - partition->start);
    }
    return true;
}

static bool plan(replay *work, zd_error *err)
{
    zd_partitions *partitions = &work->partitions;
    if (!find_partitions(work, err) ||
        (work->options->moves_cursors &&
         !zd_partitions_find_recreated(partitions, work->kafka, broker_timeout, err)))
        return false;
    int64_t *starts = zd_arena_alloc(&partitions->arena, partitions->count, sizeof(int64_t));
    int64_t *stops = zd_arena_alloc(&partitions->arena, partitions->count, sizeof(int64_t));
    if (!zd_kafka_offsets(work->kafka, &partitions->offsets, work->from.when, broker_timeout,
                          starts, err) ||
        !zd_kafka_offsets(work->kafka, &partitions->offsets, work->to.when, broker_timeout, stops,
                          err))
        return false;
    for (size_t i = 0; i < partitions->count; i++) {
        partitions->items[i].start = starts[i];
        partitions->items[i].stop = stops[i];
        if (!plan_partition(work, &partitions->items[i], err))
            return false;
    }
    const zd_table *only = partitions->tables.count == 1
                               ? zd_mapping_schema(partitions->tables.items[0])->table
                               : NULL;
    if (work->options->moves_cursors && partitions->only_topic == NULL &&
        !(only != NULL && zd_table_is_discovered(only)))
        work->ingest->sink.note_ends(work->ingest->sink.context, only, &partitions->offsets);
    return zd_partitions_assign(partitions, work->kafka, err);
}

static bool take_delivery(replay *work, zd_ingestion_partition *partition, zd_delivery *delivery,
                          zd_error *err)
{
    const zd_feed *feed = &partition->feed;
    if (delivery->kind == ZD_OUT_OF_RANGE)
        return zd_fail(err,
                       "%s[%d] lost offset %" PRId64
                       " during the replay, to retention or deletion; run it again",
                       feed->name, feed->partition, ZD_MAX(partition->polled, partition->start));
    /* The last offsets of a range may be transaction markers, or compacted away. */
    if (delivery->offset >= partition->stop)
        *delivery = (zd_delivery){.kind = ZD_PARTITION_END, .offset = partition->stop};
    work->read += delivery->kind == ZD_MESSAGE;
    if (!zd_partition_take(partition, delivery, work->job, err))
        return false;
    if (partition->polled >= partition->stop) {
        partition->finished = true;
        work->unfinished--;
        zd_kafka_pause(work->kafka, feed->name, feed->partition);
    }
    return true;
}

static bool poll_messages(replay *work, zd_error *err)
{
    zd_progress progress = zd_progress_start(work->console, "replaying", "messages");
    int64_t last_heard = zd_uptime();
    for (uint64_t polls = 1, heard = 0; work->unfinished > 0; polls++) {
        zd_delivery delivery;
        if (!zd_kafka_poll(work->kafka, 100 * ZD_MILLISECOND, &delivery, err))
            return false;
        zd_ingestion_partition *partition = zd_partition_of_delivery(&work->partitions, &delivery);
        if (partition != NULL && !partition->finished &&
            !take_delivery(work, partition, &delivery, err))
            return false;
        if (partition != NULL && polls % 1024 != 0)
            continue;

        if (heard != work->read)
            last_heard = zd_uptime();
        heard = work->read;
        zd_progress_show(&progress, work->read, (double)work->read / (double)work->total);
        if (work->console->interrupted(work->console))
            return zd_fail(err, "interrupted after %s of %s messages", zd_count(work->read).text,
                           zd_count(work->total).text);
        if (zd_uptime() - last_heard > 3 * broker_timeout)
            return zd_fail(
                err,
                "Kafka at %s stopped answering after %s of %s messages; run the backfill again when it is back",
                work->ingest->config->kafka.brokers, zd_count(work->read).text,
                zd_count(work->total).text);
    }
    return true;
}

static bool any_table_lists(zd_mappings tables, const char *topic)
{
    ZD_EACH (mapping, tables) {
        const zd_table *table = zd_mapping_schema(*mapping)->table;
        if (topic ? zd_table_reads_topic(table, topic) : table->topics.count > 0)
            return true;
    }
    return false;
}

bool zd_replay_has_topics(zd_mappings tables, const zd_replay_options *options)
{
    return options->topic != NULL || any_table_lists(tables, NULL);
}

bool zd_replay(zd_ingest *ingest, zd_job *job, zd_mappings tables, const zd_replay_options *options,
               zd_console *console, zd_error *err)
{
    const zd_config *config = ingest->config;
    bool unlisted = options->topic != NULL && !any_table_lists(tables, options->topic);
    if (unlisted && tables.count > 1)
        return zd_fail_usage(err,
                             "no table lists the topic \"%s\"; add --table to say which takes it",
                             options->topic);
    if (!zd_replay_has_topics(tables, options))
        return zd_fail_usage(
            err, "%s: there is nothing to replay; give the table `topics`, or add --topic",
            config->path);

    replay work = {.ingest = ingest,
                   .job = job,
                   .options = options,
                   .console = console,
                   .partitions = {.state = ingest->state,
                                  .tables = tables,
                                  .only_topic = options->topic,
                                  .any_table = unlisted}};
    bool ok = parse_bound(config, "--from", options->from, ZD_EARLIEST, &work.from, err) &&
              parse_bound(config, "--to", options->to, ZD_LATEST, &work.to, err) &&
              (work.from.when <= work.to.when || zd_fail_usage(err, "--from is later than --to")) &&
              (work.kafka = zd_kafka_open(config, err)) != NULL && plan(&work, err) &&
              poll_messages(&work, err);
    ok = zd_job_finish(job, err) && ok;
    zd_kafka_close(work.kafka);
    zd_partitions_free(&work.partitions);
    bound_free(&work.from);
    bound_free(&work.to);
    return ok;
}
