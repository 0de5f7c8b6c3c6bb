/* Works out the commit that turns a REST catalog's table into zipperd's. It does no I/O. `current`
 * is the table's metadata as the catalog has it, or NULL if there is no such table. */
#pragma once

#include "zipperd/metastore/metastore.h"

/* Returns a CommitTableRequest, whose list of updates is empty if nothing differs. Returns NULL if
 * no commit can do it, so that the table must be dropped and created again. */
json_t *zd_rest_commit_request(const json_t *current, const zd_metastore_table *table);
/* Whether another writer has changed the table since zipperd's last commit. */
bool zd_rest_is_changed(const json_t *current);
/* Whether the catalog has kept the ids by which the files refer to columns and partition specs. */
bool zd_rest_has_same_ids(const json_t *current, const zd_metastore_table *table);
