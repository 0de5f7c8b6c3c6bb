#include "tenure.h"

#include "berth.h"
#include "clerk.h"
#include "parcel.h"
#include "tally.h"
#include "unpacker.h"

#include "zipperd/clock.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t tick = 100 * ZD_MILLISECOND, fresh_for = 2 * ZD_SECOND,
                     finishing_patience = 10 * ZD_SECOND;

struct zd_tenure {
    zd_landlord *landlord;
    zd_cluster *cluster;
    int shard;
    pthread_t thread;
    int64_t given_at; /* uptime */
    _Atomic zd_notice notice;
    bool failed_to_leave;

    _Atomic int64_t applied, end;
    _Atomic int64_t waiting_since; /* nothing that is still to apply was sent before this */

    /* Written under the landlord's lock. */
    zd_service *service; /* NULL unless the shard is open */
    char *owner;
    bool failing;
    zd_error failure;
};

/* One claim, and what is open under it. */
typedef struct {
    zd_tenure *tenure;
    zd_berth berth;
    zd_kafka *kafka;
    zd_unpacker unpacker;
    zd_clerk clerk;
    int64_t first_goal; /* the partition's end as it was claimed, or -1 once that is reached */
    uint64_t ends_seen;
} zd_term;

static void set_failure(zd_tenure *tenure, const zd_error *failure)
{
    ZD_LOCK(&tenure->landlord->lock);
    if (failure != NULL && (!tenure->failing || strcmp(failure->text, tenure->failure.text) != 0))
        zd_log(ZD_WARNING, "shard %d: %s", tenure->shard, failure->text);
    tenure->failing = failure != NULL;
    if (failure != NULL)
        tenure->failure = *failure;
}

static void set_service(zd_tenure *tenure, zd_service *service, const char *owner)
{
    ZD_LOCK(&tenure->landlord->lock);
    if (tenure->service != NULL) {
        ZD_SCOPED(zd_document_free) json_t *last = zd_service_report(tenure->service);
        zd_report_add_counts(tenure->landlord->past, last);
    }
    tenure->service = service;
    free(tenure->owner);
    tenure->owner = owner ? zd_format("%s", owner) : NULL;
}

/* It counts ticks, not the clock, so that time spent frozen is no part of it. */
static bool rest(const zd_tenure *tenure, int64_t duration)
{
    for (; duration > 0 && tenure->notice == ZD_STAY; duration -= tick)
        poll(NULL, 0, tick / ZD_MILLISECOND);
    return tenure->notice == ZD_STAY;
}

static bool share(void *context, zd_error *err)
{
    return zd_commons_update(((zd_term *)context)->tenure->cluster->commons, err);
}

static void trim(void *context, int64_t offset)
{
    const zd_tenure *tenure = ((zd_term *)context)->tenure;
    zd_cluster *cluster = tenure->cluster;
    zd_error err;
    /* The last parcel stays, for the next owner to recognize. */
    zd_place place = {(char *)cluster->charter.topic, tenure->shard, offset - 1};
    if (offset > 1 && !zd_kafka_trim(cluster->topic.kafka, place, &err))
        zd_log(ZD_WARNING, "%s. The next backup will try again", err.text);
}

static bool ask_offset(zd_tenure *tenure, int64_t when, int64_t *out, zd_error *err)
{
    ZD_SCOPED(zd_places_free) zd_places offsets = {0};
    bool ok = zd_topic_offsets(&tenure->cluster->topic, when, &offsets, err);
    *out = offsets.items[tenure->shard].offset;
    return ok;
}

static bool claim(zd_berth *berth, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int hold = -1;
    return zd_charter_hold(berth->charter, &hold, err) && zd_berth_claim(berth, err);
}

