#include "zipperd/chain/change.h"

const char *const zd_op_names[] = {"insert",   "update",  "delete",  "snapshot",
                                   "truncate", "version", "horizon", NULL};

/* A record starts with its flags. Those of format 1 filled one byte. In format 2, that byte has
 * both family bits set, which no family had, and a number with more flags follows it. */
enum {
    op_mask = 7,
    family_shift = 3,
    family_mask = 3,
    more_flags_follow = family_mask,
    has_position = 1 << 5,
    has_before = 1 << 6,
    rekeyed = 1 << 7
};

/* The further flags start with the family. */
enum {
    has_capture = 1 << 2,
    has_server = 1 << 3,
    has_transaction = 1 << 4,
    full_snapshot = 1 << 5,
    has_step = 1 << 6,
    is_overtaken = 1 << 7,
    is_correction = 1 << 8,
    first_unused_flag = 1 << 9
};

uint64_t zd_digest_source(zd_slice database, zd_slice schema, zd_slice table)
{
    return zd_hash(table, zd_hash(schema, zd_hash(database, 0)));
}

void zd_change_put_tag(zd_buf *out, const zd_change *change)
{
    zd_put_u64(out, (uint64_t)change->log_time ^ ZD_SIGN_BIT);
    zd_put_u64(out, change->origin.source);
    zd_put_u64(out, change->origin.place);
    zd_put_u32(out, change->origin.index);
    /* A replay under another column list adds a copy. Overwriting would lose what only the first
     * could read. */
    zd_put_u32(out, change->layout);
}

/* A stored version has flags of its own, after its kind. */
enum { kind_mask = 15, is_open = 1 << 4, is_deleted = 1 << 5, first_unused_version_flag = 1 << 6 };

static void put_time_after(zd_buf *out, int64_t time, int64_t base)
{
    zd_put_long(out, (int64_t)((uint64_t)time - (uint64_t)base));
}

static int64_t take_time_after(zd_scan *record, int64_t base)
{
    return (int64_t)((uint64_t)base + (uint64_t)zd_take_long(record));
}

static void put_version(zd_buf *out, const zd_change *change)
{
    const zd_stored_version *version = &change->version;
    zd_put_byte(out, ZD_STORED_VERSION | more_flags_follow << family_shift);
    zd_put_long(out, version->kind | (version->open ? is_open : 0) |
                         (version->deleted ? is_deleted : 0));
    if (!version->open)
        put_time_after(out, version->end, change->log_time);
    zd_put_long(out, version->covers_until);
    zd_put_long(out, version->number);
    zd_put_long(out, version->first_day);
    zd_put_byte(out, version->days);
    zd_put_u64(out, change->source_table);
    zd_put(out, change->body);
}

static bool take_version(zd_scan *record, zd_change *out)
{
    uint64_t flags = (uint64_t)zd_take_long(record);
    zd_stored_version *version = &out->version;
    *version = (zd_stored_version){
        .kind = flags & kind_mask, .open = flags & is_open, .deleted = flags & is_deleted};
    version->end = version->open ? 0 : take_time_after(record, out->log_time);
    version->covers_until = zd_take_long(record);
    int64_t number = zd_take_long(record);
    version->number = (int32_t)number;
    version->first_day = (int32_t)zd_take_long(record);
    version->days = zd_take_byte(record);
    out->source_table = zd_take_u64(record);
    out->body = zd_scan_rest(record);
    int64_t numbers = version->kind == ZD_RECOVERED_EVENT ? ZD_TRUNCATE : INT32_MAX / 2;
    return !record->broken && flags < first_unused_version_flag &&
           version->kind < ZD_VERSION_KINDS && number >= 0 && number < numbers;
}

