/* Translates an output's fields into Hive's column types and reader schemas. */
#include "zipperd/format/hive_schema.h"

#include <ctype.h>

/* This is the longest column comment that a Hive metastore on MySQL can store. */
static const size_t comment_chars_max = 256;

char *zd_hive_type(zd_type type, bool over_avro)
{
    static const char *const names[] = {
        [ZD_STRING] = "string",   [ZD_INT] = "int",
        [ZD_LONG] = "bigint",     [ZD_DOUBLE] = "double",
        [ZD_BOOLEAN] = "boolean", [ZD_BYTES] = "binary",
        [ZD_DATE] = "date",       [ZD_TIMESTAMP] = "timestamp",
        [ZD_DATETIME] = "string",
    };
    if (type.kind == ZD_DECIMAL)
        return zd_format("decimal(%d,%d)", type.precision, type.scale);
    return zd_format("%s", names[over_avro && type.kind == ZD_TIMESTAMP ? ZD_LONG : type.kind]);
}

zd_slice zd_hive_comment(const char *doc)
{
    size_t len = 0, count = comment_chars_max;
    while (doc[len] != '\0' && ((doc[len] & 0xc0) == 0x80 || count-- > 0))
        len++;
    return (zd_slice){doc, len};
}

bool zd_fields_have_capital(zd_fields fields)
{
    ZD_EACH (field, fields)
        for (const char *c = field->name; *c; c++)
            if (isupper((unsigned char)*c))
                return true;
    return false;
}

char *zd_avro_reader_schema(zd_fields fields, const char *name, bool for_hive)
{
    json_t *schema = zd_fields_avro_schema(fields, name), *list = json_object_get(schema, "fields");
    for (size_t i = fields.count; i-- > 0;) {
        json_t *field = json_array_get(list, i);
        json_object_del(field, "field-id");
        if (!for_hive)
            json_object_del(field, "doc");
        else if (fields.items[i].type.kind == ZD_TIMESTAMP)
            json_object_set_new(field, "type", json_pack("[ss]", "null", "long"));
        if (fields.items[i].partition)
            json_array_remove(list, i);
    }
    char *text = json_dumps(schema, JSON_COMPACT);
    json_decref(schema);
    return text;
}
