/* A change: one upsert or delete of one key, with all that any rule needs to know about it. */
#pragma once

#include "zipperd/schema/schema.h"

/* Stored in three bits: append only. A truncate and a horizon are table events, which have no key.
 */
typedef enum {
    ZD_INSERT,
    ZD_UPDATE,
    ZD_DELETE,
    ZD_SNAPSHOT_ROW,
    ZD_TRUNCATE,
    ZD_STORED_VERSION, /* see zd_stored_version */
    ZD_HORIZON,        /* the table's history before its log time has expired */
    ZD_OPS,
} zd_op;
extern const char *const zd_op_names[];

/* What kind of producer sent it. Stored: there is no room for another. */
typedef enum {
    ZD_CAPTURED, /* DMS, and Debezium apart from flattened rows that have no position */
    ZD_IN_ORDER, /* Canal, TiCDC, Maxwell and GoldenGate */
    ZD_PLAIN,    /* CSV, plain rows and those flattened rows: their log time may be the row's own */
} zd_family;

/* A place in the database's log. Its parts compare in the order file, offset, step, row.
 *
 *                 file            offset          step         row
 *   MySQL         file's number   pos                          row, or Maxwell's xoffset
 *   PostgreSQL                    lsn
 *   TiDB                          commitTs
 *   SQL Server    the two parts of commit_lsn     change_lsn   event_serial_no
 *   Oracle                        commit_scn      scn          ssn
 *   MongoDB       its second      ts_ms           ord
 *   GoldenGate    trail file + 1  offset in it                 1
 *
 * `row` is only a hint, since it starts again in each statement of a compressed transaction.
 *
 * PostgreSQL logs a change when it is made, and not when it is committed. An insert can so have a
 * lower LSN than the delete that it then waits for. `overtaken_by` is how far the last commit
 * before the change's own lies past its LSN, and adding it gives the order of the commits. */
typedef struct {
    uint64_t offset, step;
    uint32_t file, row;
    uint32_t overtaken_by;
} zd_position;

/* Where zipperd read a change. A source is a loaded file, or one life of a Kafka partition. Source
 * numbers sort as ties are broken: files as they were loaded, then partitions by number. */
typedef struct {
    uint64_t source;
    uint64_t place; /* a line or an offset */
    uint32_t index; /* of the row in its message */
} zd_origin;

static inline bool zd_is_partition(uint64_t source)
{
    return source & ZD_SIGN_BIT;
}

/* Stored: append only. */
typedef enum {
    ZD_IMPORTED,        /* it counts up to the key's first logged change */
    ZD_WITHDRAWN,       /* an imported one that became a dead letter; it has no values */
    ZD_RECOVERED,       /* from the output; the changes that made it may arrive again */
    ZD_RECOVERED_EVENT, /* a row of the `changes` output, whose op is its `number` */
    ZD_RETAINED,        /* it stands for the changes that made it, which have expired */
    ZD_EXPIRED,         /* it has no values, and gives the next version its number and its day */
    ZD_UNREAD_ROW,      /* it has no values: a snapshot's row, sent at `end`, was rejected */
    ZD_VERSION_KINDS,
} zd_version_kind;

/* A version that is stored as it is, because the changes that made it are not. It takes the place
 * of a change, whose log time is then its start. */
typedef struct {
    int64_t end;          /* unless it is open */
    int64_t covers_until; /* no change that was logged later is part of it */
    int32_t number;       /* 0 if it follows from its place in the chain */
    int32_t first_day;    /* the chain's partition day is one of `days` days from this one on */
    uint8_t days;         /* 0 if that is not known */
    uint8_t kind;         /* zd_version_kind */
    bool open, deleted;   /* as in zd_version */
} zd_stored_version;

typedef struct {
    int64_t log_time;
    union {
        struct {
            int64_t captured;     /* the connector's clock; zero without has_capture */
            zd_position position; /* zero without has_position */
        };
        zd_stored_version version; /* for ZD_STORED_VERSION */
    };
    zd_origin origin;
    /* Digests of source rows, with every field whether or not a column takes it. `row` is the row
     * as sent, and for a delete the row removed; it is never 0. `before` is the row ahead of an
     * update. Where the message does not tell that, it is 0 or equal to `row`. In a half of a
     * change of key, it is the row of the other half. DMS has no position, so there `before`
     * and `transaction` are digests of the change's place in its transaction, if that is told. */
    uint64_t row, before;
    uint64_t source_table; /* from zd_digest_source */
    zd_slice body;         /* see body.h */
    uint64_t locator;      /* by which a history fetches the body; it is not stored */
    /* Digests of the connector's name, or else the server's id, and of the GTID. 0 if not told. */
    uint32_t server, transaction;
    uint32_t layout;
    uint8_t op;     /* zd_op */
    uint8_t family; /* zd_family */
    bool has_position : 1, has_capture : 1;
    bool rekeyed : 1;       /* the delete or the insert that an update of the key implies */
    bool full_snapshot : 1; /* a row of a connector's snapshot that is not incremental */
    bool format_1 : 1;      /* it was stored in state format 1, which kept less of a message */
    bool is_correction : 1; /* from `compare --fix`: it happens exactly at its log time */
} zd_change;

static inline int zd_compare_origins(const zd_change *a, const zd_change *b)
{
    if (a->origin.source != b->origin.source)
        return ZD_COMPARE(a->origin.source, b->origin.source);
    if (a->origin.place != b->origin.place)
        return ZD_COMPARE(a->origin.place, b->origin.place);
    return ZD_COMPARE(a->origin.index, b->origin.index);
}

/* The `row` of a delete that came with no image. */
enum { ZD_EMPTY_ROW = 1 };

/* It is stored, so its definition may never change. */
uint64_t zd_digest_source(zd_slice database, zd_slice schema, zd_slice table);

/* A change is stored as a fixed-size tag, which ends its key in the store, and a record. */
enum { ZD_CHANGE_TAG_BYTES = 32 };
void zd_change_put_tag(zd_buf *out, const zd_change *change);
void zd_change_put_record(zd_buf *out, const zd_change *change);
/* Sets only what the tag has, and zeroes the rest. */
void zd_change_read_tag(zd_slice tag, zd_change *out);
/* out->body borrows from the record. False if it is damaged. */
bool zd_change_read(zd_slice tag, zd_slice record, zd_change *out);