void zd_change_put_record(zd_buf *out, const zd_change *change)
{
    if (change->op == ZD_STORED_VERSION) {
        put_version(out, change);
        return;
    }
    /* A copy of a change from format 1 keeps that form, which tells the fold what it lacks. */
    int family_bits = change->format_1 ? change->family : more_flags_follow;
    zd_put_byte(out, change->op | family_bits << family_shift |
                         (change->has_position ? has_position : 0) |
                         (change->before ? has_before : 0) | (change->rekeyed ? rekeyed : 0));
    if (!change->format_1)
        zd_put_long(out, change->family | (change->has_capture ? has_capture : 0) |
                             (change->server ? has_server : 0) |
                             (change->transaction ? has_transaction : 0) |
                             (change->full_snapshot ? full_snapshot : 0) |
                             (change->is_correction ? is_correction : 0) |
                             (change->position.step ? has_step : 0) |
                             (change->position.overtaken_by ? is_overtaken : 0));
    zd_put_u64(out, change->row);
    if (change->before)
        zd_put_u64(out, change->before);
    zd_put_u64(out, change->source_table);
    if (change->has_capture)
        put_time_after(out, change->captured, change->log_time);
    if (change->has_position) {
        zd_put_long(out, change->position.file);
        zd_put_long(out, (int64_t)change->position.offset);
        zd_put_long(out, change->position.row);
    }
    if (change->position.step)
        zd_put_long(out, (int64_t)change->position.step);
    if (change->position.overtaken_by)
        zd_put_long(out, change->position.overtaken_by);
    if (change->server)
        zd_put_u32(out, change->server);
    if (change->transaction)
        zd_put_u32(out, change->transaction);
    zd_put(out, change->body);
}

/* The further flags of a record, or those that its first byte implies in format 1. */
static uint64_t take_more_flags(zd_scan *record, int family_bits)
{
    if (family_bits == more_flags_follow)
        return (uint64_t)zd_take_long(record);
    return family_bits == ZD_CAPTURED ? ZD_CAPTURED | has_capture : family_bits;
}

void zd_change_read_tag(zd_slice tag, zd_change *out)
{
    zd_scan key = zd_scan_of(tag);
    *out = (zd_change){.log_time = (int64_t)(zd_take_u64(&key) ^ ZD_SIGN_BIT)};
    out->origin.source = zd_take_u64(&key);
    out->origin.place = zd_take_u64(&key);
    out->origin.index = zd_take_u32(&key);
    out->layout = zd_take_u32(&key);
}

bool zd_change_read(zd_slice tag, zd_slice record, zd_change *out)
{
    zd_change_read_tag(tag, out);
    if (tag.len < ZD_CHANGE_TAG_BYTES)
        return false;
    zd_scan scan = zd_scan_of(record);
    uint8_t flags = zd_take_byte(&scan);
    out->op = flags & op_mask;
    if (out->op == ZD_STORED_VERSION)
        return take_version(&scan, out);
    int family_bits = flags >> family_shift & family_mask;
    uint64_t more = take_more_flags(&scan, family_bits);
    out->family = more & family_mask;
    out->has_position = flags & has_position;
    out->has_capture = more & has_capture;
    out->rekeyed = flags & rekeyed;
    out->full_snapshot = more & full_snapshot;
    out->is_correction = more & is_correction;
    out->format_1 = family_bits != more_flags_follow;

    out->row = zd_take_u64(&scan);
    out->before = flags & has_before ? zd_take_u64(&scan) : 0;
    out->source_table = zd_take_u64(&scan);
    if (out->has_capture)
        out->captured = take_time_after(&scan, out->log_time);
    if (out->has_position) {
        out->position.file = (uint32_t)zd_take_long(&scan);
        out->position.offset = (uint64_t)zd_take_long(&scan);
        out->position.row = (uint32_t)zd_take_long(&scan);
    }
    out->position.step = more & has_step ? (uint64_t)zd_take_long(&scan) : 0;
    out->position.overtaken_by = more & is_overtaken ? (uint32_t)zd_take_long(&scan) : 0;
    out->server = more & has_server ? zd_take_u32(&scan) : 0;
    out->transaction = more & has_transaction ? zd_take_u32(&scan) : 0;
    out->body = zd_scan_rest(&scan);
    return !scan.broken && more < first_unused_flag && out->op < ZD_OPS && out->family <= ZD_PLAIN;
}
