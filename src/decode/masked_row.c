#include "masked_row.h"

#include "digest.h"
#include "image.h"
#include "stand_in.h"

#include "zipperd/config/masks.h"
#include "zipperd/decode/imported_row.h"

#include <stdlib.h>

/* A masked column that reads the field. */
typedef struct {
    const zd_table *table;
    const zd_column *column;
} reader;

typedef ZD_LIST(reader) readers;

/* One field of the row. */
typedef struct {
    const zd_row_masks *masks;
    const zd_json *row, *member;
    zd_slice name;
    const zd_json *document; /* what its paths start at, or NULL if it is text that is not JSON */
    bool is_replaced;        /* in whole or in part */
} field;

void zd_print_child_start(zd_buf *out, const zd_json *parent, const zd_json *child)
{
    if (child > parent + 1)
        zd_put_byte(out, ',');
    if (parent->type == ZD_JSON_OBJECT) {
        zd_json_print_string(out, child->key);
        zd_put_byte(out, ':');
    }
}

static void add_cells(zd_buf *out, const field *work, reader each)
{
    const zd_envelope *envelope = work->masks->envelope;
    ZD_SCOPED(zd_converter_free)
    zd_converter converter = {each.table, envelope->notation, envelope->producer, work->row,
                              .log_time = envelope->change.log_time};
    if (each.column->path != NULL) {
        const zd_json *node = work->document;
        ZD_EACH (step, each.column->steps)
            node = step->member.data ? zd_json_member(node, step->member)
                                     : zd_json_element(node, step->index);
        if (work->document != NULL)
            zd_stand_in_add(out, &converter, each.column, node ? node : &zd_json_null,
                            &(zd_encoding){.form = ZD_AS_WRITTEN}, (zd_source_type){0});
        return;
    }
    const zd_json *declared =
        zd_member_finder_find(&(zd_member_finder){.parent = work->masks->types}, work->name);
    zd_encoding encoding = envelope->producer == ZD_BY_CANAL
                               ? zd_mysql_encoding(declared)
                               : zd_connect_encoding(declared, envelope->producer);
    zd_source_type sent = zd_declared_type(declared, work->member, &encoding);
    zd_stand_in_add(out, &converter, each.column, work->member, &encoding,
                    sent.is_known ? sent : zd_json_value_type(work->member));
}

static void print_stand_in(zd_buf *out, field *work, readers all)
{
    const zd_mask_key *key = work->masks->config->mask_key;
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_stand_in_start(&text);
    ZD_EACH (each, all)
        add_cells(&text, work, *each);
    zd_stand_in_finish(&text, key,
                       zd_digest_clear_field(key, zd_digest_name(work->name), work->member));
    zd_json_print_string(out, zd_buf_slice(&text));
    work->is_replaced = true;
}

static bool hides_nothing(const field *work, const zd_json *node)
{
    return (!zd_json_is_nested(node) && zd_json_text(node).len == 0) || zd_is_stand_in(node) ||
           (node == work->member && work->masks->envelope->producer == ZD_BY_DEBEZIUM &&
            zd_is_placeholder(node));
}

static bool any_ends_at(readers all, size_t depth)
{
    ZD_EACH (each, all)
        if (each->column->steps.count == depth)
            return true;
    return false;
}

/* `all` are the readers whose paths lead to the node, which lies `depth` steps into the field. */
static void print_node(zd_buf *out, field *work, const zd_json *node, size_t depth, readers all)
{
    if (all.count == 0 || hides_nothing(work, node)) {
        zd_json_print(out, node);
    } else if (any_ends_at(all, depth)) {
        print_stand_in(out, work, all);
    } else if (!zd_json_is_nested(node)) {
        /* No path finds anything in it, but it may hold the value in another form. */
        zd_put(out, zd_slice_of("null"));
        work->is_replaced = true;
    } else {
        bool is_object = node->type == ZD_JSON_OBJECT;
        size_t index = 0;
        zd_put_byte(out, is_object ? '{' : '[');
        ZD_JSON_EACH (child, node) {
            readers inner = {0};
            ZD_EACH (each, all) {
                const zd_step *step = &each->column->steps.items[depth];
                if (step->member.data ? is_object && zd_slice_equal(step->member, child->key)
                                      : !is_object && step->index == index)
                    ZD_PUSH(inner, *each);
            }
            zd_print_child_start(out, node, child);
            print_node(out, work, child, depth + 1, inner);
            free(inner.items);
            index++;
        }
        zd_put_byte(out, is_object ? '}' : ']');
    }
}

