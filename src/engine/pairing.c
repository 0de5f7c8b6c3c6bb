/* Stores a pairing as the document "identity". A file marks a restored state, so that the mark can
 * be made before the state is moved into place. */
#include "zipperd/engine/pairing.h"

#include <inttypes.h>

static char *restored_flag(const zd_config *config)
{
    return zd_format("%s/restored", config->state_dir);
}

bool zd_pairing_read(zd_store *store, const zd_config *config, zd_pairing *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *identity = NULL;
    if (!zd_store_get(store, "identity", &identity, err))
        return false;
    ZD_SCOPED(zd_text_free) char *flag = restored_flag(config);
    *out = (zd_pairing){zd_member_long(identity, "format"),     zd_member_hex(identity, "pair"),
                        zd_member_hex(identity, "settled"),     zd_member_hex(identity, "staged"),
                        zd_member_unsigned(identity, "commit"), zd_file_exists(flag)};
    return out->format <= ZD_STATE_FORMAT ||
           zd_fail(err,
                   "the state in %s has format %" PRId64
                   ", and this zipperd reads up to %d; run a newer release",
                   config->state_dir, out->format, ZD_STATE_FORMAT);
}

bool zd_pairing_save(zd_store *store, const zd_pairing *pairing, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *identity = json_pack(
        "{si so so so sI}", "format", ZD_STATE_FORMAT, "pair", zd_document_hex(pairing->pair),
        "settled", zd_document_hex(pairing->adopted_token), "staged",
        zd_document_hex(pairing->staged_token), "commit", (json_int_t)pairing->adopted_commit);
    return zd_store_put(store, "identity", identity, err);
}

bool zd_pairing_peek(const zd_config *config, zd_pairing *out, zd_error *err)
{
    zd_store *store = zd_store_open(config, ZD_TO_READ, err);
    bool ok = store != NULL && zd_pairing_read(store, config, out, err);
    zd_store_close(store);
    return ok;
}

bool zd_pairing_set_restored(const zd_config *config, bool restored, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *flag = restored_flag(config);
    return restored
               ? zd_file_write(flag, zd_slice_of(""), err) && zd_folder_sync(config->state_dir, err)
               : zd_file_remove(flag, err);
}
