// The C API's writer evicts its file from the page cache, and a flush is about to read it back.
extern "C" {
#include "sst.h"
}

#include <rocksdb/slice_transform.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table_properties.h>

#include <cstdlib>
#include <cstring>

// These must match the start of the C API's own definitions, in RocksDB's db/c.cc.
struct rocksdb_options_t {
    rocksdb::Options rep;
};

struct rocksdb_readoptions_t {
    rocksdb::ReadOptions rep;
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

constexpr const char *first_time = "zipperd.first_log_time", *last_time = "zipperd.last_log_time";

// Records the same log times in each file that it is made for.
class TimesCollector : public rocksdb::TablePropertiesCollector,
                       public rocksdb::TablePropertiesCollectorFactory
{
  public:
    explicit TimesCollector(zd_log_times of_changes) : times(of_changes)
    {
    }

    const char *Name() const override
    {
        return "zipperd.TimesCollector";
    }

    rocksdb::TablePropertiesCollector *CreateTablePropertiesCollector(Context) override
    {
        return new TimesCollector(times);
    }

    rocksdb::Status Add(const rocksdb::Slice &, const rocksdb::Slice &) override
    {
        return rocksdb::Status::OK();
    }

    rocksdb::UserCollectedProperties GetReadableProperties() const override
    {
        return {{first_time, std::to_string(times.first)}, {last_time, std::to_string(times.last)}};
    }

    rocksdb::Status Finish(rocksdb::UserCollectedProperties *properties) override
    {
        properties->merge(GetReadableProperties());
        return rocksdb::Status::OK();
    }

  private:
    zd_log_times times;
};

int64_t time_in(const rocksdb::TableProperties &file, const char *name, int64_t if_missing)
{
    const auto found = file.user_collected_properties.find(name);
    return found == file.user_collected_properties.end()
               ? if_missing
               : strtoll(found->second.c_str(), nullptr, 10);
}

} // namespace

void zd_rocks_skip_other_times(rocksdb_readoptions_t *options, zd_log_times times)
{
    options->rep.table_filter = [times](const rocksdb::TableProperties &file) {
        return time_in(file, first_time, INT64_MIN) <= times.last &&
               time_in(file, last_time, INT64_MAX) >= times.first;
    };
}

void zd_rocks_set_suffix(rocksdb_options_t *options, size_t suffix_bytes)
{
    options->rep.prefix_extractor = std::make_shared<WithoutSuffix>(suffix_bytes);
}

zd_sst *zd_sst_create(const char *path, const rocksdb_options_t *options, const zd_log_times *times,
                      char **cause)
{
    rocksdb::Options form = options->rep;
    if (times != nullptr)
        form.table_properties_collector_factories.push_back(
            std::make_shared<TimesCollector>(*times));
    const bool invalidate_page_cache = false;
    auto *sst = new zd_sst{{rocksdb::EnvOptions(), form, nullptr, invalidate_page_cache}};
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
