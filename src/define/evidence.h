/* What a sample shows of one field's type. */
#pragma once

#include "draft.h"

#include "../decode/envelope.h"

/* Zero is a field of which nothing has been seen. */
typedef struct {
    bool typed, declared; /* `typed`: a type is known; `declared`: a message declared one */
    zd_draft_type as;
    int64_t least, most; /* of the whole numbers other than 0; both 0 if there were none */
    size_t texts, base64_texts, padded_texts;
    /* The offset of the field's time from the log time, if that offset looks like a time zone's. */
    bool has_clock_offset;
    int64_t clock_offset;
} zd_evidence;

/* `declared` is the field's entry in the envelope's types, or NULL. */
void zd_evidence_add(zd_evidence *evidence, const zd_envelope *envelope, const zd_json *value,
                     const zd_json *declared);
/* The time zone with that offset from UTC, as the config spells it. */
const char *zd_offset_zone_name(zd_arena *arena, int64_t offset);
zd_draft_type zd_evidence_infer_type(const zd_evidence *evidence, const char *field,
                                     zd_value_dialect producer);
