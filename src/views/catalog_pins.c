/* A file is in every snapshot from the commit that wrote it until the commit that replaced it. A
 * pin is a range of commits, and holds the files whose lives overlap that range:
 *
 *   commits     1    2    3    4    5    6    7
 *   the pin               [---------]
 *   deleted     [---------)                          replaced by the pin's oldest commit
 *   held             [---------)
 *   held                            [---------)
 *   deleted                              [----)      written after the pin's newest commit
 *
 * So an outage of any length holds no more data files than the catalog named when it began, unless
 * the process restarts meanwhile.
 */
#include "catalog_pins.h"

#include "zipperd/base/thread.h"
#include "zipperd/commit_log/layout.h"

#include <stdlib.h>

typedef struct {
    bool is_set;
    uint64_t oldest_version;
    zd_shard_commits oldest_commits; /* 0 for a shard that it lacks */
    uint64_t newest_commit;
} pin;

enum { by_latest_offer, by_taken_offer, by_catalog, pins_per_output };

typedef struct {
    pin pins[pins_per_output];
    bool is_untaken; /* its pin by the latest offer is newer than that by the taken one */
} pinned_output;

struct zd_pins {
    pthread_mutex_t lock; /* guards the rest */
    bool has_had_offer;   /* until then the outputs are not known, and everything is pinned */
    ZD_LIST(pinned_output) outputs;
    json_t *indexes; /* of the outputs, by the start of the paths of their data files */
};

static void set_pin(pin *to, pin from)
{
    free(to->oldest_commits.items);
    *to = from;
    to->oldest_commits = (zd_shard_commits){0};
    ZD_EACH (commit, from.oldest_commits)
        ZD_PUSH(to->oldest_commits, *commit);
}

/* A plain table names only the visible folders, which are not pinned. */
static pin pin_of(const zd_offered_table *table)
{
    const zd_iceberg_version *version = &table->version;
    return (pin){version->number != 0, version->oldest_version, version->oldest_commits,
                 table->commit};
}

static pinned_output *find(zd_pins *pins, const char *store)
{
    const json_t *index = json_object_get(pins->indexes, store);
    return index != NULL ? &pins->outputs.items[json_integer_value(index)] : NULL;
}

static pinned_output *find_or_add(zd_pins *pins, const char *table, zd_output output)
{
    ZD_SCOPED(zd_text_free) char *store = zd_stored_path(table, output, "");
    if (json_object_get(pins->indexes, store) != NULL)
        return find(pins, store);
    json_object_set_new(pins->indexes, store, json_integer((json_int_t)pins->outputs.count));
    return ZD_PUSH(pins->outputs,
                   (pinned_output){.pins[by_catalog] = {true, .newest_commit = ZD_ANY_COMMIT}});
}

/* Returns the output that a path below output_dir belongs to, or NULL. */
static pinned_output *output_of(zd_pins *pins, const char *path)
{
    ZD_SCOPED(zd_text_free) char *table = zd_format("%.*s", (int)strcspn(path, "/"), path);
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        ZD_SCOPED(zd_text_free) char *store = zd_stored_path(table, output, "");
        if (zd_slice_starts(zd_slice_of(path), zd_slice_of(store)))
            return find(pins, store);
    }
    return NULL;
}

static pin *catalog_pin(zd_pins *pins, const zd_offered_table *table)
{
    return &find_or_add(pins, table->table, table->output)->pins[by_catalog];
}

zd_pins *zd_pins_new(void)
{
    zd_pins *pins = zd_alloc(1, sizeof *pins);
    *pins = (zd_pins){.lock = PTHREAD_MUTEX_INITIALIZER, .indexes = json_object()};
    return pins;
}

void zd_pins_free(zd_pins *pins)
{
    ZD_EACH (output, pins->outputs)
        for (int i = 0; i < pins_per_output; i++)
            free(output->pins[i].oldest_commits.items);
    json_decref(pins->indexes);
    free(pins->outputs.items);
    free(pins);
}

void zd_pins_offered(zd_pins *pins, const zd_offer *offer)
{
    ZD_LOCK(&pins->lock);
    pins->has_had_offer = true;
    ZD_EACH (each, offer->parts) {
        zd_offer_part *part = *each;
        if (part == NULL || part->is_pinned)
            continue;
        part->is_pinned = true;
        /* The catalog may also name the files of a moved output, which is not delivered. */
        pinned_output *output = find_or_add(pins, part->table.table, part->table.output);
        if (!part->is_moved)
            set_pin(&output->pins[by_latest_offer], pin_of(&part->table));
        output->is_untaken = true;
    }
}

void zd_pins_taken(zd_pins *pins)
{
    ZD_LOCK(&pins->lock);
    ZD_EACH (output, pins->outputs) {
        if (output->is_untaken)
            set_pin(&output->pins[by_taken_offer], output->pins[by_latest_offer]);
        output->is_untaken = false;
    }
}

uint64_t zd_pins_extend(zd_pins *pins, const zd_offered_table *table)
{
    ZD_LOCK(&pins->lock);
    pin *named = catalog_pin(pins, table);
    uint64_t before = named->newest_commit;
    if (!named->is_set)
        set_pin(named, pin_of(table));
    named->newest_commit = ZD_MAX(before, table->commit);
    return before;
}

void zd_pins_end_at(zd_pins *pins, const zd_offered_table *table, uint64_t commit)
{
    ZD_LOCK(&pins->lock);
    catalog_pin(pins, table)->newest_commit = commit;
}

void zd_pins_delivered(zd_pins *pins, const zd_offered_table *table)
{
    ZD_LOCK(&pins->lock);
    set_pin(catalog_pin(pins, table), pin_of(table));
}

void zd_pins_release(zd_pins *pins, const zd_offered_table *table)
{
    ZD_LOCK(&pins->lock);
    set_pin(catalog_pin(pins, table), (pin){0});
}

static uint64_t oldest_commit(const pin *range, size_t shard)
{
    return shard < range->oldest_commits.count ? range->oldest_commits.items[shard] : 0;
}

static bool holds(const pin *range, uint64_t written_by, uint64_t replaced_by)
{
    return range->is_set && replaced_by > oldest_commit(range, 0) &&
           written_by <= range->newest_commit;
}

bool zd_pins_hold_file(zd_pins *pins, const char *path, uint64_t written_by, uint64_t replaced_by)
{
    ZD_LOCK(&pins->lock);
    const pinned_output *output = output_of(pins, path);
    for (int i = 0; output != NULL && i < pins_per_output; i++)
        if (holds(&output->pins[i], written_by, replaced_by))
            return true;
    return !pins->has_had_offer;
}

void zd_pins_limit(zd_pins *pins, const char *table, zd_output output, zd_shard_commits commits)
{
    ZD_LOCK(&pins->lock);
    const pinned_output *found = find_or_add(pins, table, output);
    for (int i = 0; i < pins_per_output; i++)
        for (size_t shard = 0; found->pins[i].is_set && shard < commits.count; shard++)
            commits.items[shard] =
                ZD_MIN(commits.items[shard], oldest_commit(&found->pins[i], shard));
}

uint64_t zd_pins_oldest_version(void *context, const char *table, zd_output output)
{
    zd_pins *pins = context;
    ZD_LOCK(&pins->lock);
    const pinned_output *found = find_or_add(pins, table, output);
    uint64_t oldest = ZD_NO_PIN;
    for (int i = 0; i < pins_per_output; i++)
        if (found->pins[i].is_set)
            oldest = ZD_MIN(oldest, found->pins[i].oldest_version);
    return oldest;
}
