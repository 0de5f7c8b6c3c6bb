/* The data files name their columns by field id, and the manifests name their partition spec by its
 * id. Both are written before the catalog hears of them, so the catalog must end up with the same
 * ids:
 *
 *   Field ids   A plain create assigns new ones, but add-schema keeps them. So a table is created
 *               by a commit that requires it not to exist.
 *   Spec ids    The catalog numbers specs consecutively. Where ours skip a number, a placeholder
 *               takes that number, and is removed in the same commit.
 *   Schema ids  The catalog reuses the id of an equal schema, or else takes the next. Only the
 *               snapshots refer to them, so those are sent with the catalog's ids. */
#include "rest_commit.h"

#include "zipperd/iceberg/iceberg.h"

#include <inttypes.h>

/* The catalog writes all its snapshots again with each commit, and sends them with each reply. */
enum { snapshots_max = 100 };
/* The placeholders' partition field has an id above those of the real ones. */
enum { placeholder_field_id = 1100 };
/* A catalog is not trusted to keep its numbers small enough to count on from. */
static const int64_t number_max = INT64_MAX / 2;

static const char state_property[] = "zipperd.state";

typedef struct {
    const json_t *current, *wanted;
    json_t *updates;
    json_t *schemas; /* that the catalog has after the updates so far */
} plan;

/* Takes the value. */
static void add_update(plan *work, const char *action, const char *name, json_t *value)
{
    json_array_append_new(work->updates, json_pack("{ss so}", "action", action, name, value));
}

static const json_t *find_by_id(const json_t *list, const char *id_name, int64_t id)
{
    size_t index;
    const json_t *item;
    json_array_foreach (list, index, item)
        if (zd_member_long(item, id_name) == id)
            return item;
    return NULL;
}

static int64_t next_id(const json_t *list, const char *id_name)
{
    int64_t next = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t id = zd_member_long(json_array_get(list, i), id_name);
        next = ZD_MAX(next, ZD_MIN(id, number_max) + 1);
    }
    return next;
}

static const json_t *current_schema(const json_t *metadata)
{
    return find_by_id(json_object_get(metadata, "schemas"), "schema-id",
                      zd_member_long(metadata, "current-schema-id"));
}

static const json_t *default_spec(const json_t *metadata)
{
    return find_by_id(json_object_get(metadata, "partition-specs"), "spec-id",
                      zd_member_long(metadata, "default-spec-id"));
}

/* -1 if there is none, which a catalog may also write as null, or leave out. */
static int64_t current_snapshot_id(const json_t *metadata)
{
    const json_t *id = json_object_get(metadata, "current-snapshot-id");
    return json_is_integer(id) ? json_integer_value(id) : -1;
}

