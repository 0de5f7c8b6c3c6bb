/* Stores dead letters. Each is kept once, under the number that it got when it first arrived. */
#include "rocks.h"

#include <stdlib.h>
#include <xxhash.h>

typedef XXH128_canonical_t identity;

/* The bits of the flags byte. Bits 2 to 6 hold the cause plus 1, so that 0 is an unknown cause. */
enum { csv_row = 1, unusable = 2, cause_shift = 2, notation_follows = 128 };
enum { import_follows = 128 }; /* a flag in the notation's byte */
enum { same_message = 4 };     /* a flag in the action byte of a queued dead letter */
enum { letters_per_write = 256 };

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
static identity start_details(zd_buf *details, const zd_dead_letter *letter)
{
    zd_put_c_string(details, letter->table);
    zd_put_long(details, letter->row);
    zd_put_long(details, (int64_t)letter->size);
    identity id;
    XXH128_canonicalFromHash(&id, XXH3_128bits_withSeed(letter->message.data, letter->message.len,
                                                        zd_hash(zd_buf_slice(details), 0)));
    return id;
}

uint64_t zd_dead_letter_hash(const zd_dead_letter *letter)
{
    ZD_SCOPED(zd_buf_free) zd_buf details = {0};
    identity id = start_details(&details, letter);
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
    identity id = start_details(&details, letter);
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
static bool read_letter(zd_slice record, zd_dead_letter *letter)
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
    bool ok = read_letter(zd_take_sized(&value), out);
    out->message = zd_scan_rest(&value);
    return ok && !value.broken;
}

void zd_dead_letter_dequeue(zd_scan *bytes, zd_queued_dead_letter *letter)
{
    uint8_t first = zd_take_byte(bytes);
    letter->action = first & ~same_message;
    letter->message = first & same_message ? letter->message : zd_take_sized(bytes);
    letter->id = zd_take(bytes, sizeof(identity));
    letter->details = zd_take_sized(bytes);
}

bool zd_dead_letter_requeue(zd_dead_letter_queue *queue, const zd_queued_dead_letter *letter)
{
    if (letter->action > ZD_DEAD_LETTER_REMOVE || letter->id.len != sizeof(identity) ||
        !read_letter(letter->details, &(zd_dead_letter){0}))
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
        read_letter(queued.details, &letter);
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

static bool count_record(zd_store *store, zd_slice record, int step, zd_dead_letter_counts *counts,
                         zd_error *err)
{
    zd_dead_letter letter;
    if (!read_letter(record, &letter))
        return zd_rocks_damaged(store, "dead letter", err);
    zd_dead_letter_counts_add(counts, zd_dead_letter_group_of(&letter), step);
    return true;
}

/* Subtracts from the counts the dead letter that is stored under the key. */
static bool uncount_stored(zd_store *store, zd_slice key, zd_dead_letter_counts *counts,
                           zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf record = {0};
    bool found;
    return zd_rocks_get(store, key, &record, &found, err) &&
           (!found || count_record(store, zd_buf_slice(&record), -1, counts, err));
}

static void mark_bundle_dirty(zd_store *store, rocksdb_writebatch_t *batch, uint64_t number)
{
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, scratch = {0};
    zd_put_u32(&key, ZD_DEAD_LETTERS_TABLE);
    zd_put_u64(&key, number / ZD_BUNDLE_LETTERS);
    zd_mark_dirty(store, batch, zd_buf_slice(&key), &scratch);
}

static bool apply_one(zd_store *store, rocksdb_writebatch_t *batch,
                      const zd_queued_dead_letter *letter, zd_dead_letter_counts *counts,
                      zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf id_key = {0}, number = {0}, key = {0}, record = {0};
    zd_put(zd_key_in(&id_key, ZD_DEAD_LETTER_NUMBERS), letter->id);
    bool known;
    if (!zd_rocks_get(store, zd_buf_slice(&id_key), &number, &known, err))
        return false;
    if (letter->action == (known ? ZD_DEAD_LETTER_ADD : ZD_DEAD_LETTER_REMOVE))
        return true;
    if (!known)
        zd_put_u64(&number, store->next_letter++);

    zd_put(zd_key_in(&key, ZD_DEAD_LETTERS), zd_buf_slice(&number));
    if ((known && !uncount_stored(store, zd_buf_slice(&key), counts, err)) ||
        (letter->action != ZD_DEAD_LETTER_REMOVE &&
         !count_record(store, letter->details, 1, counts, err)))
        return false;
    if (letter->action == ZD_DEAD_LETTER_REMOVE) {
        zd_rocks_delete(store, batch, zd_buf_slice(&id_key));
        zd_rocks_delete(store, batch, zd_buf_slice(&key));
    } else {
        zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&id_key), zd_buf_slice(&number));
        zd_put(&record, letter->details);
        zd_put(&record, letter->message);
        zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(&key), zd_buf_slice(&record));
    }

    zd_scan scan = zd_scan_of(zd_buf_slice(&number));
    mark_bundle_dirty(store, batch, zd_take_u64(&scan));
    return true;
}

