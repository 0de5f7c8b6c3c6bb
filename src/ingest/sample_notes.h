/* Collects the results of a sample. */
#pragma once

#include "internal.h"

#include "zipperd/decode/identify.h"
#include "zipperd/ingest/sample.h"

typedef struct {
    const zd_config *config;
    zd_sample *sample;
    zd_decoder *decoder;
    zd_identifier *identifier;

    /* These members describe the current message. */
    zd_sampled_topic *topic;
    zd_buf origin, padded;
} zd_sample_notes;

zd_sample_notes zd_sample_notes_new(const zd_config *config, zd_sample *sample);
void zd_sample_notes_free(zd_sample_notes *notes);

/* Adds the topic if it is new. */
zd_sampled_topic *zd_noted_topic(zd_sample_notes *notes, const char *name);
/* Call it before noting the partition's messages. */
void zd_note_partition(zd_sample_notes *notes, const zd_ingestion_partition *partition);
/* False if the schema registry does not answer. */
bool zd_note_message(zd_sample_notes *notes, const zd_feed *feed, const zd_delivery *delivery,
                     zd_error *err);
/* Call it after all messages. `offsets` lists the partitions that the broker has. */
void zd_note_table(zd_sample_notes *notes, zd_mapping *mapping,
                   const zd_partition_offsets *offsets);
