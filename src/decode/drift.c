/* Detects new fields, missing fields and time zone mistakes from samples of the source's rows. */
#include "drift.h"

#include "digest.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    eager_samples = 32, /* after a review every row is a sample, until there are this many */
    /* after that, one row in this many is sampled, and the first with each set of names */
    sample_one_in = 64,
    name_sets = 256,
    /* a field missing from this many consecutive samples is gone, even if it is optional */
    recent_samples = 16,
    fields_max = 2 * ZD_COLUMNS_MAX, /* field names may be data, so their number must be bounded */
    name_bytes_max = 256,
    skew_hours_max = 26, /* between the two furthest zones */
    skew_slack_s = 30,   /* a statement runs a while before it is logged */
    skews_max = 1024,    /* at this count, the weight of the older samples is halved */
};

/* A field that the source has had, or that the table wants. */
typedef struct {
    uint64_t digest;
    char *name;
    uint64_t last_seen; /* the number of the last leading sample that had it */
    bool known, wanted;
    bool optional; /* it has been absent and has come back, as where nulls are left out */
    bool is_new;   /* no review has seen it yet */
    bool reported_gone;
} field;

struct zd_drift {
    const zd_table *table;
    atomic_bool eager;
    _Atomic uint64_t sampled_names[name_sets];
    /* A sample leads if it is a complete row, and none since the last review is newer. Threads and
     * partitions deliver rows out of order, and only the newest tells what the source sends now. */
    _Atomic uint64_t leading_names;
    _Atomic int64_t leading_time;

    pthread_mutex_t lock;  /* over the rest */
    ZD_LIST(field) fields; /* by digest */
    bool has_baseline;
    uint64_t samples; /* since the last review */
    uint64_t leading_samples, leading_reviewed;
    uint64_t last_conclusive; /* the number of the last leading sample that was surely complete */
    unsigned skews, skews_by_hour[2 * skew_hours_max + 1];
    bool reported_skew;
};

static size_t lower_bound(const zd_drift *drift, uint64_t digest)
{
    return ZD_LOWER_BOUND(i, drift->fields.count, drift->fields.items[i].digest < digest);
}

/* NULL if it is new and there is no room. */
static field *field_named(zd_drift *drift, zd_slice name)
{
    uint64_t digest = zd_digest_name(name);
    size_t index = lower_bound(drift, digest), later = drift->fields.count - index;
    if (later > 0 && drift->fields.items[index].digest == digest)
        return &drift->fields.items[index];
    if (drift->fields.count == fields_max)
        return NULL;

    ZD_PUSH(drift->fields, (field){0});
    field *added = &drift->fields.items[index];
    memmove(added + 1, added, later * sizeof *added);
    *added = (field){.digest = digest, .name = zd_format("%.*s", ZD_SHOW(name))};
    return added;
}

static void want(zd_drift *drift, const char *name)
{
    field *wanted =
        name && !zd_is_metadata_name(name) ? field_named(drift, zd_slice_of(name)) : NULL;
    if (wanted != NULL)
        wanted->wanted = true;
}

