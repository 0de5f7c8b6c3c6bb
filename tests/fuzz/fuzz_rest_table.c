/* The input is a table's metadata, as a REST catalog might send it. Whatever it says, the commit is
 * conditional, and never removes the snapshot that it makes current. */
#include "fuzzing.h"

#include "../../src/metastore/rest_commit.h"

static const char ours[] =
    "{\"table-uuid\":\"u\",\"last-column-id\":1000006,\"current-schema-id\":1,\"schemas\":["
    "{\"schema-id\":1,\"fields\":[{\"id\":1,\"name\":\"id\",\"type\":\"decimal(9,2)\"}]}],"
    "\"default-spec-id\":2,\"partition-specs\":[{\"spec-id\":2,\"fields\":[]}],"
    "\"current-snapshot-id\":7,\"snapshots\":["
    "{\"snapshot-id\":5,\"sequence-number\":3,\"schema-id\":1,\"manifest-list\":\"a\"},"
    "{\"snapshot-id\":7,\"sequence-number\":4,\"schema-id\":1,\"manifest-list\":\"b\"}]}";
enum { current_snapshot_id = 7 };

static void check_request(const json_t *current, const json_t *request)
{
    assert(json_array_size(json_object_get(request, "requirements")) > 0);
    bool has_snapshot = false;
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(current, "snapshots"), index, item)
        has_snapshot |= zd_member_long(item, "snapshot-id") == current_snapshot_id;
    json_array_foreach (json_object_get(request, "updates"), index, item) {
        const json_t *removed = json_array_get(json_object_get(item, "snapshot-ids"), 0);
        has_snapshot &= json_integer_value(removed) != current_snapshot_id;
        has_snapshot |=
            zd_member_long(json_object_get(item, "snapshot"), "snapshot-id") == current_snapshot_id;
    }
    assert(has_snapshot);
}

void fuzz(zd_slice input)
{
    ZD_SCOPED(zd_document_free) json_t *current = json_loadb(input.data, input.len, 0, NULL);
    if (!json_is_object(current))
        return;
    ZD_SCOPED(zd_document_free) json_t *metadata = json_loads(ours, 0, NULL);
    zd_metastore_table table = {.name = "t_zipper", .location = "file:///t", .metadata = metadata};
    zd_rest_is_changed(current);
    zd_rest_has_same_ids(current, &table);
    ZD_SCOPED(zd_document_free) json_t *request = zd_rest_commit_request(current, &table);
    if (request != NULL)
        check_request(current, request);
}
