#include "registry.h"

#include "../../src/decode/registry.h"

#include <stdlib.h>

zd_slice registered_schema;

zd_registry *zd_registry_new(const zd_registry_settings *settings)
{
    return settings->url != NULL ? zd_alloc(1, 1) : NULL;
}

void zd_registry_free(zd_registry *registry)
{
    free(registry);
}

bool zd_registry_is_apicurio(const zd_registry *registry)
{
    (void)registry;
    return false;
}

zd_outcome zd_registry_fetch(zd_registry *registry, zd_schema_id id, zd_names *schemas,
                             zd_error *err)
{
    (void)registry;
    ZD_PUSH(*schemas, zd_format("%.*s", ZD_SHOW(registered_schema)));
    zd_fail(err, "the registry gives no such schema");
    uint64_t number = zd_schema_id_number(id);
    return number == 0 ? ZD_READ : number == 1 ? ZD_UNAVAILABLE : ZD_REFUSED;
}
