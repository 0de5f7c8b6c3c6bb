/* The second stage: parcels into one shard's store, each write with the offset after it. */
#pragma once

#include "offset_map.h"

#include "zipperd/relay.h"

#include <stdatomic.h>

typedef struct {
    const zd_config *config;
    zd_service *service;
    _Atomic uint64_t *late; /* for each table of the config */

    zd_cursor published;      /* the tail of the newest commit, as the shard was opened */
    zd_cursor applied_offset; /* after the last parcel taken */
    int64_t time;             /* when that was sent */
    zd_offset_map markers;
    zd_writes *writes;
    bool more_follows;
    int64_t applied;
} zd_applier;

/* Takes the first three members. On failure too, the caller frees it. */
bool zd_applier_start(zd_applier *applier, zd_error *err);
void zd_applier_free(zd_applier *applier);
/* Give it the last parcel that its state has, too, to be recognized. */
bool zd_applier_take(zd_applier *applier, const zd_delivery *delivery, zd_error *err);
/* Applies what was taken, though it is less than a full write. */
bool zd_applier_apply(zd_applier *applier, zd_error *err);
