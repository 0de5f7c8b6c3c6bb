/* The name digest, declared type and encoding of each member of a row. They are cached, since the
 * next row mostly has the same. */
#pragma once

#include "envelope.h"

typedef struct {
    uint64_t name;           /* its digest */
    const zd_json *declared; /* its entry in the message's types, or NULL */
    zd_encoding encoding;
} zd_member;

typedef struct {
    uint64_t names; /* as in zd_json */
    zd_value_dialect producer;
    const zd_json *types;
    uint64_t types_serial;
    ZD_LIST(zd_member) members;
} zd_known_members;

/* Zero is an empty cache. It has room for several rows, since tables may share a topic. */
typedef struct {
    zd_known_members rows[16];
} zd_member_cache;

void zd_member_cache_free(zd_member_cache *cache);
/* Returns an item for each member of the row. They hold until the next call. `types` are the
 * envelope's or those of the Kafka key, and may be NULL. */
const zd_member *zd_members_of(zd_member_cache *cache, const zd_envelope *envelope,
                               const zd_json *row, const zd_json *types);

/* Finds members by name. Each search resumes after the last match, so look-ups in document order
 * take a step or two. */
typedef struct {
    const zd_json *parent, *next;
    bool is_asked_in_order; /* for each of its members, so no name needs comparing */
} zd_member_finder;

/* The member of that name or, in an array, the object whose "field" is that name. */
const zd_json *zd_member_finder_find(zd_member_finder *finder, zd_slice name);
