// Works around the ways in which RocksDB fails on a full or failing disk. See safeguards.h.
#include "safeguards.h"

#include <array>
#include <cstdio>
#include <rocksdb/file_system.h>
#include <rocksdb/options.h>

// This must match the C API's own definition, in RocksDB's db/c.cc.
struct rocksdb_options_t {
    rocksdb::Options rep;
};

namespace
{

class ErrorLogger : public rocksdb::Logger
{
  public:
    explicit ErrorLogger(void (*to)(const char *text)) : Logger(rocksdb::ERROR_LEVEL), report(to)
    {
    }

    using Logger::Logv;
    void Logv(rocksdb::InfoLogLevel level, const char *format, va_list arguments) override
    {
        if (level != rocksdb::ERROR_LEVEL && level != rocksdb::FATAL_LEVEL)
            return;
        std::array<char, 1024> text{};
        vsnprintf(text.data(), text.size(), format, arguments);
        report(text.data());
    }

  private:
    void (*report)(const char *text);
};

thread_local bool ingesting;

class SparingFileSystem : public rocksdb::FileSystemWrapper
{
  public:
    SparingFileSystem() : FileSystemWrapper(rocksdb::FileSystem::Default())
    {
    }

    const char *Name() const override
    {
        return "SparingFileSystem";
    }

    rocksdb::IOStatus DeleteFile(const std::string &path, const rocksdb::IOOptions &options,
                                 rocksdb::IODebugContext *context) override
    {
        return ingesting ? rocksdb::IOStatus::OK() : target()->DeleteFile(path, options, context);
    }
};

} // namespace

void zd_rocks_safeguard(rocksdb_options_t *options, void (*report)(const char *text))
{
    static const auto env = rocksdb::NewCompositeEnv(std::make_shared<SparingFileSystem>());
    options->rep.env = env.get();
    options->rep.info_log = std::make_shared<ErrorLogger>(report);
}

void zd_rocks_ingest(rocksdb_t *db, rocksdb_column_family_handle_t *family, const char *path,
                     char **cause)
{
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, 1);
    ingesting = true;
    rocksdb_ingest_external_file_cf(db, family, &path, 1, options, cause);
    ingesting = false;
    rocksdb_ingestexternalfileoptions_destroy(options);
}
