/* What the fuzzers share. Each defines `fuzz`, and asserts what must hold for any input. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/chain/change.h"

#include <assert.h>

/* Nothing readable follows the input, so a read past its end is caught. */
void fuzz(zd_slice input);

/* Removes what comes before the first `separator`, and that too. With none, it takes the rest. */
zd_slice take_until(zd_slice *rest, char separator);
/* A file in memory, open at its start. */
int file_of(zd_slice contents);

/* The text must be a valid config. */
zd_config *config_of(const char *text);
/* That of tables.conf. */
const zd_config *sample_config(void);
/* As a new state would have it. It borrows from the arena. */
zd_schema schema_of(const zd_table *table, zd_arena *arena);

/* It drops what it is told, and opens no file. */
zd_console *quiet_console(void);
/* A message for people: not empty, and UTF-8. */
void check_message(const char *text);
