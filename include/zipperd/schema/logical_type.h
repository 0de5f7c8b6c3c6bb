/* What a stored value means, as Avro and Parquet schemas declare it. */
#pragma once

#include "zipperd/config/config.h"

typedef struct {
    enum {
        ZD_MEANS_ITSELF, /* a boolean, a number or bytes, as it is stored */
        ZD_MEANS_TEXT,
        ZD_MEANS_UNSIGNED,
        ZD_MEANS_DECIMAL,
        ZD_MEANS_DATE,
        ZD_MEANS_TIME_OF_DAY,
        ZD_MEANS_INSTANT,
        ZD_MEANS_WALL_TIME,
        ZD_MEANS_UUID,
        ZD_MEANS_OTHER, /* zipperd can't read it */
    } kind;
    zd_unit unit;
    int precision, scale;
} zd_logical_type;
