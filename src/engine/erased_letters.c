/* A dead letter has a whole message, and does not say which keys that has. So the message is
 * decoded again for the erased columns alone. Where even that fails, its text is searched. */
#include "erased_letters.h"

#include "zipperd/decode/probe.h"
#include "zipperd/json/json.h"

#include <stdlib.h>

/* This bounds the search for a key of several columns in a long text that names none of them. */
enum { guesses_max = 1 << 18 };

typedef struct {
    zd_suppression *suppression;
    const zd_dead_letter *letter;

    /* Only Canal's messages have several rows. For any other, `rows` is NULL. */
    bool is_parsed;
    zd_buf padded;
    zd_json_parser *parser;
    const zd_json *root, *rows;

    ZD_LIST(int) erased; /* rows, or ZD_ANY_ROW for all */
    size_t first_match;  /* the first of those that the present set has added */
    ZD_LIST(int) unreadable;
    zd_erased_set *set;    /* that is being searched for */
    const zd_table *table; /* the set's, or NULL if the catalog lacks it or one of its columns */
    bool was_decoded;
} search;

static void search_free(search *work)
{
    zd_buf_free(&work->padded);
    zd_json_parser_free(work->parser);
    free(work->erased.items);
    free(work->unreadable.items);
}

static const zd_json *rows_of(search *work)
{
    if (work->is_parsed || work->letter->csv_row)
        return work->rows;
    work->is_parsed = true;
    zd_put(&work->padded, work->letter->message);
    memset(zd_buf_reserve(&work->padded, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    work->parser = zd_json_parser_new(zd_json_nodes_max(work->suppression->config));
    work->root = zd_json_parse(work->parser, zd_buf_slice(&work->padded), &(zd_error){0});
    const zd_json *data = zd_json_get_as(work->root, "data", ZD_JSON_ARRAY);
    return work->rows = zd_json_count(data) > 0 && zd_json_get(work->root, "type") ? data : NULL;
}

static bool has_erased_combination(search *work, const zd_slices *values, int64_t log_time)
{
    zd_erased_set *set = work->set;
    size_t columns = set->hasher.columns.count, combinations = 1;
    for (size_t i = 0; i < columns; i++)
        combinations =
            i == 0 ? values[i].count : ZD_MIN(combinations * values[i].count, guesses_max);
    for (size_t number = 0; number < combinations; number++) {
        size_t rest = number;
        for (size_t i = 0; i < columns; rest /= values[i++].count)
            zd_key_hasher_add_text(&set->hasher, values[i].items[rest % values[i].count],
                                   work->table ? work->table->zone : NULL);
        if (zd_erased_set_covers(work->suppression, set, zd_key_hasher_finish(&set->hasher),
                                 log_time))
            return true;
    }
    return false;
}

static void guess_column(const search *work, size_t index, zd_slice text, zd_arena *arena,
                         zd_slices *out)
{
    zd_erased_column *erased = &work->set->hasher.columns.items[index];
    const zd_column *column =
        work->table ? &work->table->columns.items[work->set->columns[index]] : NULL;
    zd_texts fields = column ? column->from : (zd_texts){&erased->field, 1};
    /* In an imported row, a field that has the column's own name counts before its `from`. */
    if (work->letter->import.len > 0)
        zd_guess_named_values(text, erased->name, arena, out);
    if (out->count == 0)
        ZD_EACH (field, fields)
            zd_guess_named_values(text, *field, arena, out);
    /* With a `path` or a mask, the value is only a part of its field. */
    if (out->count == 0 || (column && (column->path != NULL || column->mask != ZD_UNMASKED)))
        zd_guess_any_values(text, erased->kind != ZD_STRING, out);
}

static bool mentions_erased(search *work, zd_slice text, int64_t log_time)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    size_t columns = work->set->hasher.columns.count;
    zd_slices *values = zd_arena_alloc(&arena, columns, sizeof *values);
    for (size_t i = 0; i < columns; i++)
        guess_column(work, i, text, &arena, &values[i]);
    bool found = has_erased_combination(work, values, log_time);
    for (size_t i = 0; i < columns; i++)
        free(values[i].items);
    return found;
}

static void search_row(search *work, int index, int64_t log_time)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    const zd_json *row = zd_json_element(work->rows, (size_t)index),
                  *old = zd_json_element(zd_json_get_as(work->root, "old", ZD_JSON_ARRAY),
                                         (size_t)index);
    if (row != NULL)
        zd_json_print(&text, row);
    if (old != NULL)
        zd_json_print(&text, old);
    if (mentions_erased(work, zd_buf_slice(&text), log_time))
        ZD_PUSH(work->erased, index);
}

