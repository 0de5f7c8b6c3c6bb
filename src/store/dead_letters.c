/* Encodes dead letters, queues them, and reads the stored ones. */
#include "dead_letters.h"

/* The bits of the flags byte. Bits 2 to 6 hold the cause plus 1, so that 0 is an unknown cause. */
enum { csv_row = 1, unusable = 2, cause_shift = 2, notation_follows = 128 };
enum { import_follows = 128 }; /* a flag in the notation's byte */
enum { same_message = 4 };     /* a flag in the action byte of a queued dead letter */

/* The header ids follow the NUL of the reader's name, inside the same string. A release that does
 * not know them therefore reads the same name, and the rest of the record as before. */
static void put_reader_and_ids(zd_buf *out, const zd_dead_letter *letter)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put(&text, (zd_slice){letter->reader, strlen(letter->reader) + 1});
    const zd_header_ids *ids = &letter->header_ids;
    if (ids->value.kind != ZD_NO_SCHEMA_ID || ids->key.kind != ZD_NO_SCHEMA_ID) {
        zd_put(&text, (zd_slice){(const char *)ids, sizeof *ids});
        zd_put_byte(&text, '\0');
    }
    zd_put_sized(out, zd_buf_slice(&text));
}

static void take_reader_and_ids(zd_scan *scan, zd_dead_letter *letter)
{
    letter->reader = zd_take_c_string(scan);
    const char *ids = letter->reader + strlen(letter->reader) + 1;
    if (!scan->broken && scan->at - ids == sizeof letter->header_ids + 1)
        memcpy(&letter->header_ids, ids, sizeof letter->header_ids);
}

/* Appends the members that identify the dead letter together with its message. */
static zd_letter_identity start_details(zd_buf *details, const zd_dead_letter *letter)
{
    zd_put_c_string(details, letter->table);
    zd_put_long(details, letter->row);
    zd_put_long(details, (int64_t)letter->size);
    zd_letter_identity id;
    XXH128_canonicalFromHash(&id, XXH3_128bits_withSeed(letter->message.data, letter->message.len,
                                                        zd_hash(zd_buf_slice(details), 0)));
    return id;
}

uint64_t zd_dead_letter_hash(const zd_dead_letter *letter)
{
    ZD_SCOPED(zd_buf_free) zd_buf details = {0};
    zd_letter_identity id = start_details(&details, letter);
    return zd_hash((zd_slice){(const char *)&id, sizeof id}, 0);
}

void zd_dead_letter_enqueue(zd_dead_letter_queue *queue, zd_dead_letter_action action,
                            const zd_dead_letter *letter)
{
    zd_buf *out = &queue->bytes;
    bool same = out->len > 0 && letter->message.data == queue->last_message.data &&
                letter->message.len == queue->last_message.len;
    queue->last_message = letter->message;
    zd_put_byte(out, action | (same ? same_message : 0));
    if (!same)
        zd_put_sized(out, letter->message);

    ZD_SCOPED(zd_buf_free) zd_buf details = {0};
    zd_letter_identity id = start_details(&details, letter);
    zd_put_c_string(&details, letter->reason);
    zd_put_c_string(&details, letter->where);
    zd_put_sized(&details, letter->key);
    zd_put_u64(&details, letter->origin.source);
    zd_put_u64(&details, letter->origin.place);
    zd_put_c_string(&details, letter->topic);
    put_reader_and_ids(&details, letter);
    uint8_t notation =
        zd_notation_pack(letter->notation) | (letter->import.len ? import_follows : 0);
    zd_put_byte(&details, (letter->csv_row ? csv_row : 0) | (letter->unusable ? unusable : 0) |
                              (letter->cause + 1) << cause_shift |
                              (notation ? notation_follows : 0));
    if (notation != 0)
        zd_put_byte(&details, notation);
    if (letter->import.len > 0)
        zd_put_sized(&details, letter->import);
    zd_put(out, (zd_slice){(const char *)&id, sizeof id});
    zd_put_sized(out, zd_buf_slice(&details));
}

/* A record is the details, then the message. */
bool zd_dead_letter_read(zd_slice record, zd_dead_letter *letter)
{
    zd_scan scan = zd_scan_of(record);
    *letter = (zd_dead_letter){.table = zd_take_c_string(&scan)};
    letter->row = (int)zd_take_long(&scan);

    letter->size = (size_t)zd_take_long(&scan);
    letter->reason = zd_take_c_string(&scan);
    letter->where = zd_take_c_string(&scan);
    letter->key = zd_take_sized(&scan);
    letter->origin.source = zd_take_u64(&scan);
    letter->origin.place = zd_take_u64(&scan);
    letter->topic = zd_take_c_string(&scan);
    take_reader_and_ids(&scan, letter);
    uint8_t flags = zd_take_byte(&scan);
    letter->csv_row = flags & csv_row;
    letter->unusable = flags & unusable;
    letter->cause = ((flags & ~notation_follows) >> cause_shift) - 1;
    uint8_t notation = flags & notation_follows ? zd_take_byte(&scan) : 0;
    letter->notation = zd_notation_unpack(notation);
    if (notation & import_follows)
        letter->import = zd_take_sized(&scan);
    letter->message = zd_scan_rest(&scan);
    return !scan.broken;
}

