/* What the files of src/service share. */
#pragma once

#include "zipperd/service/service.h"

/* table_problems.c */
void zd_find_dead_letters(const zd_config *config, const zd_dead_letter_counts *counts,
                          zd_problems *problems);
void zd_find_key_problems(const zd_table_listing *listing, const zd_saved_problem_list *saved,
                          zd_problems *problems);
void zd_add_stuck_watermarks(zd_report *report);

/* metrics.c */
void zd_print_metrics(zd_buf *out, const zd_report *report);
