#include "pack.h"

#include "delta.h"

/* Reading one change of a pack takes rebuilding all before it. */
enum { changes_max = 64, word_bytes = sizeof(uint64_t) };

const zd_tag zd_base_suffix = {0};

static uint64_t word_of(const char *tag, size_t index)
{
    uint64_t word;
    memcpy(&word, tag + index * word_bytes, word_bytes);
    return be64toh(word);
}

static void set_word(zd_tag *tag, size_t index, uint64_t value)
{
    uint64_t word = htobe64(value);
    memcpy(tag->bytes + index * word_bytes, &word, word_bytes);
}

zd_tag zd_pack_suffix(uint64_t number)
{
    zd_tag suffix = {0};
    set_word(&suffix, 0, UINT64_MAX);
    set_word(&suffix, 1, number);
    return suffix;
}

uint64_t zd_pack_number(zd_slice suffix)
{
    return word_of(suffix.data, 0) == UINT64_MAX ? word_of(suffix.data, 1) : 0;
}

/* The end of the reserved numbers is stored far ahead, so that it is seldom written. */
bool zd_reserve_pack_numbers(zd_store *store, size_t count, uint64_t *first, zd_error *err)
{
    enum { spare = 1 << 24 };
    ZD_LOCK(&store->lock);
    *first = store->last_pack + 1;
    store->last_pack += count;
    if (store->last_pack <= store->last_reserved_pack)
        return true;
    store->last_reserved_pack = store->last_pack + spare;
    ZD_SCOPED(zd_buf_free) zd_buf key = {0}, value = {0};
    zd_put_u64(&value, store->last_reserved_pack);
    ZD_SCOPED(zd_rocks_batch_free) rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    zd_rocks_put(store, batch, ZD_DEFAULT_FAMILY, zd_buf_slice(zd_key_in(&key, ZD_PACK_NUMBERS)),
                 zd_buf_slice(&value));
    return zd_rocks_write(store, batch, err);
}

/* A tag is stored as the differences of its words from those of the tag before it. Each record but
 * the last has its size in front, so a record joins the others only when the next one comes. */
void zd_packer_add(zd_packer *packer, zd_slice tag, zd_slice record)
{
    for (size_t i = 0; i < sizeof(zd_tag) / word_bytes; i++)
        zd_put_long(&packer->tags,
                    (int64_t)(word_of(tag.data, i) - word_of(packer->last_tag.bytes, i)));
    memcpy(&packer->last_tag, tag.data, sizeof(zd_tag));

    if (packer->count > 0) {
        zd_put_sized(&packer->records,
                     zd_buf_slice(packer->count == 1 ? &packer->last_record : &packer->last_delta));
        packer->last_delta.len = 0;
        zd_delta_put(&packer->last_delta, zd_buf_slice(&packer->last_record), record);
    }
    zd_buf_set(&packer->last_record, record);
    packer->count++;
}

bool zd_packer_is_full(const zd_packer *packer)
{
    return packer->count >= changes_max || packer->records.len >= zd_block_bytes(ZD_CHANGES_FAMILY);
}

void zd_packer_clear(zd_packer *packer)
{
    packer->tags.len = packer->records.len = packer->count = 0;
    packer->last_tag = (zd_tag){0};
}

zd_pair zd_packer_finish(zd_packer *packer, zd_slice chain_key, uint64_t number)
{
    zd_tag suffix = zd_pack_suffix(number);
    zd_buf *entry = &packer->entry;
    zd_buf_set(entry, chain_key);
    zd_put(entry, zd_tag_slice(&suffix));
    size_t key_len = entry->len;
    zd_put_sized(entry, zd_buf_slice(&packer->tags));
    zd_put(entry, zd_buf_slice(&packer->records));
    zd_put(entry, zd_buf_slice(packer->count == 1 ? &packer->last_record : &packer->last_delta));
    zd_packer_clear(packer);
    return (zd_pair){{entry->data, key_len}, zd_slice_from(zd_buf_slice(entry), key_len)};
}

void zd_packer_free(zd_packer *packer)
{
    zd_buf_free(&packer->tags);
    zd_buf_free(&packer->records);
    zd_buf_free(&packer->last_record);
    zd_buf_free(&packer->last_delta);
    zd_buf_free(&packer->entry);
}

void zd_pack_open(zd_pack_reader *reader, zd_pair entry)
{
    zd_slice suffix = zd_suffix_of(entry.key);
    reader->records = zd_scan_of(entry.value);
    reader->taken = 0;
    reader->is_pack = zd_pack_number(suffix) != 0;
    if (reader->is_pack) {
        reader->tag = (zd_tag){0};
        reader->tags = zd_scan_of(zd_take_sized(&reader->records));
        reader->tags.broken = zd_scan_done(&reader->tags);
    } else {
        bool is_base = zd_slice_equal(suffix, zd_tag_slice(&zd_base_suffix));
        reader->tags = zd_scan_of(is_base ? zd_slice_of("") : suffix);
    }
}

static void take_tag(zd_pack_reader *reader)
{
    if (!reader->is_pack) {
        memcpy(&reader->tag, zd_take(&reader->tags, sizeof(zd_tag)).data, sizeof(zd_tag));
        return;
    }
    for (size_t i = 0; i < sizeof(zd_tag) / word_bytes; i++)
        set_word(&reader->tag, i,
                 word_of(reader->tag.bytes, i) + (uint64_t)zd_take_long(&reader->tags));
}

bool zd_pack_next(zd_pack_reader *reader)
{
    if (zd_scan_done(&reader->tags))
        return false;
    take_tag(reader);
    zd_slice stored = zd_scan_done(&reader->tags) ? zd_scan_rest(&reader->records)
                                                  : zd_take_sized(&reader->records);
    zd_buf *rebuilt = &reader->rebuilt[reader->taken % 2];
    if (reader->taken++ == 0)
        reader->record = stored;
    else if (reader->record.len > 0 && zd_delta_apply(stored, reader->record, rebuilt))
        reader->record = zd_buf_slice(rebuilt);
    else
        reader->record.len = 0;
    return !reader->tags.broken;
}

void zd_pack_reader_free(zd_pack_reader *reader)
{
    zd_buf_free(&reader->rebuilt[0]);
    zd_buf_free(&reader->rebuilt[1]);
}
