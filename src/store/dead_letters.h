/* What the code that reads dead letters shares with the code that stores them. */
#pragma once

#include "rocks.h"

#include <xxhash.h>

typedef XXH128_canonical_t zd_letter_identity;

/* The letter borrows from the record. Returns false if that is damaged. */
bool zd_dead_letter_read(zd_slice record, zd_dead_letter *letter);
