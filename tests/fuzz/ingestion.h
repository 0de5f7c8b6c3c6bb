/* A config's tables behind a decoder, as in the pipeline. Every change is checked as it arrives. */
#pragma once

#include "zipperd/chain/fold.h"
#include "zipperd/decode/decode.h"

typedef struct {
    zd_schema schema;
    zd_changes changes, truncates; /* of all keys together */
} ingestion_table;

typedef struct {
    zd_decoder *decoder;
    struct {
        ingestion_table *items;
        size_t count;
    } tables;
    zd_mapping **mappings;
    uint64_t messages, answers, past_a_limit;
    zd_arena arena;
} ingestion;

/* Borrows the config. */
ingestion ingestion_open(const zd_config *config);
void ingestion_close(ingestion *in);
/* `message` needs no padding, size or origin. */
void ingestion_offer(ingestion *in, zd_message message);
void ingestion_offer_to(ingestion *in, const ingestion_table *table, zd_message message);
/* Folds each table's changes as those of one key, and checks the chain. */
void ingestion_fold(ingestion *in);
