// See live_files.h.
#include "live_files.h"

#include <cstring>
#include <rocksdb/db.h>
#include <rocksdb/sst_file_reader.h>

// This must match the C API's own definition, in RocksDB's db/c.cc.
struct rocksdb_t {
    rocksdb::DB *rep;
};

namespace
{

rocksdb::Status read_session(const rocksdb::LiveFileStorageInfo &file, std::string *session)
{
    rocksdb::SstFileReader reader{rocksdb::Options()};
    rocksdb::Status status = reader.Open(file.directory + "/" + file.relative_filename);
    if (status.ok())
        *session = reader.GetTableProperties()->db_session_id;
    return status;
}

} // namespace

void zd_rocks_list_live_files(rocksdb_t *db, void (*visit)(void *context, const zd_live_file *file),
                              void *context, char **cause)
{
    std::vector<rocksdb::LiveFileStorageInfo> files;
    rocksdb::Status status = db->rep->GetLiveFilesStorageInfo({}, &files);
    for (const auto &file : files) {
        std::string session;
        if (status.ok() && file.file_type == rocksdb::kTableFile)
            status = read_session(file, &session);
        const zd_live_file live = {file.relative_filename.c_str(), file.size,
                                   file.replacement_contents.c_str(), session.c_str()};
        visit(context, &live);
    }
    if (!status.ok())
        *cause = strdup(status.ToString().c_str());
}
