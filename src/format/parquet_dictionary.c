/* A hash table with linear probing, which is at most half full. */
#include "parquet_dictionary.h"

#include <stdlib.h>
#include <xxhash.h>

enum { slots_min = 16 };

typedef struct zd_parquet_slot {
    uint32_t hash;
    uint32_t number; /* the value's index plus 1, or 0 in a free slot */
} slot;

static void grow(zd_parquet_dictionary *dictionary)
{
    size_t count = ZD_MAX(slots_min, 4 * dictionary->slot_count);
    slot *slots = zd_alloc(count, sizeof *slots);
    for (size_t old = 0; old < dictionary->slot_count; old++) {
        if (dictionary->slots[old].number == 0)
            continue;
        size_t at = dictionary->slots[old].hash & (count - 1);
        while (slots[at].number != 0)
            at = (at + 1) & (count - 1);
        slots[at] = dictionary->slots[old];
    }
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = count;
}

zd_slice zd_parquet_dictionary_value(const zd_parquet_dictionary *dictionary,
                                     const zd_parquet_type *type, uint32_t index)
{
    size_t start =
        (index ? dictionary->ends.items[index - 1] : 0) + (type->width ? 0 : sizeof(uint32_t));
    return (zd_slice){dictionary->page.data + start, dictionary->ends.items[index] - start};
}

uint32_t zd_parquet_dictionary_index(zd_parquet_dictionary *dictionary, const zd_parquet_type *type,
                                     zd_slice value)
{
    if (2 * dictionary->ends.count >= dictionary->slot_count)
        grow(dictionary);
    uint32_t hash = (uint32_t)XXH3_64bits(value.data, value.len);
    size_t mask = dictionary->slot_count - 1, at = hash & mask;
    for (; dictionary->slots[at].number != 0; at = (at + 1) & mask) {
        uint32_t index = dictionary->slots[at].number - 1;
        if (dictionary->slots[at].hash == hash &&
            zd_slice_equal(zd_parquet_dictionary_value(dictionary, type, index), value))
            return index;
    }
    zd_parquet_put_plain(&dictionary->page, type, value, 1);
    ZD_PUSH(dictionary->ends, (uint32_t)dictionary->page.len);
    dictionary->slots[at] = (slot){hash, (uint32_t)dictionary->ends.count};
    return dictionary->slots[at].number - 1;
}

size_t zd_parquet_dictionary_memory(const zd_parquet_dictionary *dictionary)
{
    return dictionary->page.capacity + dictionary->ends.capacity * sizeof(uint32_t) +
           dictionary->slot_count * sizeof(slot);
}

void zd_parquet_dictionary_free(zd_parquet_dictionary *dictionary)
{
    zd_buf_free(&dictionary->page);
    free(dictionary->ends.items);
    free(dictionary->slots);
    *dictionary = (zd_parquet_dictionary){0};
}