/* What has no known log time counts as older than any erasure. */
static void search_text(search *work, int row, int64_t log_time)
{
    const zd_json *rows = rows_of(work);
    if (rows != NULL && row != ZD_ANY_ROW) {
        search_row(work, row, log_time);
    } else if (rows != NULL) {
        for (size_t index = 0, count = zd_json_count(rows); index < count; index++)
            search_row(work, (int)index, log_time);
    } else if (mentions_erased(work, work->letter->message, log_time) ||
               mentions_erased(work, work->letter->key, log_time)) {
        ZD_PUSH(work->erased, ZD_ANY_ROW);
    }
}

static void take_values(void *context, int row, zd_slice key, int64_t log_time)
{
    search *work = context;
    zd_erased_set *set = work->set;
    work->was_decoded = true;
    zd_keyed_digest digest = zd_key_hasher_hash_key(&set->hasher, work->table, set->columns, key);
    if (zd_erased_set_covers(work->suppression, set, digest, log_time))
        ZD_PUSH(work->erased, row);
}

static void take_unreadable(void *context, int row)
{
    search *work = context;
    work->was_decoded = true;
    ZD_PUSH(work->unreadable, row);
}

static void draft_key_if_matched(void *context, int row, zd_slice key, int64_t log_time)
{
    (void)log_time;
    const search *work = context;
    for (size_t i = work->first_match; i < work->erased.count; i++)
        if (work->erased.items[i] == row)
            zd_suppression_draft_key(work->suppression, work->set->schema, key, NULL);
}

static void skip_unreadable(void *context, int row)
{
    (void)context, (void)row;
}

/* A key may have the value of a `where` in no stored change, and only in a dead letter. A value
 * that was only guessed from the text does not count, since it may be someone else's. */
static bool draft_matched_keys(search *work, zd_message message, zd_error *err)
{
    if (work->suppression->draft == NULL || !work->set->is_of_values ||
        work->erased.count == work->first_match)
        return true;
    return zd_probe_message(work->suppression->decoder, message, work->table,
                            work->table->key.items, work->table->key.count,
                            &(zd_probe_sink){work, draft_key_if_matched, skip_unreadable}, err);
}

static bool decode_again(search *work, zd_error *err)
{
    zd_suppression *suppression = work->suppression;
    const zd_dead_letter *letter = work->letter;
    if (suppression->decoder == NULL)
        suppression->decoder = zd_decoder_new(suppression->config);
    zd_message message = {
        letter->message, letter->key,     letter->header_ids,           letter->size,
        letter->origin,  letter->csv_row, .notation = letter->notation, .import = letter->import};
    work->was_decoded = false;
    work->unreadable.count = 0;
    work->first_match = work->erased.count;
    if (!zd_probe_message(suppression->decoder, message, work->table, work->set->columns,
                          work->set->hasher.columns.count,
                          &(zd_probe_sink){work, take_values, take_unreadable}, err) ||
        !draft_matched_keys(work, message, err))
        return zd_fail_within(err, "cannot find the keys in a dead letter");
    int64_t logged = zd_decoder_last_change(suppression->decoder)->log_time;
    /* The table may have rejected the message under an earlier config, and skip it now. */
    if (!work->was_decoded && *letter->table != '\0')
        ZD_PUSH(work->unreadable, ZD_ANY_ROW);
    ZD_EACH (row, work->unreadable)
        search_text(work, *row, logged != 0 ? logged : INT64_MIN);
    return true;
}

/* The table is NULL if the catalog lacks it. */
static bool may_be_meant_for(const zd_dead_letter *letter, const char *name, const zd_table *table)
{
    if (*letter->table != '\0')
        return strcmp(letter->table, name) == 0;
    if (table == NULL)
        return true;
    if (*letter->reader != '\0')
        return strcmp(letter->reader, name) == 0 ||
               strcmp(letter->reader, table->reader->name) == 0;
    return *letter->topic == '\0' || zd_table_reads_topic(table->reader, letter->topic);
}

