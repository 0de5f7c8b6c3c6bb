/* The stored JSON keeps its released names: "ledger" is the list of inputs, "lives" are the
 * partitions' source numbers, "witnesses" are their fingerprints, and "tail" is the log offset. */
#include "zipperd/commit_log/ingested.h"

#include <stdlib.h>

const char *const zd_input_commands[] = {
    "load", "load --rejected", "backfill", "backfill --rebuild", "import", "compare --fix", NULL};

static const char *copy_text(zd_arena *arena, const char *text)
{
    return text ? zd_arena_text(arena, text) : NULL;
}

void zd_inputs_add(zd_inputs *inputs, zd_input input)
{
    input.table = copy_text(&inputs->arena, input.table);
    input.file = copy_text(&inputs->arena, input.file);
    input.topic = copy_text(&inputs->arena, input.topic);
    input.from = copy_text(&inputs->arena, input.from);
    input.to = copy_text(&inputs->arena, input.to);
    input.options = copy_text(&inputs->arena, input.options);
    ZD_PUSH(*inputs, input);
}

json_t *zd_inputs_to_json(const zd_inputs *inputs)
{
    json_t *list = json_array();
    ZD_EACH (input, *inputs) {
        bool whole = input->progress == ZD_INPUT_WHOLE;
        json_array_append_new(
            list,
            json_pack("{so ss ss* so* so* so* so* so* so* so*}", "id", zd_document_hex(input->id),
                      "command", zd_input_commands[input->kind], "table", input->table, "file",
                      zd_document_text(input->file), "topic", zd_document_text(input->topic),
                      "from", zd_document_text(input->from), "to", zd_document_text(input->to),
                      "whole", input->progress == ZD_INPUT_RUNNING ? NULL : json_boolean(whole),
                      "digest",
                      whole && input->file != NULL ? zd_document_hex(input->digest) : NULL,
                      "options", zd_document_text(input->options)));
    }
    return list;
}

zd_inputs zd_inputs_from_json(const json_t *list)
{
    zd_inputs inputs = {0};
    zd_arena *arena = &inputs.arena;
    size_t index;
    const json_t *entry;
    json_array_foreach (list, index, entry) {
        int kind = zd_name_index(zd_input_commands, zd_member_text(entry, "command"));
        const json_t *whole = json_object_get(entry, "whole");
        ZD_PUSH(inputs,
                (zd_input){ZD_MAX(kind, 0), zd_member_copy(arena, entry, "table"),
                           zd_member_copy(arena, entry, "file"),
                           zd_member_copy(arena, entry, "topic"),
                           zd_member_copy(arena, entry, "from"), zd_member_copy(arena, entry, "to"),
                           zd_member_hex(entry, "digest"), zd_member_hex(entry, "id"),
                           whole == NULL         ? ZD_INPUT_RUNNING
                           : json_is_true(whole) ? ZD_INPUT_WHOLE
                                                 : ZD_INPUT_PARTIAL,
                           zd_member_copy(arena, entry, "options"), index});
    }
    return inputs;
}

void zd_inputs_free(zd_inputs *inputs)
{
    free(inputs->items);
    zd_arena_free(&inputs->arena);
    *inputs = (zd_inputs){0};
}

void zd_ingested_add(zd_ingested *ingested, const char *table, const zd_cursor *cursor)
{
    zd_table_offset added = {zd_arena_text(&ingested->arena, table), *cursor};
    added.cursor.topic = zd_arena_text(&ingested->arena, cursor->topic);
    ZD_PUSH(ingested->offsets, added);
}

static int compare_offsets(const void *left, const void *right)
{
    const zd_table_offset *a = left, *b = right;
    int order = strcmp(a->table, b->table);
    return order != 0 ? order : zd_compare_partitions(&a->cursor, &b->cursor);
}

void zd_ingested_sort(zd_ingested *ingested)
{
    ZD_SORT(ingested->offsets, compare_offsets);
}

