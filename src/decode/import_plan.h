/* What each field of an imported row is for. Rows of one file share a plan. */
#pragma once

#include "image.h"

#include "zipperd/decode/imported_row.h"

/* The fields that describe the version. The last two are in zipperd's own files. */
typedef enum {
    ZD_START_FIELD,
    ZD_END_FIELD,
    ZD_DELETED_FIELD,
    ZD_NUMBER_FIELD,
    ZD_VERSION_FIELDS
} zd_version_field;

typedef struct {
    zd_slice name;
    int column;             /* the one whose final value it is, or ZD_NO_COLUMN */
    bool is_deleted_when;   /* it stands for the field of that setting */
    zd_slice source_name;   /* its name in the source row; the data is NULL if it is not there */
    unsigned version_parts; /* a bit for each zd_version_field that it is */
} zd_field_role;

/* Zero is ready for use. */
typedef struct {
    const zd_schema *schema;
    zd_buf description;
    zd_json_parser *parser;
    zd_import_bounds bounds;
    ZD_LIST(zd_field_role) roles; /* one for each field of the row, in order */
    ZD_LIST(zd_json) types;       /* those of the source row, as an object of Connect's types */
    zd_arena arena;

    /* These describe the row that was last given. */
    zd_final_values finals;
    const zd_json *version_fields[ZD_VERSION_FIELDS]; /* NULL for one that it lacks */
    ZD_LIST(zd_json) source_row;                      /* the fields that are read by `from` */
} zd_import_plan;

/* Sorts the row's fields by their roles. Borrows the row until the next call. */
bool zd_import_plan_apply(zd_import_plan *plan, const zd_mapping *mapping, zd_slice description,
                          const zd_json *row, zd_fault *fault);
void zd_import_plan_free(zd_import_plan *plan);