static void print_json_in_string(zd_buf *out, field *work, readers all)
{
    /* The brackets let the text be any value: the parser takes no bare scalar. */
    ZD_SCOPED(zd_buf_free) zd_buf text = {0}, masked = {0};
    zd_put_byte(&text, '[');
    zd_put(&text, work->member->text);
    zd_put_byte(&text, ']');
    memset(zd_buf_reserve(&text, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    zd_json_parser *parser = zd_json_parser_new(zd_json_nodes_max(work->masks->config));
    const zd_json *list = zd_json_parse(parser, zd_buf_slice(&text), &(zd_error){0});
    bool is_json = zd_json_count(list) == 1;
    work->document = is_json ? list + 1 : zd_json_passed_limit(parser) ? NULL : &zd_json_null;

    if (work->document == NULL || any_ends_at(all, 0)) {
        print_stand_in(out, work, all);
    } else if (!is_json) {
        zd_put(out, zd_slice_of("null"));
    } else {
        print_node(&masked, work, work->document, 0, all);
        zd_json_print_string(out, work->is_replaced ? zd_buf_slice(&masked) : work->member->text);
    }
    zd_json_parser_free(parser);
}

static readers readers_of(const field *work)
{
    const zd_row_masks *masks = work->masks;
    zd_slice name = work->name;
    readers all = {0};
    int named = masks->final_columns ? zd_column_named(masks->rejecting, name) : ZD_NO_COLUMN;
    if (named != ZD_NO_COLUMN && masks->final_columns[named].mask != ZD_UNMASKED) {
        if (zd_is_masked_already(&masks->final_columns[named], work->row, work->member))
            return all;
        ZD_PUSH(all, (reader){masks->rejecting, &masks->final_columns[named]});
    }
    ZD_EACH (table, masks->tables)
        ZD_EACH (column, (*table)->columns)
            if (column->mask != ZD_UNMASKED && zd_column_reads_field(*table, column, name) &&
                !(masks->rejecting != NULL && zd_table_exposes(masks->rejecting, name, column)))
                ZD_PUSH(all, (reader){*table, column});
    return all;
}

static void print_field(zd_buf *out, field work)
{
    readers all = readers_of(&work);
    bool has_path = false;
    ZD_EACH (each, all)
        has_path |= each->column->path != NULL;
    if (has_path && work.member->type == ZD_JSON_STRING && !hides_nothing(&work, work.member))
        print_json_in_string(out, &work, all);
    else
        print_node(out, &work, work.member, 0, all);
    free(all.items);
}

/* Debezium can add the statement to a flattened row, with its values. */
static bool is_statement(const zd_row_masks *masks, zd_slice name)
{
    return masks->envelope->flattened &&
           (zd_slice_is(name, "__query") || zd_slice_is(name, "__source_query") ||
            zd_slice_is(name, "__redo_sql") || zd_slice_is(name, "__source_redo_sql"));
}

void zd_print_masked_row(zd_buf *out, const zd_row_masks *masks, const zd_json *row,
                         const char *prefix)
{
    zd_put_byte(out, '{');
    ZD_JSON_EACH (member, row) {
        zd_slice name = member->key;
        if (prefix != NULL && zd_slice_starts(name, zd_slice_of(prefix)))
            name = zd_slice_from(name, strlen(prefix));
        zd_print_child_start(out, row, member);
        if (is_statement(masks, name))
            zd_put(out, zd_slice_of("null"));
        else
            print_field(out, (field){masks, row, member, name, .document = member});
    }
    zd_put_byte(out, '}');
}
