/* Decodes a batch of messages, and writes its changes, dead letters and offsets. */
#include "batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"
#include "zipperd/config/masks.h"
#include "zipperd/engine/masks.h"

#include <inttypes.h>
#include <stdlib.h>

/* The dead letter of each bad row holds the whole message, and one message may have thousands of
 * bad rows. This limits the copies of one message. */
static const size_t copies_bytes_max = 16 * ZD_MIB;

zd_worker zd_worker_new(const zd_config *config, const zd_sink *sink, zd_throttle *throttle)
{
    return (zd_worker){.config = config,
                       .throttle = throttle,

                       .decoder = zd_decoder_new(config),
                       .sink = sink,
                       .writes = zd_writes_new()};
}

void zd_worker_free(zd_worker *worker)
{
    zd_decoder_free(worker->decoder);
    zd_writes_free(worker->writes);
    zd_marker_free(&worker->marker);
    free(worker->tables.items);
    free(worker->feeds.items);
    free(worker->rejections.items);
    zd_arena_free(&worker->letter_bytes);
}

void zd_worker_reset(zd_worker *worker)
{
    zd_writes_clear(worker->writes);
    zd_arena_reset(&worker->letter_bytes);
    if (!worker->is_written)
        zd_marker_forget(&worker->marker);
    worker->is_written = false;
    worker->marker.ends.count = 0;
    worker->done = 0;
    worker->stopped = false;
    worker->tally = (zd_tally){0};
    worker->first_rejection.text[0] = '\0';
    worker->tables.count = 0;
    worker->now = zd_now();
}

uint64_t zd_sum(const uint64_t *counts, size_t count)
{
    uint64_t total = 0;
    while (count-- > 0)
        total += counts[count];
    return total;
}

static uint64_t digest_of_bytes(zd_slice value, int64_t time)
{
    return zd_hash((zd_slice){value.data, ZD_MIN(value.len, ZD_MIB)}, (uint64_t)time);
}

/* A digest of a message's bytes would let a reader test guesses of a masked value. */
static uint64_t digest_of_size(zd_slice value, int64_t time)
{
    uint64_t size = htobe64(value.len);
    return zd_hash((zd_slice){(const char *)&size, sizeof size}, (uint64_t)time);
}

uint64_t zd_message_digest(const zd_config *config, const char *topic, zd_slice value, int64_t time)
{
    return (zd_config_masks_topic(config, topic) ? digest_of_size : digest_of_bytes)(value, time);
}

bool zd_message_has_digest(zd_slice value, int64_t time, uint64_t digest)
{
    return digest == digest_of_size(value, time) || digest == digest_of_bytes(value, time);
}

static bool has_masks(const zd_worker *worker)
{
    return worker->config->masked_tables.count > 0;
}

static char *describe_origin(const zd_entry *entry)
{
    const zd_feed *feed = entry->feed;
    if (feed->retry != NULL)
        return zd_format("%s", feed->retry->where);
    return feed->partition < 0
               ? zd_format("%s:%" PRIu64, feed->name, entry->line)
               : zd_format("%s[%d]@%" PRId64, feed->name, feed->partition, entry->offset);
}

static void take_truncate(zd_worker *worker, const zd_schema *schema, const zd_change *truncate)
{
    const zd_table *table = schema->table;
    zd_writes_add_table_event(worker->writes, schema->id, truncate, table->truncates_close);
    zd_tally_at(&worker->tables, table->index)->ignored_truncates += !table->truncates_close;
    if (table->truncates_close || !zd_throttle_allows(worker->throttle, 20))
        return;
    ZD_SCOPED(zd_text_free) char *where = describe_origin(worker->entry);
    zd_log(
        ZD_WARNING,
        "%s: the source of %s was truncated, but its chains stay open; truncates = \"close\" ends them",
        where, table->name);
}

/* A watermark never falls, so a time in the future must not raise it. Nor may the rows of a
 * database snapshot: their time comes from the clock, which runs on while the log is stuck. */
static void note_logged(zd_worker *worker, const zd_change *change)
{
    if ((change->op != ZD_SNAPSHOT_ROW || change->family == ZD_PLAIN) &&
        !zd_is_in_future(change->log_time, worker->now))
        worker->entry->logged = ZD_MAX(worker->entry->logged, change->log_time);
}

