/* With snapshots = "replace", a complete snapshot acts as a truncate on each key that it lacks. */
#pragma once

#include "key_state.h"

/* Fills fold->snapshots. The start of each is then the truncate that it stands for. */
void zd_take_snapshots(zd_fold *fold, const zd_changes *table_events);
/* Whether the change happened after the snapshot had been taken. */
bool zd_follows_snapshot(const zd_change *change, const zd_snapshot *snapshot);
/* Whether the snapshot lacks the key, and must have had it if it still existed. Call it with all
 * the boundaries passed. */
bool zd_snapshot_closes_key(const zd_fold *fold, const zd_history *history,
                            const zd_snapshot *snapshot);
/* Whether a complete snapshot has closed what the key's newest repeated snapshot may have left
 * open.
 */
bool zd_has_replaced_rows(const zd_fold *fold);
