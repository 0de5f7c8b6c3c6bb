/* Makes a stored version of an imported row. */
#include "changer.h"
#include "import_bounds.h"

/* The table may evolve for the row, and the plan then changes with it. */
static bool bind_row(zd_changer *changer, const zd_json *row, zd_envelope *envelope,
                     zd_fault *fault)
{
    zd_import_plan *plan = &changer->import_plan;
    /* A dead letter may be decoded for a temporary schema, whose address identifies nothing. */
    if (changer->parsed->message->is_retry)
        plan->schema = NULL;
    for (const zd_mapping *planned = NULL; planned != changer->mapping;) {
        planned = changer->mapping;
        if (!zd_import_plan_apply(plan, planned, changer->parsed->message->import, row, fault))
            return false;
        envelope->types = changer->table->evolve ? plan->types.items : NULL;
        if (!changer->table->evolve)
            zd_changer_bind(changer, &changer->row, plan->source_row.items);
        else if (!zd_follow_source(changer, plan->source_row.items, NULL, fault))
            return false;
    }
    return true;
}

static bool read_deleted(const zd_json *value, bool *out, zd_error *err)
{
    zd_slice text = zd_trim(zd_json_text(value));
    *out = zd_is_word(text, "true") || zd_is_word(text, "t") || zd_slice_is(text, "1");
    return *out || text.len == 0 || zd_is_word(text, "false") || zd_is_word(text, "f") ||
           zd_slice_is(text, "0") ||
           zd_fail(err, "\"zipper_deleted\" is true or false, and can't be %s",
                   zd_show(value).text);
}

static bool read_version(zd_changer *changer, zd_change *change, zd_fault *fault)
{
    const zd_import_plan *plan = &changer->import_plan;
    zd_converter *converter = &changer->bounds_converter;
    converter->table = changer->table;
    converter->notation = &changer->parsed->message->notation;
    converter->notes = (zd_value_notes){0};
    fault->cause = ZD_CAUSE_VALUE;
    if (!zd_read_import_bounds(converter, plan, change, &fault->error) ||
        !read_deleted(plan->version_fields[ZD_DELETED_FIELD], &change->version.deleted,
                      &fault->error))
        return false;
    /* Only their numbers tell the order of versions that start and end at one instant. */
    int64_t number;
    if (!change->version.open && change->version.end == change->log_time &&
        zd_parse_long(zd_json_text(plan->version_fields[ZD_NUMBER_FIELD]), &number))
        change->origin.index = (uint32_t)number;
    return true;
}

bool zd_send_imported_row(zd_changer *changer, const zd_json *row, zd_fault *fault)
{
    const zd_message *message = changer->parsed->message;
    const zd_envelope *given = changer->envelope;
    zd_envelope envelope = *given;
    changer->envelope = &envelope;
    zd_change change = {
        .op = ZD_STORED_VERSION, .origin = message->origin, .version = {.kind = ZD_IMPORTED}};
    bool ok = bind_row(changer, row, &envelope, fault) && read_version(changer, &change, fault);
    if (ok) {
        change.layout = (uint32_t)changer->mapping->schema->layouts.count - 1;
        changer->row.finals = &changer->import_plan.finals;
        ok = zd_changer_send_version(changer, change, fault);
        changer->row.finals = NULL;
    }
    if (ok)
        zd_value_notes_add(&changer->notes, changer->bounds_converter.notes);
    changer->envelope = given;
    return ok;
}