/* Catalogs differ in whether they write "decimal(10,2)" or "decimal(10, 2)". */
static bool is_same_type(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

static bool is_same_field(const json_t *a, const json_t *b)
{
    static const char *const numbers[] = {"id", "source-id", "field-id"}, *const texts[] = {
                                                                              "name", "doc",
                                                                              "transform"};
    bool is_same = is_same_type(zd_member_text(a, "type"), zd_member_text(b, "type"));
    for (size_t i = 0; i < ZD_COUNT(numbers); i++)
        is_same &= zd_member_long(a, numbers[i]) == zd_member_long(b, numbers[i]);
    for (size_t i = 0; i < ZD_COUNT(texts); i++)
        is_same &= strcmp(zd_member_text(a, texts[i]), zd_member_text(b, texts[i])) == 0;
    return is_same;
}

/* Compares two schemas, or two partition specs. */
static bool has_same_fields(const json_t *one, const json_t *other)
{
    const json_t *a = json_object_get(one, "fields"), *b = json_object_get(other, "fields");
    bool is_same = a != NULL && b != NULL && json_array_size(a) == json_array_size(b);
    for (size_t i = 0; is_same && i < json_array_size(a); i++)
        is_same = is_same_field(json_array_get(a, i), json_array_get(b, i));
    return is_same;
}

static const json_t *find_by_fields(const json_t *list, const json_t *wanted)
{
    size_t index;
    const json_t *item;
    json_array_foreach (list, index, item)
        if (has_same_fields(item, wanted))
            return item;
    return NULL;
}

/* Adds one of our schemas unless the catalog has it, and returns the catalog's id for it. */
static int64_t provide_schema(plan *work, const json_t *schema)
{
    const json_t *known = find_by_fields(work->schemas, schema);
    if (known != NULL)
        return zd_member_long(known, "schema-id");
    int64_t id = next_id(work->schemas, "schema-id");
    json_t *added = json_deep_copy(schema);
    json_object_set_new(added, "schema-id", json_integer(id));
    json_array_append(work->schemas, added);
    int64_t theirs = zd_member_long(work->current, "last-column-id"),
            ours = zd_member_long(work->wanted, "last-column-id");
    json_array_append_new(work->updates,
                          json_pack("{ss so sI}", "action", "add-schema", "schema", added,
                                    "last-column-id", (json_int_t)ZD_MAX(theirs, ours)));
    return id;
}

static int64_t update_schema(plan *work)
{
    int64_t id = provide_schema(work, current_schema(work->wanted));
    if (work->current == NULL || zd_member_long(work->current, "current-schema-id") != id)
        add_update(work, "set-current-schema", "schema-id", json_integer(id));
    return id;
}

static json_t *placeholder_spec(const plan *work, int64_t id)
{
    const json_t *column =
        json_array_get(json_object_get(current_schema(work->wanted), "fields"), 0);
    return json_pack("{sI s[{so ss sI si}]}", "spec-id", (json_int_t)id, "fields", "name",
                     json_sprintf("zipperd_placeholder_%" PRId64, id), "transform", "void",
                     "source-id", (json_int_t)zd_member_long(column, "id"), "field-id",
                     placeholder_field_id);
}

/* Appends the ids of the specs to be removed to `obsolete`. Returns false if the catalog can't give
 * one of our specs its id. */
static bool update_specs(plan *work, json_t *obsolete)
{
    const json_t *theirs = json_object_get(work->current, "partition-specs"),
                 *ours = json_object_get(work->wanted, "partition-specs");
    size_t index;
    json_t *spec;
    json_array_foreach (theirs, index, spec)
        if (find_by_id(ours, "spec-id", zd_member_long(spec, "spec-id")) == NULL)
            json_array_append(obsolete, json_object_get(spec, "spec-id"));

    int64_t next = next_id(theirs, "spec-id");
    json_array_foreach (ours, index, spec) {
        int64_t id = zd_member_long(spec, "spec-id");
        const json_t *known = find_by_fields(theirs, spec);
        if (known ? zd_member_long(known, "spec-id") != id : id < next)
            return false;
        if (known != NULL)
            continue;
        for (; next < id; next++) {
            add_update(work, "add-spec", "spec", placeholder_spec(work, next));
            json_array_append_new(obsolete, json_integer(next));
        }
        add_update(work, "add-spec", "spec", json_incref(spec));
        next++;
    }
    json_t *id = json_object_get(work->wanted, "default-spec-id");
    if (!json_equal(json_object_get(work->current, "default-spec-id"), id))
        add_update(work, "set-default-spec", "spec-id", json_incref(id));
    return true;
}

/* A snapshot that was written again, as after a move, has the same id but another list. */
static bool lists_snapshot(const json_t *snapshots, const json_t *snapshot)
{
    const json_t *found =
        find_by_id(snapshots, "snapshot-id", zd_member_long(snapshot, "snapshot-id"));
    return found != NULL && json_equal(json_object_get(found, "manifest-list"),
                                       json_object_get(snapshot, "manifest-list"));
}

/* Removes the catalog's snapshots that are not among ours: either those whose id one of ours has,
 * or the others. Older catalogs take only one id in each update. */
static void remove_snapshots(plan *work, const json_t *ours, bool with_our_id)
{
    size_t index;
    const json_t *snapshot, *theirs = json_object_get(work->current, "snapshots");
    json_array_foreach (theirs, index, snapshot) {
        int64_t id = zd_member_long(snapshot, "snapshot-id");
        bool is_repeated = find_by_id(theirs, "snapshot-id", id) != snapshot;
        if (!is_repeated && !lists_snapshot(ours, snapshot) &&
            (find_by_id(ours, "snapshot-id", id) != NULL) == with_our_id)
            add_update(work, "remove-snapshots", "snapshot-ids", json_pack("[I]", (json_int_t)id));
    }
}

/* A catalog refuses a snapshot that is much older than its own last update. */
static void add_snapshot(plan *work, const json_t *snapshot)
{
    const json_t *schema = find_by_id(json_object_get(work->wanted, "schemas"), "schema-id",
                                      zd_member_long(snapshot, "schema-id"));
    int64_t written = zd_member_long(snapshot, "timestamp-ms"),
            updated = zd_member_long(work->current, "last-updated-ms");
    json_t *added = json_deep_copy(snapshot);
    json_object_set_new(added, "schema-id", json_integer(provide_schema(work, schema)));
    if (written <= updated)
        json_object_set_new(added, "timestamp-ms", json_integer(ZD_MIN(updated, number_max) + 1));
    add_update(work, "add-snapshot", "snapshot", added);
}

/* Returns false if our current snapshot is too old for the catalog to accept, because our metadata
 * was lost and its sequence numbers started again. */
static bool update_snapshots(plan *work)
{
    const json_t *all = json_object_get(work->wanted, "snapshots"),
                 *theirs = json_object_get(work->current, "snapshots");
    ZD_SCOPED(zd_document_free) json_t *ours = json_array();
    size_t count = json_array_size(all);
    for (size_t i = count - ZD_MIN(count, snapshots_max); i < count; i++)
        json_array_append(ours, json_array_get(all, i));

    remove_snapshots(work, ours, true);
    bool has_newest = true, is_newest_added = false;
    size_t index;
    const json_t *snapshot;
    json_array_foreach (ours, index, snapshot) {
        is_newest_added = zd_member_long(snapshot, "sequence-number") >
                          zd_member_long(work->current, "last-sequence-number");
        has_newest = is_newest_added || lists_snapshot(theirs, snapshot);
        if (is_newest_added)
            add_snapshot(work, snapshot);
    }
    int64_t id = current_snapshot_id(work->wanted);
    if (count > 0 && (is_newest_added || current_snapshot_id(work->current) != id))
        json_array_append_new(work->updates,
                              json_pack("{ss ss ss sI}", "action", "set-snapshot-ref", "ref-name",
                                        "main", "type", "branch", "snapshot-id", (json_int_t)id));
    remove_snapshots(work, ours, false);
    return has_newest;
}

static json_t *state_of(const json_t *metadata, int64_t schema_id)
{
    return json_sprintf("snapshot %" PRId64 ", schema %" PRId64 ", spec %" PRId64,
                        current_snapshot_id(metadata), schema_id,
                        zd_member_long(metadata, "default-spec-id"));
}

static void update_properties(plan *work, const zd_metastore_table *table, int64_t schema_id)
{
    ZD_SCOPED(zd_document_free)
    json_t *wanted = json_pack("{so ss ss so}", "write.metadata.path",
                               json_sprintf("%s/" ZD_CATALOG_FOLDER, table->location),
                               "write.metadata.delete-after-commit.enabled", "true",
                               "write.metadata.previous-versions-max", "10", state_property,
                               state_of(work->wanted, schema_id));
    json_object_update(wanted, json_object_get(work->wanted, "properties"));
    json_object_del(wanted, "zipperd.checksum"); /* which is that of our own file */
    json_object_update(wanted, table->properties);

    ZD_SCOPED(zd_document_free) json_t *changed = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (wanted, name, value)
        if (!json_equal(json_object_get(json_object_get(work->current, "properties"), name), value))
            json_object_set(changed, name, value);
    if (json_object_size(changed) > 0)
        add_update(work, "set-properties", "updates", json_incref(changed));
}

static json_t *requirements_of(const json_t *current)
{
    if (current == NULL)
        return json_pack("[{ss}]", "type", "assert-create");
    int64_t snapshot = current_snapshot_id(current);
    /* clang-format off */
    return json_pack("[{ss ss} {ss ss so?} {ss sI} {ss sI}]",
        "type", "assert-table-uuid", "uuid", zd_member_text(current, "table-uuid"),
        "type", "assert-ref-snapshot-id", "ref", "main",
            "snapshot-id", snapshot == -1 ? NULL : json_integer(snapshot),
        "type", "assert-current-schema-id",
            "current-schema-id", (json_int_t)zd_member_long(current, "current-schema-id"),
        "type", "assert-default-spec-id",
            "default-spec-id", (json_int_t)zd_member_long(current, "default-spec-id"));
    /* clang-format on */
}

json_t *zd_rest_commit_request(const json_t *current, const zd_metastore_table *table)
{
    ZD_SCOPED(zd_document_free)
    json_t *updates = json_array(), *schemas = json_array(), *obsolete_specs = json_array();
    json_array_extend(schemas, json_object_get(current, "schemas"));
    plan work = {current, table->metadata, updates, schemas};
    if (current == NULL) {
        add_update(&work, "assign-uuid", "uuid",
                   json_incref(json_object_get(table->metadata, "table-uuid")));
        add_update(&work, "upgrade-format-version", "format-version", json_integer(2));
    }
    if (strcmp(zd_member_text(current, "location"), table->location) != 0)
        add_update(&work, "set-location", "location", json_string(table->location));
    int64_t schema_id = update_schema(&work);
    if (current == NULL) {
        add_update(&work, "add-sort-order", "sort-order",
                   json_pack("{si s[]}", "order-id", 0, "fields"));
        add_update(&work, "set-default-sort-order", "sort-order-id", json_integer(0));
    }
    if (!update_specs(&work, obsolete_specs) || !update_snapshots(&work))
        return NULL;
    /* Readers bind every spec to the current schema, and fail on one whose column has gone. */
    if (json_array_size(obsolete_specs) > 0)
        add_update(&work, "remove-partition-specs", "spec-ids", json_incref(obsolete_specs));
    update_properties(&work, table, schema_id);
    return json_pack("{so sO}", "requirements", requirements_of(current), "updates", updates);
}

bool zd_rest_is_changed(const json_t *current)
{
    /* Another writer's snapshot, branch or tag may name files that zipperd knows nothing of. */
    size_t index;
    const json_t *snapshot, *refs = json_object_get(current, "refs");
    json_array_foreach (json_object_get(current, "snapshots"), index, snapshot)
        if (*zd_member_text(json_object_get(snapshot, "summary"), "zipperd.commit") == '\0')
            return true;
    ZD_SCOPED(zd_document_free)
    json_t *state = state_of(current, zd_member_long(current, "current-schema-id"));
    return json_object_size(refs) > (json_object_get(refs, "main") != NULL) ||
           zd_member_long(current, "format-version") != 2 ||
           !json_equal(json_object_get(json_object_get(current, "properties"), state_property),
                       state);
}

bool zd_rest_has_same_ids(const json_t *current, const zd_metastore_table *table)
{
    const json_t *wanted = table->metadata;
    return has_same_fields(current_schema(current), current_schema(wanted)) &&
           has_same_fields(default_spec(current), default_spec(wanted)) &&
           zd_member_long(current, "default-spec-id") == zd_member_long(wanted, "default-spec-id");
}
