/* Records what went into the tables: how far each partition was read, and a log of the other
 * inputs. Each manifest has a copy. A restored state compares that copy with its own, to learn
 * which inputs it lacks. In the stored JSON, "ledger" is the input log, "lives" are the partitions'
 * incarnations, "witnesses" are their fingerprints, and "tail" is a shard's applied offset. */
#include "parts.h"

#include <stdlib.h>

/* The input log is in every manifest, so its size must be limited. */
enum { entries_max = 1024, named_max = 6 };

static const char *const kind_names[] = {"load", "load --rejected", "backfill",
                                         "backfill --rebuild"};

static bool save(zd_shard *shard, zd_error *err)
{
    return shard->store == NULL || zd_store_put(shard->store, "ledger", shard->input_log, err);
}

bool zd_input_log_open(zd_shard *shard, bool writer, zd_error *err)
{
    if (shard->store != NULL && !zd_store_get(shard->store, "ledger", &shard->input_log, err))
        return false;
    if (shard->input_log == NULL)
        shard->input_log = json_array();
    /* An input that a crash interrupted has ended, and this state has all that was read of it. */
    bool changed = false;
    size_t index;
    json_t *entry;
    json_array_foreach (shard->input_log, index, entry) {
        if (writer && !shard->restored && json_object_get(entry, "whole") == NULL) {
            json_object_set_new(entry, "whole", json_false());
            changed = true;
        }
    }
    return !changed || save(shard, err);
}

static json_t *optional_text(const char *text)
{
    return text ? zd_document_text(text) : NULL;
}

bool zd_shard_begin_input(zd_shard *shard, zd_input *input, zd_error *err)
{
    ZD_LOCK(&shard->input_log_lock);
    input->id = zd_random();
    json_array_append_new(
        shard->input_log,
        json_pack("{so ss ss* so* so* so* so*}", "id", zd_document_hex(input->id), "command",
                  kind_names[input->kind], "table", input->table ? input->table->name : NULL,
                  "file", optional_text(input->file), "topic", optional_text(input->topic), "from",
                  optional_text(input->from), "to", optional_text(input->to)));
    if (json_array_size(shard->input_log) > entries_max)
        json_array_remove(shard->input_log, 0);
    return save(shard, err);
}

/* Returns the index of the entry, or the size of the log if the entry is not there. */
static size_t find_entry(const json_t *input_log, uint64_t id)
{
    size_t index = 0;
    while (index < json_array_size(input_log) &&
           zd_document_unhex(json_object_get(json_array_get(input_log, index), "id")) != id)
        index++;
    return index;
}

bool zd_shard_end_input(zd_shard *shard, const zd_input *input, bool used, bool whole,
                        zd_error *err)
{
    ZD_LOCK(&shard->input_log_lock);
    size_t index = find_entry(shard->input_log, input->id);
    json_t *entry = json_array_get(shard->input_log, index);
    json_object_set_new(entry, "whole", json_boolean(whole));
    if (whole && input->kind == ZD_INPUT_LOAD)
        json_object_set_new(entry, "digest", zd_document_hex(input->digest));
    /* Keep an input that changed nothing if it may be the repeat that a restored state needs. */
    if (!used && !(whole && shard->restored))
        json_array_remove(shard->input_log, index);
    zd_error later_failure;
    return save(shard, whole ? err : &later_failure) && whole;
}

char *zd_ingestion_name(const char *table, const char *topic, int partition)
{
    return zd_format("%s %s %d", table, topic, partition);
}

/* A cluster's status reads these counts from the shards' commits, since it can't open the
 * states. */
static bool count_letters(zd_view *view, json_t **list, zd_error *err)
{
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts counts = {0};
    if (!zd_view_count_dead_letters(view, &counts, err))
        return false;
    *list = counts.count > 0 ? zd_dead_letter_counts_to_json(&counts) : NULL;
    return true;
}

