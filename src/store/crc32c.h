/* The checksum that RocksDB keeps for each file of a backup. The C API does not offer it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct zd_crc32c zd_crc32c;

zd_crc32c *zd_crc32c_start(void);
void zd_crc32c_add(zd_crc32c *crc, const char *bytes, size_t len);
/* Returns the checksum, and frees `crc`. */
uint32_t zd_crc32c_finish(zd_crc32c *crc);
