/* Escapes names for each place in a config where they can appear. Each function appends. */
#pragma once

#include "zipperd/base/bytes.h"

/* The text in quotes. */
void zd_put_config_string(zd_buf *out, const char *text);
/* `name = "text";`, after the indent. */
void zd_put_setting(zd_buf *out, const char *indent, const char *name, const char *text);
/* The text with no character that would end a comment. */
void zd_put_comment_text(zd_buf *out, const char *text);
/* A glob, or an extended regular expression, that matches only the text. */
void zd_put_glob_literal(zd_buf *glob, const char *text);
void zd_put_pattern_literal(zd_buf *pattern, const char *text);
/* A name as Debezium writes it in a topic's name, with _ for each character that Kafka forbids. */
void zd_put_as_in_topic(zd_buf *out, const char *name);