bool zd_item_read_dead_letter(const zd_item *item, zd_dead_letter_action *action,
                              zd_dead_letter *out)
{
    zd_scan value = zd_scan_of(item->value);
    *action = (zd_dead_letter_action)*item->key.data;
    bool ok = zd_dead_letter_read(zd_take_sized(&value), out);
    out->message = zd_scan_rest(&value);
    return ok && !value.broken;
}

void zd_dead_letter_dequeue(zd_scan *bytes, zd_queued_dead_letter *letter)
{
    uint8_t first = zd_take_byte(bytes);
    letter->action = first & ~same_message;
    letter->message = first & same_message ? letter->message : zd_take_sized(bytes);
    letter->id = zd_take(bytes, sizeof(zd_letter_identity));
    letter->details = zd_take_sized(bytes);
}

bool zd_dead_letter_requeue(zd_dead_letter_queue *queue, const zd_queued_dead_letter *letter)
{
    if (letter->action > ZD_DEAD_LETTER_REMOVE || letter->id.len != sizeof(zd_letter_identity) ||
        !zd_dead_letter_read(letter->details, &(zd_dead_letter){0}))
        return false;
    queue->last_message = (zd_slice){0};
    zd_put_byte(&queue->bytes, letter->action);
    zd_put_sized(&queue->bytes, letter->message);
    zd_put(&queue->bytes, letter->id);
    zd_put_sized(&queue->bytes, letter->details);
    return true;
}

void zd_dead_letter_queue_filter(zd_dead_letter_queue *queue, zd_letter_filter *filter,
                                 void *context)
{
    if (queue->bytes.len == 0)
        return;
    ZD_SCOPED(zd_buf_free) zd_buf old = queue->bytes;
    *queue = (zd_dead_letter_queue){0};
    zd_queued_dead_letter queued = {0};
    for (zd_scan scan = zd_scan_of(zd_buf_slice(&old)); !zd_scan_done(&scan);) {
        zd_dead_letter_dequeue(&scan, &queued);
        /* The details were checked when they were queued. */
        zd_dead_letter letter;
        zd_dead_letter_read(queued.details, &letter);
        letter.message = queued.message;
        zd_letter_verdict verdict =
            queued.action == ZD_DEAD_LETTER_REMOVE ? ZD_LETTER_KEPT : filter(context, &letter);
        /* A changed message may lie at the address of the one before. */
        if (verdict == ZD_LETTER_CHANGED)
            queue->last_message = (zd_slice){0};
        if (verdict != ZD_LETTER_DROPPED)
            zd_dead_letter_enqueue(queue, queued.action, &letter);
    }
    queue->last_message = (zd_slice){0};
}

bool zd_view_dirty_bundles(zd_view *view, zd_bundles *out, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = zd_dirty_open(view, ZD_DEAD_LETTERS_TABLE);
    ZD_RANGE_EACH (&range) {
        zd_scan key = zd_scan_of(range.key);
        ZD_PUSH(*out, zd_take_u64(&key));
    }
    return zd_range_check(&range, err);
}

bool zd_view_all_bundles(zd_view *view, zd_bundles *out, zd_error *err)
{
    ZD_SCOPED(zd_range_close)
    zd_range range = zd_space_open(view->store, view->snapshot, ZD_DEAD_LETTERS);
    ZD_RANGE_EACH (&range) {
        zd_scan key = zd_scan_of(range.key);
        uint64_t bundle = zd_take_u64(&key) / ZD_BUNDLE_LETTERS;
        if (out->count == 0 || out->items[out->count - 1] != bundle)
            ZD_PUSH(*out, bundle);
    }
    return zd_range_check(&range, err);
}

static bool walk_letters(zd_view *view, uint64_t first, uint64_t last,
                         bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err),
                         void *context, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf first_key = {0};
    zd_put_u64(&first_key, first);
    ZD_SCOPED(zd_range_close)
    zd_range range = zd_space_open(view->store, view->snapshot, ZD_DEAD_LETTERS);
    for (zd_range_seek(&range, zd_buf_slice(&first_key)); range.valid; zd_range_next(&range)) {
        zd_scan key = zd_scan_of(range.key);
        uint64_t number = zd_take_u64(&key);
        if (number > last)
            break;
        zd_dead_letter letter;
        if (!zd_dead_letter_read(range.value, &letter))
            return zd_rocks_damaged(view->store, "dead letter", err);
        letter.number = number;
        if (!take(context, &letter, err))
            return false;
    }
    return zd_range_check(&range, err);
}

bool zd_view_dead_letters_from(zd_view *view, uint64_t first,
                               bool (*take)(void *context, const zd_dead_letter *letter,
                                            zd_error *err),
                               void *context, zd_error *err)
{
    return walk_letters(view, first, UINT64_MAX, take, context, err);
}

bool zd_view_dead_letters(zd_view *view, uint64_t bundle,
                          bool (*take)(void *context, const zd_dead_letter *letter, zd_error *err),
                          void *context, zd_error *err)
{
    if (bundle == ZD_ALL_BUNDLES)
        return zd_view_dead_letters_from(view, 0, take, context, err);
    uint64_t first = bundle * ZD_BUNDLE_LETTERS;
    return walk_letters(view, first, first + ZD_BUNDLE_LETTERS - 1, take, context, err);
}
