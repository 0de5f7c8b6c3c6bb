/* Each commit of a shard has a journal, with its updates of the chain index. A journal is written
 * first, so there are also some of commits that were never made. Its name is NUMBER-TOKEN-PARENT,
 * with the tokens of its commit and of the one before, which tells the true ones from those. */
#pragma once

#include "shard_claim.h"

/* For the commit after the claim's newest. The caller frees the path. */
char *zd_next_journal_path(const zd_shard_claim *claim, uint64_t token);
/* Lists the paths of the journals after that commit, oldest first. Fails with ZD_ERROR_NOT_FOUND if
 * one is gone, or if the shard has no such commit. */
bool zd_list_journals(const zd_shard_claim *claim, uint64_t after, zd_names *out, zd_error *err);
/* Deletes the journals up to that commit. */
bool zd_remove_journals(const zd_shard_claim *claim, uint64_t last, zd_error *err);
