/* What the files of src/service share. */
#pragma once

#include "zipperd/service/service.h"

/* The service of a standalone engine. */
typedef struct {
    zd_service service; /* first, so that it can be cast to this struct */
    zd_standalone *standalone;
    zd_kafka *kafka; /* these two are NULL unless the topics are being read */
    zd_committer *committer;
    bool is_handed_over; /* the next service commits the offsets that this one has reached */

    /* What the services before the last reload have counted. */
    zd_tally earlier_tally;
    zd_table_tallies earlier_tables;
    uint64_t earlier_missed_messages;
} zd_machine;

/* standalone_service.c */
/* A writer does not flush before zd_machine_start_engine. */
zd_machine *zd_machine_open(const zd_config *config, zd_open_mode mode, zd_error *err);
void zd_machine_start_engine(zd_machine *machine);
zd_consumer_group zd_machine_group(zd_machine *machine);

/* table_problems.c */
void zd_find_dead_letters(const zd_config *config, const zd_dead_letter_counts *counts,
                          zd_problems *problems);
void zd_find_key_problems(const zd_table_listing *listing, const zd_saved_problem_list *saved,
                          zd_problems *problems);
void zd_add_stuck_watermarks(zd_report *report);

/* unused_settings.c */
void zd_add_unused_settings(zd_report *report);

/* metrics.c */
void zd_print_metrics(zd_buf *out, const zd_report *report);