static bool open_shard(zd_term *term, zd_error *err)
{
    zd_tenure *tenure = term->tenure;
    zd_berth *berth = &term->berth;
    berth->seat.context = term;
    berth->seat.share = share;
    berth->seat.backed_up = trim;
    if (!claim(berth, err))
        return false;
    set_service(tenure, NULL, berth->owner);
    int64_t earliest;
    if (!ask_offset(tenure, ZD_EARLIEST, &earliest, err) ||
        !ask_offset(tenure, ZD_LATEST, &term->first_goal, err) ||
        !zd_berth_fetch_state(berth, earliest, term->first_goal, err) ||
        (term->kafka = zd_kafka_open(&berth->config, err)) == NULL)
        return false;

    zd_service *service = zd_service_open(
        &berth->config, (zd_shard_mode){.writer = true, .serving = true, .succeeding = true}, err);
    if (service == NULL)
        return false;
    zd_service_follow_ends(service, term->kafka);
    term->unpacker = (zd_unpacker){&berth->config, service, .late = tenure->landlord->late};
    bool ok = zd_unpacker_start(&term->unpacker, err);
    tenure->applied = term->unpacker.applied;
    set_service(tenure, service, berth->owner);
    term->clerk = (zd_clerk){tenure->cluster, service, &berth->seat, &tenure->applied,
                             .published = term->unpacker.published.next};
    zd_place start = {(char *)berth->charter->topic, tenure->shard,
                      ZD_MAX(term->unpacker.applied - 1, earliest)};
    return ok && (term->unpacker.published.next <= term->first_goal || zd_fail_topic_lost(err)) &&
           zd_kafka_assign(term->kafka, &(zd_places){&start, 1, 1}, err);
}

static void pass_on_source_ends(zd_term *term)
{
    zd_cluster *cluster = term->tenure->cluster;
    ZD_LOCK(&cluster->ends.lock);
    if (term->ends_seen != cluster->ends.edition)
        zd_service_note_ends(term->tenure->service, cluster->ends.only, &cluster->ends.places);
    term->ends_seen = cluster->ends.edition;
}

static bool tend(zd_term *term, zd_error *err)
{
    zd_tenure *tenure = term->tenure;
    if (!zd_berth_is_held(&term->berth))
        return zd_fail(err, "another node has claimed it, so this one publishes nothing more");
    pass_on_source_ends(term);
    if (term->first_goal >= 0 && tenure->applied >= term->first_goal) {
        term->first_goal = -1;
        zd_service_flush_soon(tenure->service);
    }
    zd_clerk_work(&term->clerk);
    return true;
}

static bool read_some(zd_term *term, int64_t until, zd_error *err)
{
    zd_tenure *tenure = term->tenure;
    zd_unpacker *unpacker = &term->unpacker;
    for (int64_t timeout = 0, now; (now = zd_uptime()) < until;) {
        zd_delivery delivery;
        if (!zd_kafka_poll(term->kafka, ZD_MIN(timeout, until - now + ZD_MILLISECOND), &delivery,
                           err))
            return false;
        if (delivery.kind == ZD_OUT_OF_RANGE)
            return zd_fail(err, "the internal topic no longer has the offset that its state is at");
        timeout = delivery.kind == ZD_MESSAGE ? 0 : tick;
        if (!(delivery.kind == ZD_MESSAGE ? zd_unpacker_take(unpacker, &delivery, err)
                                          : zd_unpacker_apply(unpacker, err)))
            return false;
        if (tenure->applied != unpacker->applied)
            tenure->waiting_since = unpacker->time;
        tenure->applied = unpacker->applied;
    }
    return true;
}

static bool serve(zd_term *term, zd_error *err)
{
    zd_tenure *tenure = term->tenure;
    while (tenure->notice == ZD_STAY)
        if (!tend(term, err) || !read_some(term, zd_uptime() + tick, err))
            return false;
    for (int64_t deadline = zd_uptime() + finishing_patience, goal = tenure->end;
         tenure->notice == ZD_FINISH && tenure->applied < goal && zd_uptime() < deadline;)
        if (!read_some(term, zd_uptime() + tick, err))
            return false;
    return true;
}

