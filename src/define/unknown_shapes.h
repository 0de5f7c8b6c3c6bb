/* JSON that would pass for a row, although the real row is somewhere inside it. */
#pragma once

#include "zipperd/json/json.h"

/* Fails if the message is an Avro datum that was printed with the branches of its unions. */
bool zd_check_no_union_wrappers(const zd_json *message, zd_error *err);
/* Fails if an object of no known format looks like the envelope of some other producer. */
bool zd_check_no_envelope(const zd_json *message, zd_error *err);
