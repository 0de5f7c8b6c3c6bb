/* How an output's fields are declared to Hive, and to the engines that read Hive's tables. */
#pragma once

#include "zipperd/format/output.h"

/* The type of a column, in lower case. The caller frees it. Hive would take the microseconds of an
 * Avro timestamp for milliseconds, so `over_avro` gives such a column a plain bigint. */
char *zd_hive_type(zd_type type, bool over_avro);
/* As much of a column's comment as a metastore can store. */
zd_slice zd_hive_comment(const char *doc);

/* Hive puts names in lower case, and would then find no such field in an Avro file and read null.
 * If a name has a capital letter, the table needs a reader schema. */
bool zd_fields_have_capital(zd_fields fields);
/* The Avro schema to read the files with, whose record has the given name. It lacks the partition
 * columns, which come from the path. With `for_hive`, timestamps are plain numbers. The caller
 * frees it. */
char *zd_avro_reader_schema(zd_fields fields, const char *name, bool for_hive);
