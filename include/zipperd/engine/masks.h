/* Applies the config's masks to what a state holds beside its tables. */
#pragma once

#include "zipperd/decode/decode.h"
#include "zipperd/store/store.h"

/* The state's group of partition fingerprints, and the one document that earlier releases had. */
#define ZD_FINGERPRINTS_DOCUMENT "witnesses"

/* Takes the masked values out of the dead letter's message and key. It changes nothing if it has
 * been done before. What it replaces is in the arena. Fails if the schema registry is unavailable.
 */
bool zd_mask_dead_letter(zd_decoder *decoder, zd_arena *arena, zd_dead_letter *letter,
                         zd_error *err);
/* The same for a dead letter that may be older than the masks, so that its reason may quote a
 * masked value. */
bool zd_mask_stored_dead_letter(zd_decoder *decoder, zd_arena *arena, zd_dead_letter *letter,
                                zd_error *err);

/* A fingerprint from before a mask is a digest of a clear message. */
void zd_drop_clear_fingerprint(const zd_config *config, zd_cursor *cursor);

/* Records in a new state that all it holds has the config's masks. With `needs_purge`, its first
 * flush then removes the files from before them. */
bool zd_store_note_masks(zd_store *store, const zd_config *config, bool needs_purge, zd_error *err);
/* Sets *out to whether the state has yet to remove the files from before a mask. */
bool zd_store_needs_purge(zd_store *store, bool *out, zd_error *err);
