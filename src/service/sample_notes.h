/* Collects the results of a sample, as the document that sample.h describes. */
#pragma once

#include "parts.h"

#include "zipperd/identify.h"

typedef struct {
    json_t *topics, *tables;
    zd_decoder *decoder;
    zd_identifier *identifier;

    /* These members describe the current message. */
    json_t *topic;
    zd_buf origin, padded;
} zd_sample_notes;

zd_sample_notes zd_sample_notes_new(const zd_config *config);
void zd_sample_notes_free(zd_sample_notes *notes);

/* Call it before noting the partition's messages. */
void zd_note_partition(zd_sample_notes *notes, const zd_ingestion_partition *partition);
/* False if the schema registry does not answer. */
bool zd_note_message(zd_sample_notes *notes, const zd_feed *feed, const zd_delivery *delivery,
                     zd_error *err);
/* Call it after all messages. `offsets` lists the partitions that the broker has. */
void zd_note_table(zd_sample_notes *notes, zd_mapping *mapping,
                   const zd_partition_offsets *offsets);
