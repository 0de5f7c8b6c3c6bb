/* The distinct values of a column chunk, numbered in the order of their first use. */
#pragma once

#include "parquet_types.h"

/* Zero is an empty dictionary. */
typedef struct {
    zd_buf page;            /* the values in the plain encoding */
    ZD_LIST(uint32_t) ends; /* of each value in the page */
    struct zd_parquet_slot *slots;
    size_t slot_count;
} zd_parquet_dictionary;

/* Returns the index of the value, which is added if it is new. */
uint32_t zd_parquet_dictionary_index(zd_parquet_dictionary *dictionary, const zd_parquet_type *type,
                                     zd_slice value);
zd_slice zd_parquet_dictionary_value(const zd_parquet_dictionary *dictionary,
                                     const zd_parquet_type *type, uint32_t index);
size_t zd_parquet_dictionary_memory(const zd_parquet_dictionary *dictionary);
/* Leaves it empty. */
void zd_parquet_dictionary_free(zd_parquet_dictionary *dictionary);
