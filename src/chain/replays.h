/* Tells which logged changes a key's recovered versions and events already show. */
#pragma once

#include "boundaries.h"

/* Call once, after zd_find_boundaries. */
bool zd_find_old_changes(zd_fold *fold, const zd_history *history, zd_error *err);
/* Takes the change in hand. If it is new, this applies all the recovered versions, and sets
 * *is_new. Otherwise it does all that the change needs. */
bool zd_take_if_old(zd_fold *fold, const zd_history *history, const zd_change *change, bool *is_new,
                    zd_error *err);

/* Notes a recovered event. After the last one, call zd_sort_known_events. */
void zd_add_known_event(zd_fold *fold, const zd_event *event);
void zd_sort_known_events(zd_fold *fold);
/* Whether a logged change repeats a recovered event. Each can be repeated once. */
bool zd_take_known_event(zd_fold *fold, const zd_event *event);
