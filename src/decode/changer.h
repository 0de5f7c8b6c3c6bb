/* What changes.c, evolution.c and import_version.c share. */
#pragma once

#include "declared_key.h"
#include "import_plan.h"

/* No database allows more columns. Looking fields up by name would take too long in a much wider
 * row. */
enum { ZD_ROW_FIELDS_MAX = 4 * ZD_COLUMNS_MAX };

struct zd_changer {
    const zd_parsed_message *parsed;
    const zd_envelope *envelope;
    const zd_mapping *mapping;
    const zd_table *table;

    zd_image row, former, kafka_key;
    ZD_LIST(zd_json) prefixed; /* the former values that a row has among its own fields */
    zd_buf key, former_key, cell, body;
    zd_key_fields declared_key; /* of the message, once has_read_key is set */
    bool has_read_key;
    zd_import_plan import_plan;
    zd_converter bounds_converter;
    size_t time_at;       /* where the `time` column's cell is in the body */
    zd_value_notes notes; /* of the changes sent for this delivery */
};

static inline void zd_changer_use(zd_changer *changer, const zd_mapping *mapping)
{
    changer->mapping = mapping;
    changer->table = mapping->schema->table;
}

static inline void zd_changer_bind(zd_changer *changer, zd_image *image, const zd_json *row)
{
    zd_image_bind(image, changer->mapping, changer->envelope, row, changer->envelope->types);
}

/* changes.c */
void zd_changer_bind_kafka_key(zd_changer *changer);
/* Whether any value of the row before the update may be stored. The row must be bound. */
bool zd_changer_uses_former(const zd_changer *changer, const zd_json *old);
zd_row_kind zd_row_kind_of(const zd_envelope *envelope, const zd_json *old,
                           const zd_change *change);
/* Gives the version the key and the values of the bound row, and sends it. */
bool zd_changer_send_version(zd_changer *changer, zd_change version, zd_fault *fault);

/* import_version.c */
bool zd_send_imported_row(zd_changer *changer, const zd_json *row, zd_fault *fault);

/* evolution.c */
/* Binds the row, after the table has evolved to hold all that will be stored of it. */
bool zd_follow_source(zd_changer *changer, const zd_json *row, const zd_json *old, zd_fault *fault);
