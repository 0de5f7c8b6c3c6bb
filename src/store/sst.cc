// The C API's writer evicts its file from the page cache, and a flush is about to read it back.
extern "C" {
#include "sst.h"
}

#include <rocksdb/slice_transform.h>
#include <rocksdb/sst_file_writer.h>

#include <cstring>

// This must match the C API's own definition, in RocksDB's db/c.cc.
struct rocksdb_options_t {
    rocksdb::Options rep;
};

struct zd_sst {
    rocksdb::SstFileWriter writer;
};

namespace
{

void report(const rocksdb::Status &status, char **cause)
{
    if (!status.ok())
        *cause = strdup(status.ToString().c_str());
}

class WithoutSuffix : public rocksdb::SliceTransform
{
  public:
    explicit WithoutSuffix(size_t bytes) : suffix_bytes(bytes)
    {
    }

    // Each file records this name, and its filter is used only under the same one.
    const char *Name() const override
    {
        return "zipperd.WithoutSuffix";
    }

    bool InDomain(const rocksdb::Slice &key) const override
    {
        return key.size() > suffix_bytes;
    }

    rocksdb::Slice Transform(const rocksdb::Slice &key) const override
    {
        return {key.data(), key.size() - suffix_bytes};
    }

  private:
    size_t suffix_bytes;
};

} // namespace

void zd_rocks_set_suffix(rocksdb_options_t *options, size_t suffix_bytes)
{
    options->rep.prefix_extractor = std::make_shared<WithoutSuffix>(suffix_bytes);
}

zd_sst *zd_sst_create(const char *path, const rocksdb_options_t *options, char **cause)
{
    const bool invalidate_page_cache = false;
    auto *sst = new zd_sst{{rocksdb::EnvOptions(), options->rep, nullptr, invalidate_page_cache}};
    report(sst->writer.Open(path), cause);
    return sst;
}

void zd_sst_put(zd_sst *sst, const char *key, size_t key_len, const char *value, size_t value_len,
                char **cause)
{
    report(sst->writer.Put({key, key_len}, {value, value_len}), cause);
}

void zd_sst_finish(zd_sst *sst, char **cause)
{
    report(sst->writer.Finish(), cause);
}

void zd_sst_free(zd_sst *sst)
{
    delete sst;
}
