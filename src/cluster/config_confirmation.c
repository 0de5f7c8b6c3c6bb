#include "config_confirmation.h"

#include "outline.h"

#include "zipperd/config/masks.h"

bool zd_config_needs_confirming(zd_metadata_log *log, const zd_config *config)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    ZD_EACH (table, config->masked_tables) {
        uint64_t stored = zd_member_hex(
            json_object_get(json_object_get(document, "tables"), (*table)->name), "mask_check");
        if (stored != 0 && stored != zd_mask_key_check(config->mask_key))
            return true;
    }
    return !zd_metadata_log_check_outline(log, config, &(zd_error){0});
}

json_t *zd_confirmation_request(const zd_config *config)
{
    return json_pack("{ss so so}", "command", "confirm_outline", "outline",
                     zd_outline_to_json(config), "mask_check",
                     zd_document_hex(zd_mask_key_check(config->mask_key)));
}

static bool confirm(const json_t *request, const zd_config *running, const zd_config *config,
                    zd_error *err)
{
    const char *setting = zd_outline_difference(json_object_get(request, "outline"), config);
    if (setting != NULL)
        return zd_fail(err,
                       "nothing was changed, because %s differs in the config file of a running "
                       "node. Put the same file on every node, and run this again",
                       setting);
    if (zd_member_hex(request, "mask_check") != zd_mask_key_check(config->mask_key))
        return zd_fail(
            err,
            "nothing was changed, because mask_key differs on a running node. Put the same "
            "file on every node. If the key comes from the environment, first restart each node "
            "with the new key in a second variable, and name that one in the file");
    return zd_config_check_reloadable(running, config, err) ||
           zd_fail_within(err, "nothing was changed, because a running node can't reload its file");
}

json_t *zd_confirmation_answer(const json_t *request, const zd_config *running, zd_error *err)
{
    zd_config *config = zd_config_read(running->path, err);
    bool ok = config != NULL && confirm(request, running, config, err);
    zd_config_free(config);
    return ok ? json_object() : NULL;
}
