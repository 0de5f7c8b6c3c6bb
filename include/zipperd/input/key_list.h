/* Reads a list of row keys from a text file, as editors, spreadsheets and SQL clients save one. */
#pragma once

#include "zipperd/input/input.h"

/* Takes a text for each column of the key. */
typedef bool zd_take_key(void *context, const char *const *texts, zd_error *err);

/* Each line has one key, as CSV if that has several columns. A header may name the columns, and the
 * file may then have others too. `reading` needs no callbacks, and its context is for `take`. */
bool zd_read_key_list(zd_reading reading, const zd_table *table, zd_take_key *take, zd_error *err);
