/* Debezium's metadata for a change: an event's `source`, or the fields added to a flattened row. */
#pragma once

#include "envelope.h"

/* Each is NULL if the message lacks it. */
typedef struct {
    const zd_json *op, *captured; /* these two stand beside `source` in an event */
    const zd_json *ts_ms, *snapshot, *db, *schema, *table, *name, *version;
    const zd_json *server_id, *gtid, *file, *pos, *row;       /* MySQL and MariaDB */
    const zd_json *lsn, *sequence;                            /* PostgreSQL */
    const zd_json *commit_lsn, *change_lsn, *event_serial_no; /* SQL Server */
    const zd_json *commit_scn, *scn, *ssn;                    /* Oracle */
    const zd_json *ord;                                       /* MongoDB */
} zd_debezium_source;

/* Stores the value if `name` matches a member from ts_ms onward. */
void zd_debezium_source_set(zd_debezium_source *source, zd_slice name, const zd_json *value);
/* Sets the source table's names in `out`, even on failure. */
bool zd_debezium_read_source(const zd_debezium_source *source, zd_envelope *out, zd_error *err);
