/* Stores dead letters. Each is kept once, under the number that it got when it first arrived. */
#include "dead_letters.h"

#include <stdlib.h>

enum { letters_per_write = 256 };

static bool count_record(zd_store *store, zd_slice record, int step, zd_dead_letter_counts *counts,
                         zd_error *err)
{
    zd_dead_letter letter;
    if (!zd_dead_letter_read(record, &letter))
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

static bool is_among(const zd_letter_identity *ids, size_t count, zd_slice id)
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
    zd_letter_identity unwritten[letters_per_write];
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
    zd_letter_identity id;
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

/* Gives each new dead letter a provisional number of 1, in one pass over the stored identities. */
static bool find_new(bulk_addition *work, zd_error *err)
{
    work->numbers = zd_alloc(work->by_id.count, sizeof *work->numbers);
    ZD_SCOPED(zd_range_close)
    zd_range stored = zd_space_open(work->store, NULL, ZD_DEAD_LETTER_NUMBERS);
    zd_range_seek(&stored, (zd_slice){0});
    zd_slice previous = {0};
    ZD_EACH (added, work->by_id) {
        zd_slice id = id_of(added);
        if (!zd_range_step_to(&stored, id))
            zd_range_seek(&stored, id);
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
