/* Folds a stored key into a task's rows, however long its history is. */
#pragma once

#include "fold_task.h"

/* Sets *lacks_versions if the fold started from a saved base, and so left out earlier versions. */
bool zd_fold_stored_key(zd_fold_task *task, zd_fold *fold, const zd_stored_key *stored,
                        zd_chain *chain, bool *lacks_versions, zd_error *err);