static bool is_among(const identity *ids, size_t count, zd_slice id)
{
    while (count > 0 && memcmp(&ids[count - 1], id.data, sizeof *ids) != 0)
        count--;
    return count > 0;
}

static bool apply_each(zd_store *store, rocksdb_writebatch_t *batch, zd_slice queued,
                       zd_dead_letter_counts *counts, zd_error *err)
{
    /* Reads do not see an unwritten batch, so the batch is written before one of its dead letters
     * is looked up again. */
    identity unwritten[letters_per_write];
    size_t count = 0;
    zd_queued_dead_letter letter = {0};
    for (zd_scan scan = zd_scan_of(queued); !zd_scan_done(&scan);) {
        zd_dead_letter_dequeue(&scan, &letter);
        if (count == letters_per_write || zd_rocks_batch_is_full(batch) ||
            is_among(unwritten, count, letter.id)) {
            zd_dead_letter_counts_put(store, batch, counts);
            if (!zd_rocks_write(store, batch, err))
                return false;
            count = 0;
        }
        if (!apply_one(store, batch, &letter, counts, err))
            return false;
        memcpy(&unwritten[count++], letter.id.data, letter.id.len);
    }
    zd_dead_letter_counts_put(store, batch, counts);
    return true;
}

typedef struct {
    identity id;
    uint32_t position; /* in the queue */
} addition;

/* Many dead letters that are added as one SST file, which makes them and their counts visible
 * together. */
typedef struct {
    zd_store *store;
    zd_slice queued;
    ZD_LIST(addition) by_id;
    uint64_t *numbers; /* by position; 0 for a dead letter that is not new */
    zd_bulk file;
    zd_buf key, value;
} bulk_addition;

static void bulk_addition_free(bulk_addition *work)
{
    free(work->by_id.items);
    free(work->numbers);
    zd_bulk_free(&work->file);
    zd_buf_free(&work->key);
    zd_buf_free(&work->value);
}

static zd_slice id_of(const addition *added)
{
    return (zd_slice){(const char *)&added->id, sizeof added->id};
}

static int compare_additions(const void *left, const void *right)
{
    const addition *a = left, *b = right;
    int order = memcmp(&a->id, &b->id, sizeof a->id);
    return order != 0 ? order : ZD_COMPARE(a->position, b->position);
}

/* Returns false if the queue also replaces or removes dead letters. */
static bool list_additions(bulk_addition *work)
{
    zd_queued_dead_letter letter = {0};
    for (zd_scan scan = zd_scan_of(work->queued); !zd_scan_done(&scan);) {
        zd_dead_letter_dequeue(&scan, &letter);
        if (letter.action != ZD_DEAD_LETTER_ADD)
            return false;
        addition added = {.position = (uint32_t)work->by_id.count};
        memcpy(&added.id, letter.id.data, sizeof added.id);
        ZD_PUSH(work->by_id, added);
    }
    ZD_SORT(work->by_id, compare_additions);
    return true;
}

/* A seek costs about as much as this many steps of an iterator. */
enum { steps_per_seek = 8 };

static void advance_to(zd_range *range, zd_slice key, bool is_near)
{
    while (range->valid && zd_slice_compare(range->key, key) < 0)
        if (is_near)
            zd_range_next(range);
        else
            zd_range_seek(range, key);
}

