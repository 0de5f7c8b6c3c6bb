#include "members.h"

#include "digest.h"

#include <stdlib.h>

void zd_member_cache_free(zd_member_cache *cache)
{
    for (size_t i = 0; i < ZD_COUNT(cache->rows); i++)
        free(cache->rows[i].members.items);
}

const zd_json *zd_member_finder_find(zd_member_finder *finder, zd_slice name)
{
    const zd_json *parent = finder->parent;
    if (parent == NULL)
        return NULL;
    for (size_t passed = 1; passed < parent->span;) {
        bool wrap = finder->next == NULL || finder->next == parent + parent->span;
        const zd_json *child = wrap ? parent + 1 : finder->next;
        finder->next = child + child->span;
        passed += child->span;
        if (finder->is_asked_in_order ||
            zd_slice_equal(name, parent->type == ZD_JSON_OBJECT
                                     ? child->key
                                     : zd_json_text(zd_json_get(child, "field"))))
            return child;
    }
    return NULL;
}

static void read_names(zd_known_members *known, const zd_json *row)
{
    known->names = row->names;
    known->members.count = 0;
    ZD_JSON_EACH (member, row)
        ZD_PUSH(known->members, (zd_member){.name = zd_digest_name(member->key)});
}

static void read_types(zd_known_members *known, const zd_json *row)
{
    zd_member_finder types = {.parent = known->types};
    const zd_json *member = row + 1;
    ZD_EACH (each, known->members) {
        each->declared = zd_member_finder_find(&types, member->key);
        each->encoding = known->producer == ZD_BY_CANAL
                             ? zd_mysql_encoding(each->declared)
                             : zd_connect_encoding(each->declared, known->producer);
        member += member->span;
    }
}

const zd_member *zd_members_of(zd_member_cache *cache, const zd_envelope *envelope,
                               const zd_json *row, const zd_json *types)
{
    zd_known_members *known = &cache->rows[(row->names >> 32) % ZD_COUNT(cache->rows)];
    uint64_t serial = types == envelope->types ? envelope->types_serial : 0;
    bool has_same_names = row->names != 0 && row->names == known->names;
    bool has_same_types =
        types == known->types && (types == NULL || (serial != 0 && serial == known->types_serial));
    if (!has_same_names)
        read_names(known, row);
    if (!has_same_names || !has_same_types || envelope->producer != known->producer) {
        known->producer = envelope->producer;
        known->types = types;
        known->types_serial = serial;
        read_types(known, row);
    }
    return known->members.items;
}
