/* The columns that GoldenGate and DMS leave out of an update. Such a column normally keeps its
 * previous value. These functions handle the cases in which that would be wrong. */
#pragma once

#include "image.h"

/* Call one of these before the row's cells are built. A column whose value is unknown fails the
 * row, unless its `invalid` setting allows null. Each such null is added to `notes`. */

/* For an update that changes the key, since the new key has no previous values. */
bool zd_require_all_columns(zd_image *row, zd_value_notes *notes, zd_fault *fault);
/* For a producer that omits nulls and empty values: a column that had a value in `former` and is
 * omitted from the row has become one of the two. */
bool zd_require_former_columns(zd_image *row, const zd_image *former, zd_value_notes *notes,
                               zd_fault *fault);
