/* Linked in place of src/decode/registry.c, so that no fuzzer makes a connection. */
#pragma once

#include "zipperd/base/bytes.h"

/* The schema of id 0. Id 1 finds the registry down, and others find no schema. */
extern zd_slice registered_schema;