json_t *zd_input_log_ingestion(zd_shard *shard, zd_view *view, zd_error *err)
{
    zd_cursors cursors = {0};
    ZD_SCOPED(zd_document_free)
    json_t *offsets = json_object(), *incarnations = json_object(), *fingerprints = json_object();
    zd_cursor applied_offset = zd_applied_offset_key(0);
    bool ok = zd_view_cursors(view, &cursors, err);
    ZD_EACH (cursor, cursors) {
        if (cursor->table_id == applied_offset.table_id)
            applied_offset = *cursor;
        ZD_SCOPED(zd_text_free) char *table = zd_catalog_table_name(shard, cursor->table_id);
        if (table == NULL)
            continue;
        ZD_SCOPED(zd_text_free)
        char *offset_key = zd_ingestion_name(table, cursor->topic, cursor->partition);
        json_object_set_new(offsets, offset_key, json_integer(cursor->next));
        json_object_set_new(incarnations, offset_key, zd_document_hex(cursor->source));
        if (shard->config->shard_context != NULL)
            json_object_set_new(fingerprints, offset_key,
                                json_pack("{sI so}", "offset", (json_int_t)cursor->last, "digest",
                                          zd_document_hex(cursor->last_digest)));
    }
    free(cursors.items);
    /* A cluster's other inputs come through its internal topic, and need no input log. */
    json_t *letters = NULL;
    if (ok && shard->config->shard_context != NULL && (ok = count_letters(view, &letters, err)))
        return json_pack("{sO sO sO sI so so*}", "offsets", offsets, "lives", incarnations,
                         "witnesses", fingerprints, "tail", (json_int_t)applied_offset.next,
                         "tail_digest", zd_document_hex(applied_offset.last_digest), "dead_letters",
                         letters);
    ZD_LOCK(&shard->input_log_lock);
    return ok ? json_pack("{sO sO so}", "offsets", offsets, "lives", incarnations, "ledger",
                          json_deep_copy(shard->input_log))
              : NULL;
}

static json_t *ingestion_now(zd_shard *shard, zd_error *err)
{
    if (!zd_store_drain(shard->store, err))
        return NULL;
    zd_view *view = zd_store_view(shard->store);
    json_t *ingestion = zd_input_log_ingestion(shard, view, err);
    zd_view_free(view);
    return ingestion;
}

/* Whether the repeat left that option out, and so took everything, or gave it the same value. */
static bool covers(const json_t *repeat, const json_t *entry, const char *option)
{
    const json_t *value = json_object_get(repeat, option);
    return value == NULL || json_equal(value, json_object_get(entry, option));
}

static bool repeats(const json_t *repeat, const json_t *entry)
{
    if (!json_is_true(json_object_get(repeat, "whole")) || !covers(repeat, entry, "command") ||
        !covers(repeat, entry, "table") || !covers(repeat, entry, "topic") ||
        !covers(repeat, entry, "from") || !covers(repeat, entry, "to"))
        return false;
    /* A file is known by its contents or, if it was never read to the end, by its name. */
    return json_object_get(entry, "digest") ? covers(repeat, entry, "digest")
                                            : strcmp(basename(zd_member_text(repeat, "file")),
                                                     basename(zd_member_text(entry, "file"))) == 0;
}

static const json_t *same_entry(const json_t *input_log, const json_t *entry)
{
    return json_array_get(input_log,
                          find_entry(input_log, zd_document_unhex(json_object_get(entry, "id"))));
}

static bool has_input(const json_t *ours, const json_t *published, const json_t *entry)
{
    if (json_object_get(same_entry(ours, entry), "whole") != NULL)
        return true;
    size_t index;
    const json_t *repeat;
    json_array_foreach (ours, index, repeat)
        if (repeats(repeat, entry) && same_entry(published, repeat) == NULL)
            return true;
    return false;
}

static void name_command(zd_buf *out, const json_t *entry)
{
    static const char *const options[] = {"table", "topic", "from", "to"};
    zd_buf_printf(out, "run `zipperd %s", zd_member_text(entry, "command"));
    for (size_t i = 0; i < ZD_COUNT(options); i++)
        if (json_object_get(entry, options[i]) != NULL)
            zd_buf_printf(out, " --%s \"%s\"", options[i], zd_member_text(entry, options[i]));
    zd_buf_printf(out, "%s%s` again; ", json_object_get(entry, "file") ? " " : "",
                  zd_member_text(entry, "file"));
}

static void name_missing_inputs(zd_buf *out, const json_t *ours, const json_t *published)
{
    const json_t *our_input_log = json_object_get(ours, "ledger"),
                 *input_log = json_object_get(published, "ledger"), *value;
    size_t index, missing = 0;
    if (json_array_size(input_log) == entries_max &&
        same_entry(our_input_log, json_array_get(input_log, 0)) == NULL)
        zd_buf_printf(
            out, "repeat the loads and backfills since the backup that are too old to be listed; ");
    json_array_foreach (input_log, index, value)
        if (!has_input(our_input_log, input_log, value) && ++missing <= named_max)
            name_command(out, value);
    if (missing > named_max)
        zd_buf_printf(out, "and %zu more, to be named after these; ", missing - named_max);

    const char *offset_key;
    uint64_t behind = 0;
    json_object_foreach (json_object_get(published, "offsets"), offset_key, value)
        behind += (uint64_t)ZD_MAX(json_integer_value(value) -
                                       zd_member_long(json_object_get(ours, "offsets"), offset_key),
                                   0);
    if (behind > 0)
        zd_buf_printf(
            out, "read %s more messages from Kafka, as `zipperd run` and `zipperd backfill` do; ",
            zd_count(behind).text);
}