static bool hand_over(zd_term *term, zd_error *err)
{
    zd_service *service = term->tenure->service;
    pass_on_source_ends(term);
    if (!zd_unpacker_apply(&term->unpacker, err))
        return false;
    /* A state that is behind the files has nothing to add to them, or to the backups. */
    return term->unpacker.applied < term->unpacker.published.next ||
           !zd_berth_is_held(&term->berth) || zd_service_wind_up(service, zd_terminal(), err);
}

static void serve_a_term(zd_tenure *tenure)
{
    zd_cluster *cluster = tenure->cluster;
    zd_term term = {.tenure = tenure};
    zd_berth_init(&term.berth, cluster->config, &cluster->charter, tenure->shard);
    zd_error err;
    bool ok = open_shard(&term, &err);
    if (ok) {
        zd_log(tenure->landlord->stands_in ? ZD_DEBUG : ZD_INFO, "took shard %d", tenure->shard);
        set_failure(tenure, NULL);
    }
    ok = ok && serve(&term, &err);
    zd_clerk_stop(&term.clerk);
    if (ok && tenure->notice != ZD_ABANDON) {
        ok = hand_over(&term, &err);
        tenure->failed_to_leave = !ok;
    }
    if (!ok)
        set_failure(tenure, &err);

    zd_service *service = tenure->service;
    set_service(tenure, NULL, NULL);
    zd_unpacker_free(&term.unpacker);
    zd_service_close(service);
    zd_kafka_close(term.kafka);
    zd_berth_free(&term.berth);
}

/* A node that was frozen or cut off may have lost the shard and not know it yet. Its claim would do
 * no damage, but it would throw out the rightful owner. So unless the group has only just spoken,
 * it waits for as long as the group needs to tell it. */
static void *hold_shard(void *argument)
{
    zd_tenure *tenure = argument;
    if (zd_uptime() - tenure->given_at < fresh_for)
        serve_a_term(tenure);
    while (rest(tenure, tenure->landlord->session))
        serve_a_term(tenure);
    return NULL;
}

zd_tenure *zd_tenure_start(zd_landlord *landlord, int shard)
{
    zd_tenure *tenure = zd_alloc(1, sizeof *tenure);
    *tenure = (zd_tenure){.landlord = landlord,
                          .cluster = landlord->cluster,
                          .shard = shard,
                          .given_at = zd_uptime(),
                          .applied = -1,
                          .waiting_since = zd_now()};
    tenure->thread = zd_thread_start("shard", hold_shard, tenure);
    return tenure;
}

void zd_tenure_give_notice(zd_tenure *tenure, zd_notice notice)
{
    tenure->notice = notice;
}

bool zd_tenure_wait(zd_tenure *tenure, zd_error *err)
{
    pthread_join(tenure->thread, NULL);
    return !tenure->failed_to_leave ||
           zd_fail(err, "shard %d: %s", tenure->shard, tenure->failure.text);
}

void zd_tenure_free(zd_tenure *tenure)
{
    free(tenure);
}

void zd_tenure_note_end(zd_tenure *tenure, int64_t end, int64_t asked_at)
{
    tenure->end = end;
    if (tenure->applied >= end)
        tenure->waiting_since = asked_at;
}

void zd_tenure_report(const zd_tenure *tenure, json_t *report)
{
    if (tenure->service != NULL) {
        ZD_SCOPED(zd_document_free) json_t *own = zd_service_report(tenure->service);
        zd_report_add_shard(report, own);
    }
    json_t *entry = zd_partition_report(
        tenure->cluster->charter.topic, tenure->shard, tenure->applied, tenure->end,
        (double)ZD_MAX(zd_now() - tenure->waiting_since, 0) / ZD_SECOND);
    zd_report_add_tenure(report, entry, tenure->owner, tenure->service != NULL,
                         tenure->failing ? tenure->failure.text : NULL);
}
