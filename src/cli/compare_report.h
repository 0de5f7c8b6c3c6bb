/* What `compare` prints. */
#pragma once

#include "zipperd/service/compare.h"

bool zd_print_comparison(const zd_compare_result *result, bool as_json, zd_console *console,
                         zd_error *err);
