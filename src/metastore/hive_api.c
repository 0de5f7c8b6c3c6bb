/* The part of hive_metastore.thrift that zipperd uses. Ids and names of fields are as they are
 * there, except that an exception has the name of its type. */
#include "hive_api.h"

#define BOOL (&zd_thrift_bool)
#define I16 (&zd_thrift_i16)
#define I32 (&zd_thrift_i32)
#define I64 (&zd_thrift_i64)
#define STRING (&zd_thrift_string)
#define EXCEPTION (&zd_thrift_exception)
#define LIST(type) (&(const zd_thrift_type){ZD_THRIFT_LIST, .item = (type)})
#define MAP(type) (&(const zd_thrift_type){ZD_THRIFT_MAP, .item = (type)})
#define STRUCT(...) (&(const zd_thrift_type)ZD_THRIFT_STRUCT_OF(__VA_ARGS__))

/* clang-format off */
static const zd_thrift_type field_schema = ZD_THRIFT_STRUCT_OF(
    {1, "name", STRING}, {2, "type", STRING}, {3, "comment", STRING});

static const zd_thrift_type storage_descriptor = ZD_THRIFT_STRUCT_OF(
    {1, "cols", LIST(&field_schema)},
    {2, "location", STRING},
    {3, "inputFormat", STRING},
    {4, "outputFormat", STRING},
    {6, "numBuckets", I32},
    {7, "serdeInfo", STRUCT({2, "serializationLib", STRING}, {3, "parameters", MAP(STRING)})},
    {8, "bucketCols", LIST(STRING)},
    {10, "parameters", MAP(STRING)});

static const zd_thrift_type table = ZD_THRIFT_STRUCT_OF(
    {1, "tableName", STRING},
    {2, "dbName", STRING},
    {3, "owner", STRING},
    {4, "createTime", I32},
    {5, "lastAccessTime", I32},
    {6, "retention", I32},
    {7, "sd", &storage_descriptor},
    {8, "partitionKeys", LIST(&field_schema)},
    {9, "parameters", MAP(STRING)},
    {12, "tableType", STRING},
    {18, "ownerType", I32});

static const zd_thrift_type partition = ZD_THRIFT_STRUCT_OF(
    {1, "values", LIST(STRING)},
    {2, "dbName", STRING},
    {3, "tableName", STRING},
    {6, "sd", &storage_descriptor},
    {7, "parameters", MAP(STRING)});

static const zd_thrift_type database = ZD_THRIFT_STRUCT_OF(
    {1, "name", STRING}, {4, "parameters", MAP(STRING)}, {6, "ownerName", STRING},
    {7, "ownerType", I32});

static const zd_thrift_type environment_context = ZD_THRIFT_STRUCT_OF(
    {1, "properties", MAP(STRING)});

static const zd_thrift_type lock_component = ZD_THRIFT_STRUCT_OF(
    {1, "type", I32}, {2, "level", I32}, {3, "dbname", STRING}, {4, "tablename", STRING},
    {6, "operationType", I32});

static const zd_thrift_type lock_response = ZD_THRIFT_STRUCT_OF(
    {1, "lockid", I64}, {2, "state", I32});

static const zd_thrift_type shown_lock = ZD_THRIFT_STRUCT_OF(
    {1, "lockid", I64}, {3, "tablename", STRING}, {10, "user", STRING}, {11, "hostname", STRING},
    {13, "agentInfo", STRING});

#define ARGUMENTS(...) .arguments = ZD_THRIFT_STRUCT_OF(__VA_ARGS__)
#define RESULT(...) .result = ZD_THRIFT_STRUCT_OF(__VA_ARGS__)

