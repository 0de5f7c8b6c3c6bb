#include "drift.h"

#include "digest.h"

#include "zipperd/clock.h"
#include "zipperd/text.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    eager_samples = 32, /* after a review every row is a sample, until there are this many */
    sample_one_in = 64, /* and from then on this share, with the first of each set of names */
    name_sets = 256,
    recent_samples = 16,             /* a field that this many lacked in a row is gone */
    fields_max = 2 * ZD_COLUMNS_MAX, /* names may be data, and so have no end */
    name_bytes_max = 256,
    skew_hours_max = 26, /* between the two furthest zones */
    skew_slack_s = 30,   /* a statement runs a while before it is logged */
    skews_max = 1024,    /* older samples then count half */
};

/* A field that the source has had, or that the table wants. */
typedef struct {
    uint64_t digest;
    char *name;
    uint64_t last_seen; /* the number of a sample */
    bool known, wanted;
    bool is_news; /* no review has seen it yet */
    bool reported_gone;
} field;

struct zd_drift {
    const zd_table *table;
    atomic_bool eager;
    _Atomic uint64_t sampled_names[name_sets];

    pthread_mutex_t lock;  /* over the rest */
    ZD_LIST(field) fields; /* by digest */
    bool has_baseline, fields_changed;
    uint64_t samples, reviewed;
    unsigned skews, skews_by_hour[2 * skew_hours_max + 1];
    bool reported_skew;
};

