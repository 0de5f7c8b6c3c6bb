/* Finds the table of each row that an entry of `databases` reads. Any thread may use it. */
#pragma once

#include "envelope.h"

typedef struct zd_database zd_database;

/* Borrows the schema of the entry. */
zd_database *zd_database_new(const zd_schema *schema);
/* Accepts NULL. */
void zd_database_free(zd_database *database);
/* Discovers the table if it is new. *out is NULL if the database does not take these rows. */
bool zd_database_find(zd_database *database, const zd_envelope *envelope, zd_mapping **out,
                      zd_error *err);
