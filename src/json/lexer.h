/* Finds where each token of a JSON text starts, and checks its UTF-8. */
#pragma once

#include "zipperd/json/json.h"

typedef struct zd_lexer zd_lexer;

zd_lexer *zd_lexer_new(void);
void zd_lexer_free(zd_lexer *lexer);

/* Returns the offset of each token, and then the text's length; or NULL, and sets *fault. */
const uint32_t *zd_lexer_scan(zd_lexer *lexer, zd_slice text, size_t *count, const char **fault);
/* Takes what follows an opening quote, and may write ZD_JSON_PADDING bytes past the result. Returns
 * the end of the result, or NULL for a bad escape. */
char *zd_lexer_unescape(const zd_lexer *lexer, const char *string, char *out);
