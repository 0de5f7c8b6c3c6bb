/* Reads a list of key fields in the message, or else the names in the Kafka key. */
#include "declared_key.h"

#include "zipperd/base/text.h"

/* Maxwell writes {"database":"d","table":"t","pk.id":1} or ["d","t",[{"id":1}]]. */
static void read_maxwell_key(const zd_json *key, zd_key_fields *out)
{
    const zd_json *list = zd_json_element(key, 2);
    if (zd_json_is(list, ZD_JSON_ARRAY))
        ZD_JSON_EACH (part, list)
            if (part->type == ZD_JSON_OBJECT && part->span > 1)
                ZD_PUSH(*out, part[1].key);
    ZD_JSON_EACH (member, key) {
        zd_scan name = zd_scan_of(member->key);
        if (zd_take_text(&name, "pk."))
            ZD_PUSH(*out, zd_scan_rest(&name));
    }
}

/* Debezium's topic router adds a field that tells the source tables apart. */
static void read_key_struct(const zd_json *key, zd_key_fields *out)
{
    if (key->type == ZD_JSON_OBJECT)
        ZD_JSON_EACH (member, key)
            if (!zd_slice_is(member->key, "__dbz__physicalTableIdentifier"))
                ZD_PUSH(*out, member->key);
}

static bool has_field(const zd_json *row, zd_slice name)
{
    ZD_JSON_EACH (member, row)
        if (zd_equal_ignoring_case(member->key, name))
            return true;
    return false;
}

void zd_read_declared_key(const zd_parsed_message *parsed, zd_key_fields *out)
{
    const zd_envelope *envelope = parsed->envelope;
    out->count = 0;
    if (zd_json_is(envelope->key_names, ZD_JSON_ARRAY)) {
        ZD_JSON_EACH (name, envelope->key_names)
            ZD_PUSH(*out, name->text);
    } else {
        const zd_json *key = parsed->read_key(parsed->context, envelope).payload;
        if (key != NULL)
            read_maxwell_key(key, out);
        if (key != NULL && out->count == 0)
            read_key_struct(key, out);
    }
}

bool zd_row_has_fields(const zd_json *row, const zd_key_fields *fields)
{
    ZD_EACH (name, *fields)
        if (!has_field(row, *name))
            return false;
    return true;
}

static bool reads(const zd_column *column, zd_slice field)
{
    ZD_EACH (name, column->from)
        if (zd_is_word(field, *name))
            return true;
    return false;
}

bool zd_is_key_of(const zd_mapping *mapping, const zd_key_fields *fields)
{
    const zd_table *table = mapping->schema->table;
    size_t found = 0;
    ZD_EACH (index, table->key)
        ZD_EACH (field, *fields)
            found += reads(&table->columns.items[*index], *field);
    return found == table->key.count && found == fields->count;
}