static void take_change(void *context, const zd_schema *schema, zd_slice key,
                        const zd_change *change)
{
    zd_worker *worker = context;
    worker->tally.changes++;
    /* The sum goes into the manifests, so it takes no digest of masked values that is not
     * encrypted. */
    bool is_safe = !has_masks(worker) || schema->mask_check != 0;
    worker->tally.digest += (is_safe ? change->row : 0) ^ (uint64_t)change->log_time;
    zd_table_tally *counted = zd_tally_at(&worker->tables, schema->table->index);
    const _Atomic int64_t *complete_until = worker->sink->complete_until;
    counted->changes++;
    if (change->op == ZD_STORED_VERSION) {
        /* It says nothing of how far the source has got, so it is not late and has no watermark. */
        worker->tally.imported++;
        zd_writes_add_change(worker->writes, schema->id, key, change);
        return;
    }
    counted->late +=
        complete_until != NULL && change->log_time < complete_until[schema->table->reader->index];
    note_logged(worker, change);
    zd_marker_note_source(&worker->marker, worker->writes, schema, change);
    if (change->op == ZD_TRUNCATE)
        take_truncate(worker, schema, change);
    else
        zd_writes_add_change(worker->writes, schema->id, key, change);
}

static void take_unread_row(void *context, const zd_schema *schema, zd_slice key,
                            const zd_change *record)
{
    zd_writes_add_change(((zd_worker *)context)->writes, schema->id, key, record);
}

static void take_skip(void *context, zd_skip kind)
{
    ((zd_worker *)context)->tally.skipped[kind]++;
}

static zd_dead_letter dead_letter_of(const zd_entry *entry, const char *table, const char *where)
{
    const zd_feed *feed = entry->feed;
    return (zd_dead_letter){
        .table = table,
        .message = entry->value,
        .size = entry->size,
        .reason = "",
        .where = where,
        .key = entry->key,
        .header_ids = entry->header_ids,
        .origin = {feed->source, (uint64_t)entry->offset, 0},
        .topic = feed->retry           ? feed->retry->topic
                 : feed->partition < 0 ? ""
                                       : feed->name,
        .reader = feed->reader,
        .csv_row = entry->kind == ZD_ENTRY_CSV_ROW,
        .unusable = entry->kind == ZD_ENTRY_UNUSABLE,
        .notation = entry->notation,
        .import = feed->import,
    };
}

/* The decoder has just read the value, and the key if a row needed it, so it has their schemas. If
 * the registry is down for the rest, that is not kept. */
static zd_dead_letter masked_dead_letter(zd_worker *worker, const char *table, const char *where)
{
    zd_dead_letter letter = dead_letter_of(worker->entry, table, where);
    zd_error ignored;
    while (has_masks(worker) &&
           !zd_mask_dead_letter(worker->decoder, &worker->letter_bytes, &letter, &ignored)) {
        letter.unusable = letter.key.len == 0;
        letter.key.len = 0;
    }
    return letter;
}

static void add_dead_letters(zd_worker *worker)
{
    const zd_dead_letter *retry = worker->entry->feed->retry;
    ZD_SCOPED(zd_text_free) char *where = describe_origin(worker->entry);
    zd_dead_letter shared = {0};
    ZD_EACH (rejected, worker->rejections) {
        if (shared.table == NULL || shared.table != rejected->table)
            shared = masked_dead_letter(worker, rejected->table, where);
        /* The shared reason is what masking has to add, if anything. */
        ZD_SCOPED(zd_text_free) char *reason = zd_format("%s%s", rejected->reason, shared.reason);
        zd_dead_letter letter = shared;
        letter.row = rejected->row;
        letter.cause = (int)rejected->cause;
        letter.reason = reason;
        bool is_same = retry != NULL && retry->row == letter.row &&
                       strcmp(retry->table, letter.table) == 0 &&
                       zd_slice_equal(retry->message, letter.message);
        worker->retry_failed |= is_same;
        /* A retry of an imported row must go by the options of its latest import. */
        zd_writes_dead_letter(worker->writes,
                              is_same || letter.import.len > 0 ? ZD_DEAD_LETTER_REPLACE
                                                               : ZD_DEAD_LETTER_ADD,
                              &letter);
    }
    worker->rejections.count = 0;
}