zd_drift *zd_drift_new(const zd_table *table, const zd_names *known_fields)
{
    zd_drift *drift = zd_alloc(1, sizeof *drift);
    drift->table = table;
    drift->eager = true;
    drift->leading_time = INT64_MIN;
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

static bool may_be_complete(const zd_row_sample *sample)
{
    return sample->kind == ZD_COMPLETE_ROW || sample->kind == ZD_LIKELY_COMPLETE_ROW;
}

static bool leads(const zd_drift *drift, const zd_row_sample *sample)
{
    return may_be_complete(sample) && sample->log_time >= drift->leading_time;
}

bool zd_drift_wants(zd_drift *drift, const zd_row_sample *sample, uint64_t digest)
{
    return drift->eager || drift->sampled_names[sample->names % name_sets] != sample->names ||
           digest % sample_one_in == 0 ||
           (sample->names != drift->leading_names && leads(drift, sample));
}

/* Returns whether the field is new. */
static bool note_field(zd_drift *drift, zd_slice name, bool added, bool leading)
{
    bool storable = name.len > 0 && name.len <= name_bytes_max && !memchr(name.data, 0, name.len);
    field *seen = storable ? field_named(drift, name) : NULL;
    if (seen == NULL)
        return false;
    if (leading) {
        seen->optional |= seen->last_seen + 1 < drift->leading_samples;
        seen->last_seen = drift->leading_samples;
    }
    if (seen->known || added)
        return false;
    seen->known = true;
    seen->is_new = drift->has_baseline;
    return seen->is_new;
}

/* The first complete row, or the documents before the first review, set the baseline. Only fields
 * that appear later count as new. */
static void note_fields(zd_drift *drift, const zd_row_sample *sample)
{
    if (sample->kind == ZD_PARTIAL_ROW && !drift->has_baseline && !drift->table->evolve)
        return;
    bool leading = leads(drift, sample);
    if (leading) {
        drift->leading_samples++;
        drift->leading_names = sample->names;
        drift->leading_time = sample->log_time;
    }
    bool has_new_field = false;
    ZD_JSON_EACH (member, sample->row)
        has_new_field |= note_field(drift, member->key,
                                    sample->flattened && zd_is_added_field(member->key), leading);
    drift->has_baseline |= may_be_complete(sample);
    /* One update is evidence enough if its before-image is as wide, or if it shows a rename. */
    if (leading &&
        (sample->kind == ZD_COMPLETE_ROW || has_new_field ||
         (sample->old != NULL && zd_json_count(sample->old) == zd_json_count(sample->row))))
        drift->last_conclusive = drift->leading_samples;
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

void zd_drift_note(zd_drift *drift, const zd_row_sample *sample)
{
    pthread_mutex_lock(&drift->lock);
    note_fields(drift, sample);
    if (sample->timed)
        note_skew(drift, sample->skew);

    drift->sampled_names[sample->names % name_sets] = sample->names;
    drift->eager = ++drift->samples < eager_samples;
    pthread_mutex_unlock(&drift->lock);
}

static bool is_in_newest_row(const zd_drift *drift, const field *each)
{
    return each->last_seen == drift->leading_samples;
}

static bool is_gone(const zd_drift *drift, const field *each)
{
    return (!each->optional && each->last_seen < drift->last_conclusive) ||
           drift->leading_samples - each->last_seen >= recent_samples;
}

/* Prefers a field that no column reads, since a renamed field is unread, unless another field's
 * name is much closer. */
static const char *nearest_field(const zd_drift *drift, const char *name)
{
    zd_nearest any = {.wanted = name}, untaken = any;
    ZD_EACH (other, drift->fields) {
        if (!is_in_newest_row(drift, other))
            continue;
        zd_nearest_offer(&any, other->name);
        if (!other->wanted)
            zd_nearest_offer(&untaken, other->name);
    }
    return untaken.name != NULL && untaken.distance <= 2 * any.distance ? untaken.name : any.name;
}

static char *gone_warning(const zd_drift *drift, const zd_missing_field *missing)
{
    const char *table = drift->table->name, *name = missing->names.items[0];
    if (missing->nearest == NULL)
        return zd_format("table \"%s\": no recent row has the field \"%s\"", table, name);
    return zd_format("table \"%s\": no recent row has the field \"%s\"; the nearest is \"%s\"",
                     table, name, missing->nearest);
}

/* `names` are the alternatives of one `from` setting. A row needs only one of them. */
static void review_wanted(zd_drift *drift, zd_texts names, zd_review *review)
{
    bool gone = true;
    ZD_EACH (name, names) {
        const field *wanted =
            zd_is_metadata_name(*name) ? NULL : field_named(drift, zd_slice_of(*name));
        if (wanted == NULL || is_in_newest_row(drift, wanted))
            return;
        gone = gone && is_gone(drift, wanted);
    }
    ZD_EACH (listed, review->missing)
        if (zd_texts_equal(listed->names, names))
            return;
    zd_missing_field missing = {names, nearest_field(drift, names.items[0]), gone};
    ZD_PUSH(review->missing, missing);
    field *first = field_named(drift, zd_slice_of(names.items[0]));
    if (gone && !first->reported_gone)
        ZD_PUSH(review->warnings, gone_warning(drift, &missing));
    first->reported_gone |= gone;
}

static void review_missing(zd_drift *drift, zd_review *review)
{
    review->has_complete_row = true;
    review->log_time = drift->leading_time;
    /* A table that evolves follows its source, so only a name in the config can be a mistake. */
    ZD_EACH (column, drift->table->columns)
        if (!column->is_discovered)
            review_wanted(drift, column->from, review);
    if (drift->table->deleted_field != NULL)
        review_wanted(drift, zd_deleted_field_names(drift->table), review);
}

static void review_known(zd_drift *drift, zd_review *review)
{
    ZD_EACH (each, drift->fields) {
        if (each->known)
            ZD_PUSH(review->fields, zd_format("%s", each->name));
        if (each->is_new && !each->wanted && !drift->table->evolve) {
            ZD_PUSH(review->added, zd_format("%s", each->name));
            ZD_PUSH(review->warnings,
                    zd_format("table \"%s\": the source has a new field \"%s\", which no column "
                              "takes; add a column to keep it",
                              drift->table->name, each->name));
        }
        each->is_new = false;
    }
    drift->has_baseline = review->fields.count > 0;
}

/* An update may leave `time` unchanged, and so be whole hours from it by chance. So warn only if
 * most samples have the same skew. */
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

zd_review zd_drift_review(zd_drift *drift)
{
    zd_review review = {0};
    pthread_mutex_lock(&drift->lock);
    if (drift->samples > 0) {
        review_known(drift, &review);
        if (drift->leading_samples > drift->leading_reviewed)
            review_missing(drift, &review);
        review_skew(drift, &review.warnings);
        for (size_t i = 0; i < name_sets; i++)
            drift->sampled_names[i] = 0;
    }
    drift->samples = 0;
    drift->leading_reviewed = drift->leading_samples;
    drift->leading_time = INT64_MIN;
    drift->eager = true;
    pthread_mutex_unlock(&drift->lock);
    return review;
}

void zd_review_free(zd_review *review)
{
    zd_names_free(&review->warnings);
    zd_names_free(&review->fields);
    zd_names_free(&review->added);
    free(review->missing.items);
}
