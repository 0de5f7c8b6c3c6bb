/* The primary key that a message declares for its source table. */
#pragma once

#include "changes.h"

typedef ZD_LIST(zd_slice) zd_key_fields;

/* Sets *out to the names of the key's fields, which borrow from the message. It is empty if the
 * message declares no key. */
void zd_read_declared_key(const zd_parsed_message *parsed, zd_key_fields *out);
/* Names that the row lacks, as those of a Kafka key that was made up, are no key of that row. */
bool zd_row_has_fields(const zd_json *row, const zd_key_fields *fields);
/* Whether these are the fields of the table's key, in any order. */
bool zd_is_key_of(const zd_mapping *mapping, const zd_key_fields *fields);