const zd_cursor *zd_ingested_find(const zd_ingested *ingested, const char *table, const char *topic,
                                  int32_t partition)
{
    if (ingested->offsets.count == 0)
        return NULL;
    zd_table_offset wanted = {table, {.topic = topic, .partition = partition}};
    const zd_table_offset *found = bsearch(&wanted, ingested->offsets.items,
                                           ingested->offsets.count, sizeof wanted, compare_offsets);
    return found ? &found->cursor : NULL;
}

json_t *zd_ingested_to_json(const zd_ingested *ingested)
{
    ZD_SCOPED(zd_document_free)
    json_t *offsets = json_object(), *sources = json_object(), *fingerprints = json_object();
    ZD_EACH (offset, ingested->offsets) {
        const zd_cursor *cursor = &offset->cursor;
        ZD_SCOPED(zd_text_free)
        char *name = zd_format("%s %s %d", offset->table, cursor->topic, cursor->partition);
        json_object_set_new(offsets, name, json_integer(cursor->next));
        json_object_set_new(sources, name, zd_document_hex(cursor->source));
        if (ingested->has_log)
            json_object_set_new(fingerprints, name,
                                json_pack("{sI so}", "offset", (json_int_t)cursor->last, "digest",
                                          zd_document_hex(cursor->last_digest)));
    }
    if (!ingested->has_log)
        return json_pack("{sO sO so}", "offsets", offsets, "lives", sources, "ledger",
                         zd_inputs_to_json(&ingested->inputs));
    return json_pack("{sO sO sO sI so sI so*}", "offsets", offsets, "lives", sources, "witnesses",
                     fingerprints, "tail", (json_int_t)ingested->log_offset, "tail_digest",
                     zd_document_hex(ingested->log_digest), "revision",
                     (json_int_t)ingested->revision, "dead_letters",
                     ingested->dead_letters.count > 0
                         ? zd_dead_letter_counts_to_json(&ingested->dead_letters)
                         : NULL);
}

zd_ingested zd_ingested_from_json(const json_t *json)
{
    zd_ingested ingested = {.inputs = zd_inputs_from_json(json_object_get(json, "ledger")),
                            .has_log = json_object_get(json, "tail") != NULL,
                            .log_offset = zd_member_long(json, "tail"),
                            .log_digest = zd_member_hex(json, "tail_digest"),
                            .revision = zd_member_unsigned(json, "revision")};
    zd_dead_letter_counts_add_json(&ingested.dead_letters, json_object_get(json, "dead_letters"));
    const char *name;
    const json_t *next;
    json_object_foreach (json_object_get(json, "offsets"), name, next) {
        const json_t *fingerprint = json_object_get(json_object_get(json, "witnesses"), name);
        zd_cursor cursor = {.source = zd_member_hex(json_object_get(json, "lives"), name),
                            .next = json_integer_value(next),
                            .last = zd_member_long(fingerprint, "offset"),
                            .last_digest = zd_member_hex(fingerprint, "digest")};
        size_t table_len = strcspn(name, " ");
        cursor.topic = zd_partition_name_parse(
            &ingested.arena, name + table_len + (name[table_len] == ' '), &cursor.partition);
        ZD_PUSH(ingested.offsets,
                (zd_table_offset){zd_arena_copy(&ingested.arena, name, table_len), cursor});
    }
    zd_ingested_sort(&ingested);
    return ingested;
}

zd_ingested zd_ingested_copy(const zd_ingested *ingested)
{
    ZD_SCOPED(zd_document_free) json_t *json = zd_ingested_to_json(ingested);
    return zd_ingested_from_json(json);
}

void zd_ingested_free(zd_ingested *ingested)
{
    free(ingested->offsets.items);
    zd_inputs_free(&ingested->inputs);
    zd_dead_letter_counts_free(&ingested->dead_letters);
    zd_arena_free(&ingested->arena);
    *ingested = (zd_ingested){0};
}
