/* The primary key that a message declares for its source table. */
#pragma once

#include "changes.h"

typedef ZD_LIST(zd_slice) zd_key_fields;

/* Sets *out to the names of the key's fields, which borrow from the message. It is empty if the
 * message declares no key, or one that the row lacks a field of. */
void zd_read_declared_key(const zd_parsed_message *parsed, const zd_json *row, zd_key_fields *out);
/* Whether these are the fields of the table's key, in any order. */
bool zd_is_key_of(const zd_mapping *mapping, const zd_key_fields *fields);
