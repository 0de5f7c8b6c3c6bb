#include "avro_header.h"

#include "zipperd/format/avro_file.h"

/* A negative count is followed by the size of the block in bytes. */
uint64_t zd_avro_take_block_count(zd_scan *scan)
{
    int64_t count = zd_take_long(scan);
    if (count >= 0)
        return (uint64_t)count;
    zd_take_long(scan);
    return -(uint64_t)count;
}

zd_avro_header zd_avro_take_header(zd_scan *scan)
{
    zd_avro_header header = {zd_slice_of(""), zd_slice_of(""), zd_slice_of("")};
    zd_take(scan, strlen("Obj\1"));
    for (uint64_t left; (left = zd_avro_take_block_count(scan)) > 0;)
        for (; left > 0 && !scan->broken; left--) {
            zd_slice name = zd_take_sized(scan), value = zd_take_sized(scan);
            if (zd_slice_is(name, "avro.codec"))
                header.codec = value;
            else if (zd_slice_is(name, "avro.schema"))
                header.schema = value;
        }
    header.sync = zd_take(scan, ZD_SYNC_BYTES);
    return header;
}
