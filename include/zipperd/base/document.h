/* Conveniences over jansson, for the JSON that zipperd writes and reads back. */
#pragma once

#include "zipperd/base/bytes.h"

#include <jansson.h>

void zd_document_free(json_t **document);

/* For a document that several threads read. Jansson's own counting does not order a thread's reads
 * before another's free. A holder must take no reference to a part of the document, and its maker
 * frees it once it is the only holder. The first two accept NULL. */
json_t *zd_document_hold(json_t *document);
void zd_document_release(json_t **document);
bool zd_document_has_one_holder(const json_t *document);
/* Returns NULL on failure. `what` names the document in the error message. */
json_t *zd_document_parse(zd_slice text, const char *what, zd_error *err);
void zd_document_print(zd_buf *out, const json_t *document, size_t flags);

/* Makes a JSON string from external text, such as a file name. If the text is not UTF-8, each
 * non-ASCII byte becomes '?'. NULL gives NULL. */
json_t *zd_document_text(const char *text);
/* Digests and ids go as hex text, since JSON readers lose digits past 2^53. */
json_t *zd_document_hex(uint64_t number);
uint64_t zd_document_unhex(const json_t *text);

/* Keys and rows go as base64. */
json_t *zd_bytes_to_json(zd_slice bytes);
bool zd_bytes_from_json(const json_t *object, const char *name, zd_buf *out, zd_error *err);

/* These return a member's value, or "" or 0 if the member is missing. */
const char *zd_member_text(const json_t *object, const char *name);
int64_t zd_member_long(const json_t *object, const char *name);
uint64_t zd_member_unsigned(const json_t *object, const char *name);

/* Returns a copy of a member's text, or NULL if the member is not text. */
const char *zd_member_copy(zd_arena *arena, const json_t *object, const char *name);
/* Returns the number in a member that zd_document_hex made, or 0. */
uint64_t zd_member_hex(const json_t *object, const char *name);
bool zd_member_is_true(const json_t *object, const char *name);
