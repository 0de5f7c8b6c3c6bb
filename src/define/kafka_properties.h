/* The properties of librdkafka that `init` takes from a file, each as "name=value". */
#pragma once

#include "zipperd/base/file.h"

/* A path of - is stdin. No error shows any of the file's contents. */
bool zd_read_kafka_properties(const char *path, zd_names *out, zd_error *err);
/* Writes the setting `properties`, unless there are none. Without `with_secrets`, the value of each
 * secret is a reference to an environment variable. */
void zd_put_kafka_properties(zd_buf *out, const zd_names *properties, bool with_secrets);
