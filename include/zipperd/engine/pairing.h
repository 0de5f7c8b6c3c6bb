/* A state and an output directory belong together: they are a pair. The state records the pair's
 * id, and which commits it has made. */
#pragma once

#include "zipperd/store/store.h"

typedef struct {
    int64_t format; /* of the state, as it was found */
    uint64_t pair;
    /* The tokens of two commits: the newest whose updates of the chain index the state has adopted,
     * and the newest for which it staged any. */
    uint64_t adopted_token, staged_token;
    uint64_t adopted_commit; /* the number that goes with adopted_token */
    /* The state came from a backup and has not published yet, so its chain index says nothing about
     * the present files. */
    bool restored;
} zd_pairing;

/* Refuses a state of a newer format. */
bool zd_pairing_read(zd_store *store, const zd_config *config, zd_pairing *out, zd_error *err);
bool zd_pairing_save(zd_store *store, const zd_pairing *pairing, zd_error *err);
/* Reads the pairing of the closed state in state_dir. */
bool zd_pairing_peek(const zd_config *config, zd_pairing *out, zd_error *err);
/* Marks or unmarks the state as restored. The state need not exist yet. */
bool zd_pairing_set_restored(const zd_config *config, bool restored, zd_error *err);

static inline bool zd_pairing_made_commit(const zd_pairing *pairing, uint64_t token)
{
    return token == pairing->adopted_token || token == pairing->staged_token;
}
