/* The `databases` entries that cover the tables of a survey. */
#pragma once

#include "survey.h"

typedef struct {
    ZD_LIST(const char *) topics; /* names and patterns, as the config has them */
    const char *origin;    /* the first topic's name, or the start of it that names the server */
    const char *qualifier; /* the database or schema; empty if it is unknown */
    const char *prefix;    /* keeps its tables' names apart from another entry's; may be empty */
    ZD_LIST(const zd_seen_table *) tables; /* none if its topics are Avro that was not read */
    bool misses_new_topics;                /* each table has a topic, but no pattern fits them */
} zd_database_draft;

typedef ZD_LIST(zd_database_draft) zd_database_drafts;

/* The result borrows from the survey, and its strings are put into the survey's arena. */
zd_database_drafts zd_draft_databases(zd_survey *survey);
void zd_database_drafts_free(zd_database_drafts *drafts);
bool zd_drafts_read_topic(const zd_database_drafts *drafts, const char *topic);
