/* Decompresses the start of a Snappy block. */
#pragma once

#include <stddef.h>

/* Decompresses as far as the input goes, and returns the length. `out` has room for the whole. */
size_t zd_snappy_start(const char *packed, size_t len, char *out);
