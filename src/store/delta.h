/* A record as its difference from the one before it. A delta alternates between two parts:
 *
 *   new bytes     with their size (zd_put_sized)
 *   copied bytes  their number, and how far their place in the old record is from that in the new
 */
#pragma once

#include "zipperd/base/bytes.h"

void zd_delta_put(zd_buf *out, zd_slice old, zd_slice record);
/* Replaces the contents of `record`. Returns false if the delta is damaged. */
bool zd_delta_apply(zd_slice delta, zd_slice old, zd_buf *record);
