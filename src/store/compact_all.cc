// See compact_all.h.
#include "compact_all.h"

#include <algorithm>
#include <cstring>
#include <rocksdb/db.h>
#include <set>

// These must match the start of the C API's own definitions, in RocksDB's db/c.cc.
struct rocksdb_t {
    rocksdb::DB *rep;
};

struct rocksdb_column_family_handle_t {
    rocksdb::ColumnFamilyHandle *rep;
};

namespace
{

std::set<uint64_t> file_numbers(rocksdb::DB *db, rocksdb::ColumnFamilyHandle *family)
{
    rocksdb::ColumnFamilyMetaData metadata;
    db->GetColumnFamilyMetaData(family, &metadata);
    std::set<uint64_t> numbers;
    for (const auto &level : metadata.levels)
        for (const auto &file : level.files)
            numbers.insert(file.file_number);
    return numbers;
}

} // namespace

void zd_rocks_compact_all(rocksdb_t *db, rocksdb_column_family_handle_t *family, char **cause)
{
    constexpr int passes_max = 3;
    rocksdb::CompactRangeOptions options;
    options.exclusive_manual_compaction = false;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForce;
    const std::set<uint64_t> old = file_numbers(db->rep, family->rep);
    // A pass may only move the files of level 0 to the last level. The next one rewrites them.
    for (int pass = 0; pass < passes_max; pass++) {
        const rocksdb::Status status =
            db->rep->CompactRange(options, family->rep, nullptr, nullptr);
        if (!status.ok()) {
            *cause = strdup(status.ToString().c_str());
            return;
        }
        const std::set<uint64_t> now = file_numbers(db->rep, family->rep);
        if (std::none_of(now.begin(), now.end(),
                         [&old](uint64_t number) { return old.count(number) > 0; }))
            return;
    }
    *cause = strdup("a compaction left some of the old files in place");
}