static uint64_t count_postponements(const zd_feed *feed)
{
    return zd_catalog_postponements(zd_mapping_schema(feed->tables[0])->catalog);
}

static void take_rejection(void *context, const zd_schema *schema, int row, zd_cause cause,
                           const char *reason)
{
    zd_worker *worker = context;
    const zd_entry *entry = worker->entry;
    const zd_feed *feed = entry->feed;
    /* The row may only lack a definition that could not be committed. */
    if (count_postponements(feed) != worker->postponements) {
        zd_fail_as(&worker->postponed, ZD_ERROR_RETRY, "%s", reason);
        return;
    }
    ZD_SCOPED(zd_text_free) char *where = describe_origin(entry);
    worker->tally.rejected[cause]++;
    worker->tally.digest += (has_masks(worker) ? digest_of_size : digest_of_bytes)(entry->value, 0);
    if (worker->first_rejection.text[0] == '\0')
        zd_fail(&worker->first_rejection, "%s: %s", where, reason);
    if (worker->config->stop_on_error && feed->retry == NULL) {
        worker->stopped = true;
        return;
    }
    if (zd_throttle_allows(worker->throttle, 10))
        zd_log(ZD_WARNING, "rejected %s: %s", where, reason);

    ZD_SCOPED(zd_text_free) char *summary = NULL;
    if (row != ZD_ANY_ROW && worker->rejected_rows++ * entry->value.len > copies_bytes_max) {
        if (worker->summarized_table == schema)
            return;
        worker->summarized_table = schema;
        summary = zd_format("row %d: %s. This dead letter stands for any later bad rows too", row,
                            reason);
        reason = summary;
        row = ZD_ANY_ROW;
    }
    ZD_PUSH(worker->rejections,
            (zd_rejected_row){schema ? schema->table->name : "",
                              zd_arena_text(&worker->letter_bytes, reason), row, cause});
}

/* If the file was first loaded without the option that this row needs, the row became a dead
 * letter. The row has now been decoded, so that dead letter is removed. */
static void remove_earlier_dead_letter(zd_worker *worker, const zd_table *table)
{
    zd_dead_letter letter = masked_dead_letter(worker, table->name, "");
    zd_writes_dead_letter(worker->writes, ZD_DEAD_LETTER_REMOVE, &letter);
}

static void take_notes(zd_worker *worker, const zd_table *table, zd_value_notes notes)
{
    zd_value_notes_add(&worker->tally.values, notes);
    zd_tally_at(&worker->tables, table->index)->invalid_values += notes.replaced;
    if (notes.notations & ZD_SAW_SETTLED_VALUE && worker->entry->feed->retry == NULL)
        remove_earlier_dead_letter(worker, table);
}

static bool decode_message(zd_worker *worker, const zd_entry *entry, zd_error *err)
{
    const zd_feed *feed = entry->feed;
    size_t tables = feed->table_count;
    while (feed->routes && tables > 0 && feed->routes[tables - 1].from > entry->offset)
        tables--;
    zd_message message = {
        .value = entry->value,
        .key = entry->key,
        .header_ids = entry->header_ids,
        .size = entry->size,
        .origin = {feed->source, (uint64_t)entry->offset, 0},
        .csv_row = entry->kind == ZD_ENTRY_CSV_ROW,
        .notation = entry->notation,
        .only_row = feed->retry ? feed->retry->row : ZD_ANY_ROW,
        .is_retry = feed->retry != NULL,
        .import = feed->import,
        .dumped_at = feed->dumped_at,
    };
    zd_decode_sink sink = {worker, take_change, take_rejection, take_skip, take_unread_row};
    if (!zd_decode(worker->decoder, &message, feed->tables, tables, &sink, err))
        return false;
    note_logged(worker, zd_decoder_last_change(worker->decoder));
    const zd_change *mark = zd_decoder_last_mark(worker->decoder);
    if (mark != NULL)
        zd_marker_take(&worker->marker, worker->writes, worker->config, feed, tables, mark);
    ZD_EACH (noted, *zd_decoder_last_notes(worker->decoder))
        take_notes(worker, noted->table, noted->notes);
    return true;
}

