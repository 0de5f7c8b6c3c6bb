/* The types of MySQL and Hive, as columns that take what any producer sends for them. */
#pragma once

#include "draft.h"
#include "sql_tokens.h"

typedef struct {
    zd_draft_type as;
    bool known;
    bool sized; /* it had numbers in brackets */
    bool hive_only;
} zd_sql_type;

extern const zd_draft_type zd_unsigned_bigint;

/* Reads a type such as "decimal(10, 2) unsigned" or "map<string, int>". */
zd_sql_type zd_sql_type_read(zd_sql *sql);
