/* The second stage: parcels into one shard's store, each write with the offset after it. */
#pragma once

#include "book.h"

#include "zipperd/relay.h"

#include <stdatomic.h>

typedef struct {
    const zd_config *config;
    zd_service *service;
    _Atomic uint64_t *late; /* for each table of the config */

    zd_cursor published; /* the tail of the newest commit, as the shard was opened */
    zd_cursor tail;      /* after the last parcel taken */
    int64_t time;        /* when that was sent */
    zd_book marks;
    zd_writes *writes;
    bool more_follows;
    int64_t applied;
} zd_unpacker;

/* Takes the first three members. On failure too, the caller frees it. */
bool zd_unpacker_start(zd_unpacker *unpacker, zd_error *err);
void zd_unpacker_free(zd_unpacker *unpacker);
/* Give it the last parcel that its state has, too, to be recognized. */
bool zd_unpacker_take(zd_unpacker *unpacker, const zd_delivery *delivery, zd_error *err);
/* Applies what was taken, though it is less than a full write. */
bool zd_unpacker_apply(zd_unpacker *unpacker, zd_error *err);
