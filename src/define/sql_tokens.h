/* SQL as MySQL and Hive write it, a token at a time. To look ahead, advance a copy. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct {
    zd_slice token; /* as written, with any quotes; empty at the end */
    zd_slice rest;
    int line; /* where the token starts */
} zd_sql;

zd_sql zd_sql_of(zd_slice text);
void zd_sql_advance(zd_sql *sql);
/* Skips the token or, if it is an opening bracket, everything through the matching closing
 * bracket. */
void zd_sql_skip(zd_sql *sql);

/* A phrase is keywords or marks with a blank between them, such as "PRIMARY KEY" or ",". */
bool zd_sql_at(const zd_sql *sql, const char *phrase);
/* Consumes the phrase, if it is next. */
bool zd_sql_accept(zd_sql *sql, const char *phrase);

/* Whether the token is a word or is in quotes. */
bool zd_sql_at_text(const zd_sql *sql);
/* Consumes the token, and returns its text without quotes or escapes. */
const char *zd_sql_take_text(zd_sql *sql, zd_arena *arena);
/* What a backslash and this letter stand for. */
char zd_sql_unescape(char letter);
