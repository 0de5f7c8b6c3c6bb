/* Reads the start and the end of an imported version. */
#pragma once

#include "import_plan.h"

/* Sets the change's log time, and its version's end. The converter needs a table and a notation. */
bool zd_read_import_bounds(zd_converter *converter, const zd_import_plan *plan, zd_change *out,
                           zd_error *err);