static void reject_unusable(zd_worker *worker, const zd_entry *entry)
{
    const zd_dead_letter *retry = entry->feed->retry;
    const zd_schema *schema = zd_mapping_schema(entry->feed->tables[0]);
    if (schema->table->is_database || (retry && *retry->table == '\0'))
        schema = NULL;
    take_rejection(worker, schema, retry ? retry->row : ZD_ANY_ROW,
                   entry->size > entry->value.len ? ZD_CAUSE_LIMIT : ZD_CAUSE_SYNTAX, entry->fault);
}

static bool decode_entry(zd_worker *worker, zd_entry *entry, zd_error *err)
{
    worker->entry = entry;
    worker->retry_failed = false;
    worker->rejected_rows = 0;
    worker->summarized_table = NULL;
    uint64_t rejected_before = entry->feed->retry ? zd_sum(worker->tally.rejected, ZD_CAUSES) : 0;
    if (entry->kind == ZD_ENTRY_UNUSABLE)
        reject_unusable(worker, entry);
    else if (!decode_message(worker, entry, err))
        return false;
    if (*worker->postponed.text != '\0') {
        /* The changes that it has given so far come again with the same origins. */
        worker->rejections.count = 0;
        *err = worker->postponed;
        return false;
    }
    worker->tally.messages++;
    if (worker->rejections.count > 0)
        add_dead_letters(worker);

    if (entry->feed->retry != NULL && !worker->retry_failed) {
        zd_writes_dead_letter(worker->writes, ZD_DEAD_LETTER_REMOVE, entry->feed->retry);
        worker->tally.resolved += zd_sum(worker->tally.rejected, ZD_CAUSES) == rejected_before;
    }
    return true;
}

bool zd_worker_decode(zd_worker *worker, const zd_batch *batch, zd_error *err)
{
    *worker->postponed.text = '\0';
    if (batch->entries.count > 0)
        worker->postponements = count_postponements(batch->entries.items->feed);
    for (; worker->done < batch->entries.count; worker->done++) {
        zd_entry *entry = &batch->entries.items[worker->done];
        /* Another core has read the messages, so they are not in this one's cache. */
        if (worker->done + 1 < batch->entries.count)
            zd_prefetch(entry[1].value.data, entry[1].value.len);
        if (entry->kind != ZD_ENTRY_END && !decode_entry(worker, entry, err))
            return false;
        if (worker->stopped)
            break;
    }
    return true;
}

static void set_cursors(zd_worker *worker, zd_feed *feed)
{
    if (feed->newest_message != NULL) {
        feed->last = feed->newest_message->offset;
        feed->last_digest = zd_message_digest(
            worker->config, feed->name, feed->newest_message->value, feed->newest_message->time);
    }
    for (size_t i = 0; i < feed->table_count; i++) {
        zd_cursor cursor = {
            .table_id = zd_mapping_schema(feed->tables[i])->id,
            .partition = feed->partition,
            .topic = feed->name,
            .source = feed->source,
            .next = feed->newest->offset + 1,
            .last = feed->last,
            .last_digest = feed->last_digest,
            .logged = ZD_MAX(feed->logged, feed->saved[i].logged),
        };
        if (cursor.next >= feed->routes[i].cursor_from)
            zd_writes_set_cursor(worker->writes, &cursor);
    }
}

bool zd_worker_write(zd_worker *worker, const zd_batch *batch, zd_error *err)
{
    worker->feeds.count = 0;
    for (size_t i = 0; i < worker->done; i++) {
        const zd_entry *entry = &batch->entries.items[i];
        zd_feed *feed = entry->feed;
        feed->logged = ZD_MAX(feed->logged, entry->logged);
        if (feed->routes == NULL)
            continue;
        if (feed->newest == NULL)
            ZD_PUSH(worker->feeds, feed);
        feed->newest = entry;
        if (entry->kind != ZD_ENTRY_END)
            feed->newest_message = entry;
    }
    ZD_EACH (feed, worker->feeds)
        set_cursors(worker, *feed);

    bool ok = worker->sink->write(worker->sink->context, worker->writes, batch->full, err);
    worker->is_written = ok;
    ZD_EACH (each, worker->feeds) {
        zd_feed *feed = *each;
        if (ok && feed->newest_message != NULL)
            feed->next_time = feed->newest_message->time;
        if (ok)
            feed->applied = feed->newest->offset + 1;
        feed->newest = feed->newest_message = NULL;
    }
    return ok;
}