/* Gives each new dead letter a provisional number of 1, in one pass over the stored identities. */
static bool find_new(bulk_addition *work, zd_error *err)
{
    work->numbers = zd_alloc(work->by_id.count, sizeof *work->numbers);
    ZD_SCOPED(zd_range_close)
    zd_range stored = zd_space_open(work->store, NULL, ZD_DEAD_LETTER_NUMBERS);
    zd_range_seek(&stored, (zd_slice){0});
    /* Identities are hashes, so the stored ones lie evenly between those that are looked up. */
    bool are_near = work->store->next_letter < steps_per_seek * work->by_id.count;
    zd_slice previous = {0};
    ZD_EACH (added, work->by_id) {
        zd_slice id = id_of(added);
        advance_to(&stored, id, are_near);
        work->numbers[added->position] =
            !zd_slice_equal(id, previous) && !(stored.valid && zd_slice_equal(id, stored.key));
        previous = id;
    }
    return zd_range_check(&stored, err);
}

static bool number_new(bulk_addition *work, rocksdb_writebatch_t *batch,
                       zd_dead_letter_counts *counts, zd_error *err)
{
    zd_store *store = work->store;
    uint64_t first = store->next_letter, *number = work->numbers;
    zd_queued_dead_letter letter = {0};
    for (zd_scan scan = zd_scan_of(work->queued); !zd_scan_done(&scan); number++) {
        zd_dead_letter_dequeue(&scan, &letter);
        if (*number == 0)
            continue;
        *number = store->next_letter++;
        if (*number == first || *number % ZD_BUNDLE_LETTERS == 0)
            mark_bundle_dirty(store, batch, *number);
        if (!count_record(store, letter.details, 1, counts, err))
            return false;
    }
    return true;
}

static bool put_entry(bulk_addition *work, zd_error *err)
{
    bool ok = zd_bulk_put(&work->file, zd_buf_slice(&work->key), zd_buf_slice(&work->value), err);
    work->value.len = 0;
    return ok;
}

static bool put_numbers(bulk_addition *work, zd_error *err)
{
    ZD_EACH (added, work->by_id) {
        if (work->numbers[added->position] == 0)
            continue;
        zd_put(zd_key_in(&work->key, ZD_DEAD_LETTER_NUMBERS), id_of(added));
        zd_put_u64(&work->value, work->numbers[added->position]);
        if (!put_entry(work, err))
            return false;
    }
    return true;
}

static bool put_records(bulk_addition *work, zd_error *err)
{
    const uint64_t *number = work->numbers;
    zd_queued_dead_letter letter = {0};
    for (zd_scan scan = zd_scan_of(work->queued); !zd_scan_done(&scan); number++) {
        zd_dead_letter_dequeue(&scan, &letter);
        if (*number == 0)
            continue;
        zd_put_u64(zd_key_in(&work->key, ZD_DEAD_LETTERS), *number);
        zd_put(&work->value, letter.details);
        zd_put(&work->value, letter.message);
        if (!put_entry(work, err))
            return false;
    }
    return true;
}

static bool add_in_bulk(bulk_addition *work, rocksdb_writebatch_t *batch,
                        zd_dead_letter_counts *counts, zd_error *err)
{
    uint64_t first = work->store->next_letter;
    if (!find_new(work, err) || !number_new(work, batch, counts, err))
        return false;
    if (work->store->next_letter == first)
        return true;
    work->file = zd_bulk_start(work->store, ZD_DEFAULT_FAMILY, 0);
    zd_dead_letter_counts_encode(counts, &work->key, &work->value);
    /* The batch comes first, since no flush would publish a bundle that is not marked as dirty. */
    return zd_rocks_write(work->store, batch, err) && put_entry(work, err) &&
           put_numbers(work, err) && put_records(work, err) && zd_bulk_finish(&work->file, err);
}

bool zd_dead_letters_apply(zd_store *store, rocksdb_writebatch_t *batch,
                           const zd_dead_letter_queue *queue, zd_error *err)
{
    zd_slice queued = zd_buf_slice(&queue->bytes);
    if (queued.len == 0)
        return true;
    ZD_SCOPED(zd_dead_letter_counts_free) zd_dead_letter_counts counts = {0};
    if (!zd_view_count_dead_letters(&(zd_view){.store = store}, &counts, err))
        return false;
    ZD_SCOPED(bulk_addition_free) bulk_addition bulk = {store, .queued = queued};
    return zd_store_takes_bulk(store, queued.len) && list_additions(&bulk)
               ? add_in_bulk(&bulk, batch, &counts, err)
               : apply_each(store, batch, queued, &counts, err);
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
        if (!read_letter(range.value, &letter))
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
