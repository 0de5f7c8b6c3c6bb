// Snappy's C API takes only whole inputs.
extern "C" {
#include "snappy_start.h"
}

#include <snappy-sinksource.h>
#include <snappy.h>

size_t zd_snappy_start(const char *packed, size_t len, char *out)
{
    snappy::ByteArraySource source(packed, len);
    snappy::UncheckedByteArraySink sink(out);
    return snappy::UncompressAsMuchAsPossible(&source, &sink);
}
