/* Only digests pass between the machines, so no request has a key or a value. */
#include "zipperd/service/erase.h"

/* The answer is a record that has only the digests which the shard has added. */
static json_t *find(const zd_shard_call *call, bool letters, zd_error *err)
{
    ZD_SCOPED(zd_erasure_free) zd_erasure draft;
    zd_erasure_extent found = {0};
    if (!zd_erasure_from_json(call->arguments, "the request to erase", &draft, err))
        return NULL;
    size_t given = draft.digests.count;
    if (!(letters ? zd_engine_find_erased_letters(call->engine, &draft, &found, err)
                  : zd_engine_find_erased_keys(call->engine, call->table, &draft, call->console,
                                               &found, err)))
        return NULL;
    zd_erasure added = draft;
    if (given > 0) {
        added.digests.items += given;
        added.digests.count -= given;
    }
    return json_pack("{so sI sI sI sI}", "added", zd_erasure_to_json(&added), "keys",
                     (json_int_t)found.keys, "changes", (json_int_t)found.changes, "dead_letters",
                     (json_int_t)found.dead_letters, "unreadable_keys",
                     (json_int_t)found.unreadable_keys);
}

static json_t *find_keys(const zd_shard_call *call, zd_error *err)
{
    return find(call, false, err);
}

static json_t *find_letters(const zd_shard_call *call, zd_error *err)
{
    return find(call, true, err);
}

static json_t *erase(const zd_shard_call *call, zd_error *err)
{
    return zd_engine_erase(call->engine, call->table, call->console, err) ? json_object() : NULL;
}

static json_t *purge(const zd_shard_call *call, zd_error *err)
{
    return zd_engine_purge(call->engine, call->console, err) ? json_object() : NULL;
}

static json_t *follow(const zd_shard_call *call, zd_error *err)
{
    return zd_engine_follow_erasures(call->engine, call->console, err) ? json_object() : NULL;
}

const zd_shard_command zd_find_erased_keys = {"find_erased_keys", find_keys,
                                              .memory.sixteenths = 2},
                       zd_find_erased_letters = {"find_erased_letters", .run = find_letters},
                       zd_erase_shard = {"erase", .run = erase},
                       zd_purge_shard = {"purge", .run = purge},
                       zd_follow_erasures = {"follow_erasures", .run = follow};

static bool add_answer(const json_t *answer, zd_erasure *draft, zd_erasure_extent *extent,
                       zd_error *err)
{
    ZD_SCOPED(zd_erasure_free) zd_erasure added;
    if (!zd_erasure_from_json(json_object_get(answer, "added"), "a shard's answer", &added, err))
        return false;
    ZD_EACH (digest, added.digests)
        ZD_PUSH(draft->digests, *digest);
    draft->latest = ZD_MAX(draft->latest, added.latest);
    extent->keys += zd_member_unsigned(answer, "keys");
    extent->changes += zd_member_unsigned(answer, "changes");
    extent->dead_letters += zd_member_unsigned(answer, "dead_letters");
    extent->unreadable_keys += zd_member_unsigned(answer, "unreadable_keys");
    return true;
}

static bool ask(zd_service *service, const zd_shard_command *command, const zd_table *table,
                zd_erasure *draft, zd_console *console, zd_erasure_extent *extent, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *arguments = zd_erasure_to_json(draft),
           *answers = service->ops->on_shards(service, command, table, arguments, console, err);
    bool ok = answers != NULL;
    for (size_t i = 0; ok && i < json_array_size(answers); i++)
        ok = add_answer(json_array_get(answers, i), draft, extent, err);
    return ok;
}

bool zd_service_plan_erasure(zd_service *service, const zd_table *table, zd_erasure *draft,
                             zd_console *console, zd_erasure_extent *out, zd_error *err)
{
    *out = (zd_erasure_extent){0};
    /* The dead letters that have the value add their keys first, and are counted last. */
    if ((draft->where.count > 0 && !ask(service, &zd_find_erased_letters, table, draft, console,
                                        &(zd_erasure_extent){0}, err)) ||
        !ask(service, &zd_find_erased_keys, table, draft, console, out, err))
        return false;
    if (draft->where.count > 0)
        draft->keys = out->keys;
    return ask(service, &zd_find_erased_letters, table, draft, console, out, err);
}

bool zd_service_finish_erasures(zd_service *service, zd_storage *output, const zd_table *table,
                                const zd_erasures *erasures, zd_console *console, zd_error *err)
{
    /* The shards share the Iceberg tables, so none may purge before all have replaced their files.
     */
    bool ok = zd_service_tell_shards(service, &zd_erase_shard, table, console, err) &&
              zd_service_tell_shards(service, &zd_purge_shard, NULL, console, err);
    ZD_EACH (erasure, *erasures)
        ok = ok && (erasure->is_finished ||
                    zd_erasure_mark_finished(output, service->state.config, erasure, err));
    return (ok && zd_service_tell_shards(service, &zd_follow_erasures, NULL, console, err)) ||
           zd_fail(err, "the erasure is not finished, so run this again: %s", err->text);
}
