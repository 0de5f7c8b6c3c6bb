/* Keeps the log of inputs, and compares it with that of a commit. The document "gap" says whether
 * Kafka has lost messages that the awaited commit holds. */
#include "zipperd/engine/input_log.h"

#include "saved_inputs.h"

#include "zipperd/base/console.h"
#include "zipperd/base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The input log is in every manifest, so its size must be limited. */
enum { entries_max = 1024, named_max = 6 };

struct zd_input_log {
    zd_documents *documents;
    atomic_bool is_waiting;
    uint64_t awaited_token;
    zd_ingested awaited;

    pthread_mutex_t lock; /* guards the rest */
    zd_inputs inputs;
};

/* An input that a crash interrupted has ended, and this state has all that was read of it. */
static bool end_interrupted(zd_input_log *log, zd_error *err)
{
    ZD_EACH (input, log->inputs) {
        if (input->progress != ZD_INPUT_RUNNING)
            continue;
        input->progress = ZD_INPUT_PARTIAL;
        if (!zd_save_input(log->documents, input, err))
            return false;
    }
    return true;
}

zd_input_log *zd_input_log_open(zd_documents *documents, const zd_manifest *awaited, bool writer,
                                zd_error *err)
{
    zd_input_log *log = zd_alloc(1, sizeof *log);
    *log = (zd_input_log){documents, awaited != NULL, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (awaited != NULL) {
        log->awaited_token = awaited->token;
        log->awaited = zd_ingested_copy(&awaited->ingested);
    }
    if (zd_read_saved_inputs(documents, writer, &log->inputs, err) &&
        (awaited != NULL || !writer || end_interrupted(log, err)))
        return log;
    zd_input_log_close(log);
    return NULL;
}

void zd_input_log_close(zd_input_log *log)
{
    if (log == NULL)
        return;
    zd_ingested_free(&log->awaited);
    zd_inputs_free(&log->inputs);
    free(log);
}

/* `left_out` may be NULL. */
static zd_inputs copy_without(const zd_inputs *inputs, const zd_input *left_out)
{
    zd_inputs copy = {0};
    ZD_EACH (input, *inputs)
        if (input != left_out)
            zd_inputs_add(&copy, *input);
    return copy;
}

zd_inputs zd_input_log_copy(zd_input_log *log)
{
    ZD_LOCK(&log->lock);
    return copy_without(&log->inputs, NULL);
}

static bool remove_input(zd_input_log *log, const zd_input *input, zd_error *err)
{
    ZD_SCOPED(zd_inputs_free) zd_inputs all = log->inputs;
    log->inputs = copy_without(&all, input);
    return zd_remove_saved_input(log->documents, input, err);
}

bool zd_input_log_begin(zd_input_log *log, zd_input *input, zd_error *err)
{
    ZD_LOCK(&log->lock);
    input->id = zd_random();
    input->number = log->inputs.count > 0 ? log->inputs.items[log->inputs.count - 1].number + 1 : 0;
    zd_inputs_add(&log->inputs, *input);
    return (log->inputs.count <= entries_max || remove_input(log, log->inputs.items, err)) &&
           zd_save_input(log->documents, input, err);
}

/* NULL if there is none. */
static zd_input *find_input(const zd_inputs *inputs, uint64_t id)
{
    ZD_EACH (input, *inputs)
        if (input->id == id)
            return input;
    return NULL;
}

bool zd_input_log_end(zd_input_log *log, const zd_input *input, bool used, bool whole,
                      zd_error *err)
{
    ZD_LOCK(&log->lock);
    zd_input *entry = find_input(&log->inputs, input->id);
    if (entry == NULL)
        return whole;
    entry->progress = whole ? ZD_INPUT_WHOLE : ZD_INPUT_PARTIAL;
    entry->digest = input->digest;
    zd_error later_failure, *failure = whole ? err : &later_failure;
    /* Keep an input that changed nothing if it may be the repeat that a restored state needs. */
    bool is_kept = used || (whole && log->is_waiting);
    return (is_kept ? zd_save_input(log->documents, entry, failure)
                    : remove_input(log, entry, failure)) &&
           whole;
}

/* Whether the repeat left that option out, and so took everything, or gave it the same value. */
static bool covers(const char *repeated, const char *original)
{
    return repeated == NULL || (original != NULL && strcmp(repeated, original) == 0);
}

static bool repeats(const zd_input *repeat, const zd_input *input)
{
    if (repeat->progress != ZD_INPUT_WHOLE || repeat->kind != input->kind ||
        !covers(repeat->table, input->table) || !covers(repeat->topic, input->topic) ||
        !covers(repeat->from, input->from) || !covers(repeat->to, input->to))
        return false;
    if (input->file == NULL || repeat->file == NULL)
        return input->file == repeat->file;
    /* A file is known by its contents. If it was never read to the end, or if a new mask has
     * dropped its digest, it is known by its name. */
    bool is_whole = input->progress == ZD_INPUT_WHOLE;
    return (is_whole && repeat->digest == input->digest) ||
           ((!is_whole || input->digest == 0) &&
            strcmp(basename(repeat->file), basename(input->file)) == 0);
}

static bool has_input(const zd_input_log *log, const zd_input *input)
{
    const zd_input *same = find_input(&log->inputs, input->id);
    if (same != NULL && same->progress != ZD_INPUT_RUNNING)
        return true;
    ZD_EACH (repeat, log->inputs)
        if (repeats(repeat, input) && find_input(&log->awaited.inputs, repeat->id) == NULL)
            return true;
    return false;
}

static void name_option(zd_buf *out, const char *option, const char *value)
{
    if (value != NULL)
        zd_buf_printf(out, " --%s \"%s\"", option, value);
}

static void name_command(zd_buf *out, const zd_input *input)
{
    if (input->kind == ZD_INPUT_IMPORT && input->table && input->file && input->options) {
        zd_buf_printf(out, "run `zipperd import %s %s %s` again; ", input->table, input->file,
                      input->options);
        return;
    }
    zd_buf_printf(out, "run `zipperd %s", zd_input_commands[input->kind]);
    if (input->kind == ZD_INPUT_FIX)
        zd_buf_printf(out, " %s", input->table ? input->table : "");
    else
        name_option(out, "table", input->table);
    name_option(out, "topic", input->topic);
    name_option(out, input->kind == ZD_INPUT_FIX ? "at" : "from", input->from);
    name_option(out, "to", input->to);
    zd_buf_printf(out, "%s%s` again; ", input->file ? " " : "", input->file ? input->file : "");
}

static void name_missing_inputs(zd_buf *out, zd_input_log *log)
{
    ZD_LOCK(&log->lock);
    const zd_inputs *awaited = &log->awaited.inputs;
    if (awaited->count == entries_max && find_input(&log->inputs, awaited->items[0].id) == NULL)
        zd_buf_printf(
            out, "repeat the loads and backfills since the backup that are too old to be listed; ");
    size_t missing = 0;
    ZD_EACH (input, *awaited)
        if (!has_input(log, input) && ++missing <= named_max)
            name_command(out, input);
    if (missing > named_max)
        zd_buf_printf(out, "and %zu more, to be named after these; ", missing - named_max);
}

static const zd_cursor *same_cursor(const zd_ingested *ours, const zd_table_offset *offset)
{
    return zd_ingested_find(ours, offset->table, offset->cursor.topic, offset->cursor.partition);
}

static void name_missing_messages(zd_buf *out, const zd_ingested *awaited, const zd_ingested *ours)
{
    uint64_t behind = 0;
    ZD_EACH (offset, awaited->offsets) {
        const zd_cursor *cursor = same_cursor(ours, offset);
        behind += (uint64_t)ZD_MAX(offset->cursor.next - (cursor ? cursor->next : 0), 0);
    }
    if (behind > 0)
        zd_buf_printf(
            out, "read %s more messages from Kafka, as `zipperd run` and `zipperd backfill` do; ",
            zd_count(behind).text);
}

typedef enum { not_compared, no_gap, has_gap } gap_state;

static bool save_gap(zd_input_log *log, bool lacks, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *gap =
        json_pack("{so sb}", "commit", zd_document_hex(log->awaited_token), "lacks", lacks);
    return log->documents->put(log->documents, "gap", gap, false, err);
}

static bool read_gap(zd_input_log *log, gap_state *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *gap = NULL;
    bool ok = log->documents->get(log->documents, "gap", &gap, err);
    *out = gap == NULL || zd_member_hex(gap, "commit") != log->awaited_token ? not_compared
           : zd_member_is_true(gap, "lacks")                                 ? has_gap
                                                                             : no_gap;
    return ok;
}

bool zd_input_log_note_gap(zd_input_log *log, const char *table, const char *topic,
                           int32_t partition, int64_t offset, zd_error *err)
{
    const zd_cursor *awaited = zd_ingested_find(&log->awaited, table, topic, partition);
    return !log->is_waiting || awaited == NULL || awaited->next <= offset ||
           save_gap(log, true, err);
}

bool zd_input_log_compare_sources(zd_input_log *log, const zd_ingested *ours, zd_error *err)
{
    gap_state gap;
    if (!read_gap(log, &gap, err))
        return false;
    bool recreated = false;
    ZD_EACH (offset, log->awaited.offsets) {
        const zd_cursor *cursor = same_cursor(ours, offset);
        recreated |= cursor != NULL && cursor->source != offset->cursor.source;
    }
    /* Compare only once, because from now on this state allocates its own source numbers. */
    return gap != not_compared || save_gap(log, recreated, err);
}

bool zd_input_log_check(zd_input_log *log, const zd_ingested *ours, zd_error *err)
{
    gap_state gap;
    if (!log->is_waiting)
        return true;
    if (!read_gap(log, &gap, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf steps = {0};
    name_missing_inputs(&steps, log);
    name_missing_messages(&steps, &log->awaited, ours);
    if (gap == has_gap)
        zd_buf_printf(
            &steps,
            "restore a newer backup, since Kafka has deleted messages that this one lacks; ");
    return steps.len == 0 ||
           zd_fail_as(
               err, ZD_ERROR_RETRY,
               "the restored state publishes nothing until it holds all that the files do. To do: %s"
               "or give that history up with `zipperd flush --force`",
               zd_buf_text(&steps));
}

void zd_input_log_stop_waiting(zd_input_log *log)
{
    log->is_waiting = false;
}