static size_t place_of(const zd_drift *drift, uint64_t digest)
{
    size_t low = 0, high = drift->fields.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (drift->fields.items[middle].digest < digest)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL if it is new and there is no room. */
static field *field_named(zd_drift *drift, zd_slice name)
{
    uint64_t digest = zd_digest_name(name);
    size_t place = place_of(drift, digest), later = drift->fields.count - place;
    if (later > 0 && drift->fields.items[place].digest == digest)
        return &drift->fields.items[place];
    if (drift->fields.count == fields_max)
        return NULL;

    ZD_PUSH(drift->fields, (field){0});
    field *added = &drift->fields.items[place];
    memmove(added + 1, added, later * sizeof *added);
    *added = (field){.digest = digest, .name = zd_format("%.*s", ZD_SHOW(name))};
    return added;
}

static void want(zd_drift *drift, const char *name)
{
    field *wanted = name && !zd_is_source_name(name) ? field_named(drift, zd_slice_of(name)) : NULL;
    if (wanted != NULL)
        wanted->wanted = true;
}

zd_drift *zd_drift_new(const zd_table *table, const zd_names *known_fields)
{
    zd_drift *drift = zd_alloc(1, sizeof *drift);
    drift->table = table;
    drift->eager = true;
    pthread_mutex_init(&drift->lock, NULL);

    ZD_EACH (column, table->columns)
        ZD_EACH (name, column->from)
            want(drift, *name);
    want(drift, table->deleted_field);
    if (known_fields != NULL)
        ZD_EACH (name, *known_fields) {
            field *known = field_named(drift, zd_slice_of(*name));
            if (known != NULL)
                known->known = drift->has_baseline = true;
        }
    return drift;
}

void zd_drift_free(zd_drift *drift)
{
    ZD_EACH (each, drift->fields)
        free(each->name);
    free(drift->fields.items);
    pthread_mutex_destroy(&drift->lock);
    free(drift);
}

bool zd_drift_wants(zd_drift *drift, uint64_t names, uint64_t digest)
{
    return drift->eager || drift->sampled_names[names % name_sets] != names ||
           digest % sample_one_in == 0;
}

static void note_field(zd_drift *drift, zd_slice name, bool added)
{
    bool storable = name.len > 0 && name.len <= name_bytes_max && !memchr(name.data, 0, name.len);
    field *seen = storable ? field_named(drift, name) : NULL;
    if (seen == NULL)
        return;
    seen->last_seen = drift->samples;
    if (!seen->known && !added) {
        seen->known = drift->fields_changed = true;
        seen->is_news = drift->has_baseline;
    }
}

static void note_skew(zd_drift *drift, int64_t skew)
{
    if (drift->skews == skews_max) {
        drift->skews /= 2;
        for (size_t i = 0; i < ZD_COUNT(drift->skews_by_hour); i++)
            drift->skews_by_hour[i] /= 2;
    }
    drift->skews++;
    int64_t hours = (skew + (skew < 0 ? -ZD_HOUR : ZD_HOUR) / 2) / ZD_HOUR;
    if (llabs(hours) <= skew_hours_max && llabs(skew - hours * ZD_HOUR) <= skew_slack_s * ZD_SECOND)
        drift->skews_by_hour[skew_hours_max + hours]++;
}

void zd_drift_note(zd_drift *drift, uint64_t names, const zd_sample *sample)
{
    pthread_mutex_lock(&drift->lock);
    drift->samples++;
    ZD_JSON_EACH (member, sample->row)
        note_field(drift, member->key, sample->flattened && zd_is_added_field(member->key));
    drift->has_baseline = true;
    if (sample->timed)
        note_skew(drift, sample->skew);

    drift->sampled_names[names % name_sets] = names;
    drift->eager = drift->samples - drift->reviewed < eager_samples;
    pthread_mutex_unlock(&drift->lock);
}

static bool is_gone(const zd_drift *drift, const field *wanted)
{
    return wanted->last_seen <= drift->reviewed ||
           drift->samples - wanted->last_seen >= recent_samples;
}

static bool is_arriving(const zd_drift *drift, const char *name)
{
    uint64_t digest = zd_digest_name(zd_slice_of(name));
    size_t place = place_of(drift, digest);
    return zd_is_source_name(name) ||
           (place < drift->fields.count && drift->fields.items[place].digest == digest &&
            !is_gone(drift, &drift->fields.items[place]));
}

/* Whether this field heads a `from` of which no field arrives. */
static bool is_missed(const zd_drift *drift, const field *gone)
{
    const zd_table *table = drift->table;
    ZD_EACH (column, table->columns) {
        bool missed = zd_digest_name(zd_slice_of(column->from.items[0])) == gone->digest;
        ZD_EACH (name, column->from)
            missed = missed && !is_arriving(drift, *name);
        if (missed)
            return true;
    }
    return table->deleted_field &&
           zd_digest_name(zd_slice_of(table->deleted_field)) == gone->digest;
}

/* A renamed field is one that no column takes, unless another is much the nearer. */
static const char *nearest_field(const zd_drift *drift, const char *name)
{
    zd_nearest any = {.wanted = name}, untaken = any;
    ZD_EACH (other, drift->fields) {
        if (is_gone(drift, other))
            continue;
        zd_nearest_offer(&any, other->name);
        if (!other->wanted)
            zd_nearest_offer(&untaken, other->name);
    }
    return untaken.name != NULL && untaken.distance <= 2 * any.distance ? untaken.name : any.name;
}

static char *gone_warning(const zd_drift *drift, const field *gone)
{
    const char *table = drift->table->name, *nearest = nearest_field(drift, gone->name);
    if (nearest == NULL)
        return zd_format("table \"%s\": no recent row has the field \"%s\"", table, gone->name);
    return zd_format("table \"%s\": no recent row has the field \"%s\"; the nearest is \"%s\"",
                     table, gone->name, nearest);
}

static void review_fields(zd_drift *drift, zd_names *warnings)
{
    ZD_EACH (each, drift->fields) {
        if (each->is_news && !each->wanted)
            ZD_PUSH(*warnings,
                    zd_format("table \"%s\": the source has a new field \"%s\", which no column "
                              "takes; add a column to keep it",
                              drift->table->name, each->name));
        each->is_news = false;
        if (each->wanted && !each->reported_gone && is_gone(drift, each) &&
            is_missed(drift, each)) {
            ZD_PUSH(*warnings, gone_warning(drift, each));
            each->reported_gone = true;
        }
    }
}

/* An update may leave `time` alone, and be whole hours from it by chance. Most can't be. */
static void review_skew(zd_drift *drift, zd_names *warnings)
{
    const zd_table *table = drift->table;
    for (int hours = -skew_hours_max; hours <= skew_hours_max && !drift->reported_skew; hours++) {
        if (hours == 0 || drift->skews_by_hour[skew_hours_max + hours] <= drift->skews / 2)
            continue;
        const zd_column *time = &table->columns.items[table->time];
        ZD_PUSH(*warnings,
                zd_format("table \"%s\": \"%s\" is %d hour%s %s the log time; check 'timezone', "
                          "which is \"%s\" for that column",
                          table->name, time->name, abs(hours), abs(hours) == 1 ? "" : "s",
                          hours > 0 ? "ahead of" : "behind", zd_zone_name(time->zone)));
        drift->reported_skew = true;
    }
}

void zd_drift_review(zd_drift *drift, zd_names *warnings, zd_names *fields)
{
    pthread_mutex_lock(&drift->lock);
    if (drift->samples > drift->reviewed) {
        review_fields(drift, warnings);
        review_skew(drift, warnings);
    }
    if (drift->fields_changed)
        ZD_EACH (each, drift->fields)
            if (each->known)
                ZD_PUSH(*fields, zd_format("%s", each->name));

    drift->fields_changed = false;
    drift->reviewed = drift->samples;
    drift->eager = true;
    for (size_t i = 0; i < name_sets; i++)
        drift->sampled_names[i] = 0;
    pthread_mutex_unlock(&drift->lock);
}