static bool search_for(search *work, zd_erased_set *set, zd_error *err)
{
    zd_catalog *catalog = work->suppression->catalog;
    const zd_dead_letter *letter = work->letter;
    if (!may_be_meant_for(letter, set->table, NULL))
        return true;
    const zd_table *table = zd_catalog_table(catalog, set->table, &(zd_error){0});
    if (!may_be_meant_for(letter, set->table, table))
        return true;
    const zd_schema *schema = table ? zd_catalog_schema(catalog, table) : NULL;
    work->set = set;
    work->table =
        schema && zd_erased_set_bind(work->suppression, set, schema) ? schema->table : NULL;
    if (work->table != NULL && !letter->unusable && letter->size <= letter->message.len)
        return decode_again(work, err);
    search_text(work, ZD_ANY_ROW, INT64_MIN);
    return true;
}

static int compare_rows(const void *a, const void *b)
{
    return ZD_COMPARE(*(const int *)a, *(const int *)b);
}

static bool is_erased(const search *work, int row)
{
    return bsearch(&row, work->erased.items, work->erased.count, sizeof row, compare_rows) != NULL;
}

static void put_comma_unless_first(zd_buf *out, char opening)
{
    if (out->data[out->len - 1] != opening)
        zd_put_byte(out, ',');
}

/* The dead letter of one row names it by its place, so there an empty row stands in for each. */
static void put_other_rows(const search *work, const zd_json *list, zd_buf *out)
{
    int index = 0;
    zd_put_byte(out, '[');
    ZD_JSON_EACH (row, list) {
        bool stays = !is_erased(work, index++);
        if (!stays && work->letter->row < 0)
            continue;
        put_comma_unless_first(out, '[');
        if (stays)
            zd_json_print(out, row);
        else
            zd_put(out, zd_slice_of("{}"));
    }
    zd_put_byte(out, ']');
}

/* The statement may have the values of any row. */
static void put_rest_of_message(const search *work, zd_buf *out)
{
    zd_buf_set(out, zd_slice_of("{"));
    ZD_JSON_EACH (member, work->root) {
        if (zd_slice_is(member->key, "sql"))
            continue;
        put_comma_unless_first(out, '{');
        zd_json_print_string(out, member->key);
        zd_put_byte(out, ':');
        if (member->type == ZD_JSON_ARRAY &&
            (zd_slice_is(member->key, "data") || zd_slice_is(member->key, "old")))
            put_other_rows(work, member, out);
        else
            zd_json_print(out, member);
    }
    zd_put_byte(out, '}');
}

static bool has_rows_to_keep(search *work)
{
    if (is_erased(work, ZD_ANY_ROW) || is_erased(work, work->letter->row) || rows_of(work) == NULL)
        return false;
    for (size_t row = zd_json_count(work->rows); row-- > 0;)
        if (!is_erased(work, (int)row))
            return true;
    return false;
}

static void rewrite(const search *work, zd_shard shard, zd_dead_letter *letter, zd_buf *message)
{
    put_rest_of_message(work, message);
    letter->key = zd_slice_of("");
    if (letter->row < 0)
        letter->reason = "its reason was erased with some of its rows; `zipperd load --rejected` "
                         "gives the others' reason";
    /* A later retry or discard goes to the shard that the message selects, so spaces are added
     * until that is this one. */
    for (;; zd_put_byte(message, ' ')) {
        letter->message = zd_buf_slice(message);
        letter->size = message->len;
        if (zd_dead_letter_hash(letter) % (uint64_t)shard.count == (uint64_t)shard.index)
            return;
    }
}

bool zd_suppress_in_letter(zd_suppression *suppression, zd_shard shard, zd_dead_letter *letter,
                           zd_buf *message, zd_letter_verdict *verdict, zd_error *err)
{
    ZD_SCOPED(search_free) search work = {suppression, .letter = letter};
    *verdict = ZD_LETTER_KEPT;
    ZD_EACH (set, suppression->sets)
        if (!search_for(&work, set, err))
            return false;
    if (work.erased.count == 0)
        return true;
    ZD_SORT(work.erased, compare_rows);
    *verdict = has_rows_to_keep(&work) ? ZD_LETTER_CHANGED : ZD_LETTER_DROPPED;
    if (*verdict == ZD_LETTER_CHANGED)
        rewrite(&work, shard, letter, message);
    return true;
}
