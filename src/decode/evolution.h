/* Has a table that evolves follow its source. */
#pragma once

#include "declared_key.h"

/* Adds the fields of the image's row to the table, with the key if that is not empty. Returns the
 * mapping of the definition that results, or NULL if the table can't follow. */
const zd_mapping *zd_evolve(const zd_image *image, const zd_envelope *envelope,
                            const zd_key_fields *key, zd_fault *fault);
/* Both of these set the fault, and return false. */
bool zd_refuse_no_key(const zd_table *table, zd_fault *fault);
bool zd_refuse_other_key(const zd_table *table, const zd_key_fields *declared, zd_fault *fault);
