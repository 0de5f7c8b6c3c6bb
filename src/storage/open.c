/* Chooses the driver for a location. */
#include "driver.h"
#include "webhdfs.h"

zd_storage *zd_storage_open(const zd_config *config, const char *location, zd_error *err)
{
    switch (zd_scheme_of(location)) {
    case ZD_S3:
        return zd_s3_storage_new(&config->s3, location, err);
    case ZD_LOCAL:
        return zd_local_storage();
    case ZD_HDFS:
        return zd_webhdfs_open(config, location, err);
    default:
        zd_fail_usage(err, "%s: this build has no driver for %s", config->path, location);
        return NULL;
    }
}
