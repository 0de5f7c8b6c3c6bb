/* Each input is the document "inputs/NUMBER", so that a load writes only its own. Earlier formats
 * have them all in the list "ledger", which alone counts for as long as it exists. */
#include "saved_inputs.h"

#include "zipperd/engine/input_log.h"

#include <inttypes.h>
#include <stdlib.h>

static const char group[] = "inputs", whole_list[] = "ledger";

static bool put(zd_documents *documents, uint64_t number, const json_t *document, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%s/%020" PRIu64, group, number);
    return documents->put(documents, name, document, false, err);
}

bool zd_save_input(zd_documents *documents, const zd_input *input, zd_error *err)
{
    zd_input copy = *input;
    ZD_SCOPED(zd_document_free)
    json_t *list = zd_inputs_to_json(&(zd_inputs){.items = &copy, .count = 1});
    return put(documents, input->number, list, err);
}

bool zd_remove_saved_input(zd_documents *documents, const zd_input *input, zd_error *err)
{
    return put(documents, input->number, NULL, err);
}

bool zd_input_log_seed(zd_documents *documents, const zd_inputs *inputs, zd_error *err)
{
    ZD_EACH (input, *inputs)
        if (!zd_save_input(documents, input, err))
            return false;
    return true;
}

static bool read_each(zd_documents *documents, zd_inputs *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *saved = json_object();
    if (!documents->list(documents, group, saved, err))
        return false;
    const char *name;
    const json_t *list;
    json_object_foreach (saved, name, list) {
        ZD_SCOPED(zd_inputs_free) zd_inputs one = zd_inputs_from_json(list);
        ZD_EACH (input, one) {
            input->number = strtoull(name + sizeof group, NULL, 10);
            zd_inputs_add(out, *input);
        }
    }
    return true;
}

bool zd_read_saved_inputs(zd_documents *documents, bool writer, zd_inputs *out, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *list = NULL;
    if (!documents->get(documents, whole_list, &list, err))
        return false;
    if (list == NULL)
        return read_each(documents, out, err);
    *out = zd_inputs_from_json(list);
    return !writer || (zd_input_log_seed(documents, out, err) &&
                       documents->put(documents, whole_list, NULL, false, err));
}

bool zd_input_log_drop_digests(zd_documents *documents, zd_error *err)
{
    ZD_SCOPED(zd_inputs_free) zd_inputs inputs = {0};
    if (!zd_read_saved_inputs(documents, true, &inputs, err))
        return false;
    ZD_EACH (input, inputs)
        input->digest = 0;
    return zd_input_log_seed(documents, &inputs, err);
}
