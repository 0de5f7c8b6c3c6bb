// Computes a file's CRC-32C with RocksDB's own checksum generator.
extern "C" {
#include "crc32c.h"
}

#include <rocksdb/file_checksum.h>

struct zd_crc32c {
    std::unique_ptr<rocksdb::FileChecksumGenerator> generator;
};

zd_crc32c *zd_crc32c_start(void)
{
    return new zd_crc32c{
        rocksdb::GetFileChecksumGenCrc32cFactory()->CreateFileChecksumGenerator({})};
}

void zd_crc32c_add(zd_crc32c *crc, const char *bytes, size_t len)
{
    crc->generator->Update(bytes, len);
}

uint32_t zd_crc32c_finish(zd_crc32c *crc)
{
    crc->generator->Finalize();
    uint32_t value = 0;
    for (const char byte : crc->generator->GetChecksum()) // It is big-endian.
        value = value << 8 | static_cast<uint8_t>(byte);
    delete crc;
    return value;
}