/* Records whether Kafka has lost messages that the newest commit holds and the state lacks. */
static bool save_gap(zd_shard *shard, bool lacks, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *gap =
        json_pack("{so sb}", "commit",
                  zd_document_hex(zd_publisher_manifest(shard->publisher)->token), "lacks", lacks);
    return zd_store_put(shard->store, "gap", gap, err);
}

static bool is_about_newest(const zd_shard *shard, const json_t *gap)
{
    return gap != NULL && zd_document_unhex(json_object_get(gap, "commit")) ==
                              zd_publisher_manifest(shard->publisher)->token;
}

bool zd_shard_note_gap(zd_shard *shard, const zd_table *table, const char *topic, int partition,
                       int64_t offset, zd_error *err)
{
    if (!shard->restored)
        return true;
    ZD_LOCK(&shard->publishing);
    const zd_manifest *manifest = zd_publisher_manifest(shard->publisher);
    ZD_SCOPED(zd_text_free) char *offset_key = zd_ingestion_name(table->name, topic, partition);
    if (zd_member_long(json_object_get(manifest->ingestion, "offsets"), offset_key) <= offset)
        return true;
    return save_gap(shard, true, err);
}

bool zd_input_log_compare_incarnations(zd_shard *shard, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *gap = NULL, *ours = NULL;
    if (!shard->restored)
        return true;
    if (!zd_store_get(shard->store, "gap", &gap, err) || (ours = ingestion_now(shard, err)) == NULL)
        return false;
    /* Compare only once, because from now on this state allocates its own source numbers. */
    if (is_about_newest(shard, gap))
        return true;
    bool recreated = false;
    const char *offset_key;
    const json_t *incarnation;
    json_object_foreach (
        json_object_get(zd_publisher_manifest(shard->publisher)->ingestion, "lives"), offset_key,
        incarnation) {
        const json_t *our_incarnation = json_object_get(json_object_get(ours, "lives"), offset_key);
        recreated |= our_incarnation != NULL && !json_equal(incarnation, our_incarnation);
    }
    return save_gap(shard, recreated, err);
}

bool zd_input_log_check(zd_shard *shard, bool *lacks_input, zd_error *err)
{
    *lacks_input = false;
    if (shard->config->shard_context != NULL)
        return zd_shard_context_check(shard, lacks_input, err);
    if (!shard->restored || shard->missing_inputs_overridden)
        return true;
    ZD_SCOPED(zd_document_free) json_t *ours = ingestion_now(shard, err);
    ZD_SCOPED(zd_document_free) json_t *gap = NULL;
    if (ours == NULL || !zd_store_get(shard->store, "gap", &gap, err))
        return false;

    const zd_manifest *manifest = zd_publisher_manifest(shard->publisher);
    ZD_SCOPED(zd_buf_free) zd_buf missing_inputs = {0};
    name_missing_inputs(&missing_inputs, ours, manifest->ingestion);
    if (is_about_newest(shard, gap) && json_is_true(json_object_get(gap, "lacks")))
        zd_buf_printf(
            &missing_inputs,
            "restore a newer backup, since Kafka has deleted messages that this one lacks; ");
    *lacks_input = missing_inputs.len > 0;
    return !*lacks_input ||
           zd_fail(
               err,
               "the restored state publishes nothing until it holds all that the files do. To do: %s"
               "or give that history up with `zipperd flush --force`",
               zd_buf_text(&missing_inputs));
}

bool zd_shard_is_catching_up(zd_shard *shard, zd_error *why)
{
    if (!shard->restored && shard->config->shard_context == NULL)
        return false;
    ZD_LOCK(&shard->publishing);
    bool lacks_input;
    zd_input_log_check(shard, &lacks_input, why);
    return lacks_input;
}

void zd_shard_override_missing_inputs(zd_shard *shard)
{
    shard->missing_inputs_overridden = true;
}
