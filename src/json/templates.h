/* Parses a text that differs from an earlier one only in its scalar values. */
#pragma once

#include "lexer.h"

typedef struct zd_template_step zd_template_step;

/* Zero has no templates. */
typedef struct {
    zd_template_step *first;
    zd_arena arena;
    int debt; /* what learning has cost, counted in texts that have yet to be parsed */
    ZD_LIST(zd_json) scalars; /* of the text that is being matched */
} zd_templates;

void zd_templates_free(zd_templates *templates);

/* Returns the tree that the general parser would build, or NULL if no template fits or the text is
 * not valid. `strings` takes the unescaped strings, and has room for the text and its padding. */
const zd_json *zd_templates_match(zd_templates *templates, const zd_lexer *lexer, zd_slice text,
                                  char *strings);
/* Makes a template of a text that the general parser has read, unless that costs too much. */
void zd_templates_learn(zd_templates *templates, zd_slice text, const uint32_t *tokens,
                        const zd_json *tree);