const zd_thrift_method *const zd_hive_methods[ZD_HIVE_METHODS] = {
    [ZD_HIVE_SET_UGI] = &(const zd_thrift_method){"set_ugi",
        ARGUMENTS({1, "user_name", STRING}, {2, "group_names", LIST(STRING)}),
        RESULT({1, "MetaException", EXCEPTION})},

    [ZD_HIVE_GET_DATABASE] = &(const zd_thrift_method){"get_database",
        ARGUMENTS({1, "name", STRING}),
        RESULT({0, "success", &database}, {1, "NoSuchObjectException", EXCEPTION},
               {2, "MetaException", EXCEPTION})},

    [ZD_HIVE_CREATE_DATABASE] = &(const zd_thrift_method){"create_database", .writes = true,
        ARGUMENTS({1, "database", &database}),
        RESULT({1, "AlreadyExistsException", EXCEPTION}, {2, "InvalidObjectException", EXCEPTION},
               {3, "MetaException", EXCEPTION})},

    /* Hive 4.0.1 removed get_table, and Hive 2.3 is the first to have this one. */
    [ZD_HIVE_GET_TABLE] = &(const zd_thrift_method){"get_table_req",
        ARGUMENTS({1, "req", STRUCT({1, "dbName", STRING}, {2, "tblName", STRING})}),
        RESULT({0, "success", STRUCT({1, "table", &table})}, {1, "MetaException", EXCEPTION},
               {2, "NoSuchObjectException", EXCEPTION})},

    [ZD_HIVE_CREATE_TABLE] = &(const zd_thrift_method){"create_table", .writes = true,
        ARGUMENTS({1, "tbl", &table}),
        RESULT({1, "AlreadyExistsException", EXCEPTION}, {2, "InvalidObjectException", EXCEPTION},
               {3, "MetaException", EXCEPTION}, {4, "NoSuchObjectException", EXCEPTION})},

    [ZD_HIVE_ALTER_TABLE] = &(const zd_thrift_method){"alter_table_with_environment_context",
        .writes = true,
        ARGUMENTS({1, "dbname", STRING}, {2, "tbl_name", STRING}, {3, "new_tbl", &table},
                  {4, "environment_context", &environment_context}),
        RESULT({1, "InvalidOperationException", EXCEPTION}, {2, "MetaException", EXCEPTION})},

    [ZD_HIVE_DROP_TABLE] = &(const zd_thrift_method){"drop_table", .writes = true,
        ARGUMENTS({1, "dbname", STRING}, {2, "name", STRING}, {3, "deleteData", BOOL}),
        RESULT({1, "NoSuchObjectException", EXCEPTION}, {2, "MetaException", EXCEPTION})},

    /* In Hive 2.3, field 1 of the result is a MetaException too. */
    [ZD_HIVE_GET_PARTITION_NAMES] = &(const zd_thrift_method){"get_partition_names",
        ARGUMENTS({1, "db_name", STRING}, {2, "tbl_name", STRING}, {3, "max_parts", I16}),
        RESULT({0, "success", LIST(STRING)}, {1, "NoSuchObjectException", EXCEPTION},
               {2, "MetaException", EXCEPTION})},

    [ZD_HIVE_GET_PARTITIONS] = &(const zd_thrift_method){"get_partitions_by_names",
        ARGUMENTS({1, "db_name", STRING}, {2, "tbl_name", STRING}, {3, "names", LIST(STRING)}),
        RESULT({0, "success", LIST(STRUCT({1, "values", LIST(STRING)},
                                          {6, "sd", STRUCT({2, "location", STRING})},
                                          {7, "parameters", MAP(STRING)}))},
               {1, "MetaException", EXCEPTION}, {2, "NoSuchObjectException", EXCEPTION},
               {3, "InvalidObjectException", EXCEPTION})},

    [ZD_HIVE_ADD_PARTITIONS] = &(const zd_thrift_method){"add_partitions_req", .writes = true,
        ARGUMENTS({1, "request", STRUCT({1, "dbName", STRING}, {2, "tblName", STRING},
                                        {3, "parts", LIST(&partition)}, {4, "ifNotExists", BOOL},
                                        {5, "needResult", BOOL})}),
        RESULT({1, "InvalidObjectException", EXCEPTION}, {2, "AlreadyExistsException", EXCEPTION},
               {3, "MetaException", EXCEPTION})},

    [ZD_HIVE_ALTER_PARTITIONS] = &(const zd_thrift_method){
        "alter_partitions_with_environment_context", .writes = true,
        ARGUMENTS({1, "db_name", STRING}, {2, "tbl_name", STRING},
                  {3, "new_parts", LIST(&partition)},
                  {4, "environment_context", &environment_context}),
        RESULT({1, "InvalidOperationException", EXCEPTION}, {2, "MetaException", EXCEPTION})},

    [ZD_HIVE_DROP_PARTITIONS] = &(const zd_thrift_method){"drop_partitions_req", .writes = true,
        ARGUMENTS({1, "req", STRUCT({1, "dbName", STRING}, {2, "tblName", STRING},
                                    {3, "parts", STRUCT({1, "names", LIST(STRING)})},
                                    {4, "deleteData", BOOL}, {5, "ifExists", BOOL},
                                    {8, "needResult", BOOL})}),
        RESULT({1, "NoSuchObjectException", EXCEPTION}, {2, "MetaException", EXCEPTION})},

    [ZD_HIVE_LOCK] = &(const zd_thrift_method){"lock",
        ARGUMENTS({1, "rqst", STRUCT({1, "component", LIST(&lock_component)}, {3, "user", STRING},
                                     {4, "hostname", STRING}, {5, "agentInfo", STRING})}),
        RESULT({0, "success", &lock_response}, {1, "NoSuchTxnException", EXCEPTION},
               {2, "TxnAbortedException", EXCEPTION})},

    [ZD_HIVE_CHECK_LOCK] = &(const zd_thrift_method){"check_lock",
        ARGUMENTS({1, "rqst", STRUCT({1, "lockid", I64})}),
        RESULT({0, "success", &lock_response}, {1, "NoSuchTxnException", EXCEPTION},
               {2, "TxnAbortedException", EXCEPTION}, {3, "NoSuchLockException", EXCEPTION})},

    [ZD_HIVE_SHOW_LOCKS] = &(const zd_thrift_method){"show_locks",
        ARGUMENTS({1, "rqst", STRUCT({1, "dbname", STRING}, {2, "tablename", STRING})}),
        RESULT({0, "success", STRUCT({1, "locks", LIST(&shown_lock)})})},

    [ZD_HIVE_UNLOCK] = &(const zd_thrift_method){"unlock",
        ARGUMENTS({1, "rqst", STRUCT({1, "lockid", I64})}),
        RESULT({1, "NoSuchLockException", EXCEPTION}, {2, "TxnOpenException", EXCEPTION})},
};
/* clang-format on */
