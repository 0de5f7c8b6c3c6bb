/* Masks one dead letter. */
#include "zipperd/engine/masks.h"

static const char *join(zd_arena *arena, zd_slice start, const char *end)
{
    ZD_SCOPED(zd_text_free) char *text = zd_format("%.*s%s", ZD_SHOW(start), end);
    return zd_arena_text(arena, text);
}

bool zd_mask_dead_letter(zd_decoder *decoder, zd_arena *arena, zd_dead_letter *letter,
                         zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena padded = {0};
    zd_message message = {.value = zd_padded_copy(&padded, letter->message),
                          .key = zd_padded_copy(&padded, letter->key),
                          .header_ids = letter->header_ids,
                          .size = letter->size,
                          .csv_row = letter->csv_row,
                          .notation = letter->notation,
                          .import = letter->import};
    zd_rejection rejection = {&message,      letter->table, letter->reader,
                              letter->topic, letter->where, letter->unusable};
    ZD_SCOPED(zd_masked_message_free) zd_masked_message masked = {0};
    if (!zd_mask_message(decoder, &rejection, &masked, err))
        return false;
    if (masked.result == ZD_MESSAGE_KEPT)
        return true;
    letter->message = zd_padded_copy(arena, zd_buf_slice(&masked.value));
    letter->key = zd_padded_copy(arena, zd_buf_slice(&masked.key));
    letter->size = letter->message.len;
    letter->header_ids = (zd_header_ids){0};
    if (masked.result == ZD_MESSAGE_REMOVED) {
        letter->unusable = true;
        letter->reason = join(arena, zd_slice_of(letter->reason), ZD_REMOVAL_NOTE);
    }
    return true;
}

/* These are the two reasons that quote from a row. */
static const char *without_values(zd_arena *arena, const char *reason)
{
    static const char unfit[] = "\" can't take ";
    const char *value = strstr(reason, unfit);
    if (value != NULL)
        return join(arena, (zd_slice){reason, (size_t)(value - reason) + strlen(unfit)},
                    "its value; `zipperd load --rejected` says why");
    bool is_no_object = strstr(reason, "the row ") && strstr(reason, " is not an object");
    return is_no_object ? "the row is not an object" : reason;
}

bool zd_mask_stored_dead_letter(zd_decoder *decoder, zd_arena *arena, zd_dead_letter *letter,
                                zd_error *err)
{
    zd_slice message = letter->message;
    if (!zd_mask_dead_letter(decoder, arena, letter, err))
        return zd_fail_within(err, "cannot mask the dead letter of %s", letter->where);
    if (!zd_slice_equal(message, letter->message))
        letter->reason =
            letter->cause == ZD_CAUSE_OVERLAP
                ? "it overlaps another version of its key; correct the export, and import it again"
                : without_values(arena, letter->reason);
    return true;
}
