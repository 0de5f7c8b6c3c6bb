#include "estate.h"

#include "parcel.h"
#include "parts.h"

#include "zipperd/clock.h"

#include <poll.h>
#include <stdlib.h>

/* A node that was killed is on the roster for ten seconds more. */
static const int64_t roster_patience = 12 * ZD_SECOND;
static const int roster_check_ms = 200;

static bool open_machine(zd_estate *estate, const zd_config *config, zd_error *err)
{
    estate->own_config = *config;
    estate->own_config.cluster.shards = 0;
    estate->shard = zd_shard_open(&estate->own_config, (zd_shard_mode){.writer = true}, err);
    if (estate->shard == NULL || zd_shard_is_catching_up(estate->shard, err))
        return false;
    estate->catalog = zd_shard_catalog(estate->shard);
    estate->sources = zd_store_export_sources(zd_shard_store(estate->shard), err);
    /* So that the output has the state's pair, whatever happens next. */
    return estate->sources != NULL &&
           (zd_publisher_manifest(zd_shard_publisher(estate->shard))->number > 0 ||
            zd_shard_flush(estate->shard, NULL, &(bool){false}, err));
}

static bool check_stopped(const zd_charter *charter, zd_error *err)
{
    for (int64_t since = zd_uptime();; poll(NULL, 0, roster_check_ms)) {
        ZD_SCOPED(zd_document_free) json_t *roster = zd_roster_read(charter);
        if (json_array_size(roster) == 0)
            return true;
        if (zd_uptime() - since > roster_patience)
            return zd_fail(
                err, "the node %s is running; stop all nodes first",
                zd_member_text(json_object_get(json_array_get(roster, 0), "cluster"), "node"));
    }
}

static bool follow_catalog(zd_estate *estate, const zd_config *config, zd_error *err)
{
    zd_shard *schemas =
        zd_shard_open_catalog(config, json_object_get(estate->charter.terms, "catalog"), err);
    estate->catalog = schemas ? zd_shard_catalog(schemas) : NULL;
    zd_shard_close(schemas);
    return estate->catalog != NULL;
}

static bool open_cluster(zd_estate *estate, const zd_config *config, zd_error *err)
{
    const zd_charter *charter = &estate->charter;
    if (config->backup.dir == NULL)
        return zd_fail_usage(
            err, "%s has no backup.dir, where the cluster's shards are; put it back", config->path);
    if (!follow_catalog(estate, config, err) || !check_stopped(charter, err) ||
        !zd_topic_open(&estate->topic, config, charter, err))
        return false;
    estate->berths.items = zd_alloc((size_t)charter->shards, sizeof(zd_berth));
    for (int shard = 0; shard < charter->shards; shard++) {
        zd_berth *berth = &estate->berths.items[estate->berths.count++];
        zd_berth_init(berth, config, charter, shard);
        if (!zd_berth_claim(berth, err))
            return false;
    }
    zd_sources sources = {.charter = charter};
    bool ok = zd_sources_refresh(&sources, err);
    estate->sources = sources.known;
    return ok;
}

bool zd_estate_open(zd_estate *out, const zd_config *config, const zd_manifest *root, zd_error *err)
{
    *out = (zd_estate){.charter = zd_charter_of(config->output_dir, root)};
    if (!(root->charter ? open_cluster : open_machine)(out, config, err) ||
        !zd_read_published(config->output_dir, &out->published, err))
        return false;
    out->published.number = ZD_MAX(out->published.number, root->number);
    return true;
}

void zd_estate_close(zd_estate *estate)
{
    zd_manifest_free(&estate->published);
    json_decref(estate->catalog);
    json_decref(estate->sources);
    zd_shard_close(estate->shard);
    zd_places_free(&estate->ends);
    zd_topic_close(&estate->topic);
    ZD_EACH (berth, estate->berths)
        zd_berth_free(berth);
    free(estate->berths.items);
    zd_charter_free(&estate->charter);
    *estate = (zd_estate){0};
}

/* `earliest` is past `end` if the topic is gone. */
static bool transfer_shard(zd_estate *estate, zd_berth *berth, int64_t earliest, int64_t end,
                           zd_transfer *transfer, bool force, zd_error *err)
{
    if (!(force ? zd_berth_salvage_state(berth, err)
                : zd_berth_fetch_state(berth, earliest, end, err)))
        return false;
    zd_place tail = {(char *)estate->charter.topic, berth->seat.shard, 0};
    if (zd_store_exists(berth->config.state_dir)) {
        zd_store *store = zd_store_open(&berth->config, ZD_TO_READ, err);
        bool ok = store != NULL && zd_store_tail(store, &tail.offset, err) &&
                  zd_transfer_store(transfer, store, err);
        zd_store_close(store);
        if (!ok)
            return false;
    }
    return tail.offset < earliest ||
           zd_transfer_tail(transfer, estate->topic.kafka, tail, end, err);
}

static bool check_whole(const zd_estate *estate, const zd_transfer *transfer, zd_error *err)
{
    ZD_SCOPED(zd_overview_free) zd_overview overview = {.charter = &estate->charter};
    if (!zd_overview_refresh(&overview, err))
        return false;
    ZD_EACH (end, estate->ends)
        if (zd_member_long(overview.parts[end->partition].intake, "tail") > end->offset)
            return zd_fail_topic_lost(err);
    return !transfer->has_gap || zd_fail_topic_lost(err);
}

bool zd_estate_transfer(zd_estate *estate, zd_transfer *transfer, bool force, zd_error *err)
{
    if (estate->shard != NULL) {
        bool ok = zd_transfer_store(transfer, zd_shard_store(estate->shard), err);
        zd_transfer_end_state(transfer);
        return ok;
    }
    ZD_SCOPED(zd_places_free) zd_places starts = {0};
    bool is_there = zd_topic_offsets(&estate->topic, ZD_EARLIEST, &starts, err) &&
                    zd_topic_offsets(&estate->topic, ZD_LATEST, &estate->ends, err);
    if (!is_there && !(force && estate->topic.gone))
        return false;
    ZD_EACH (berth, estate->berths) {
        int shard = berth->seat.shard;
        if (!transfer_shard(estate, berth, is_there ? starts.items[shard].offset : 0,
                            is_there ? estate->ends.items[shard].offset : -1, transfer, force, err))
            return zd_fail_within(err, "shard %d", shard);
        zd_transfer_end_state(transfer);
    }
    estate->incomplete = force;
    return force || check_whole(estate, transfer, err);
}

bool zd_estate_check_unchanged(zd_estate *estate, zd_error *err)
{
    ZD_SCOPED(zd_places_free) zd_places ends = {0};
    if (estate->shard != NULL || estate->topic.gone)
        return true;
    if (!zd_topic_offsets(&estate->topic, ZD_LATEST, &ends, err))
        return false;
    ZD_EACH (end, estate->ends)
        if (ends.items[end->partition].offset != end->offset)
            return zd_fail(
                err, "a load, a backfill or a node is still sending to the cluster; let it end, "
                     "and run this again");
    return true;
}
