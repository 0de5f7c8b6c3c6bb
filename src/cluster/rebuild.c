/* A rebuild in a running cluster. The process of the command sends the new table's changes to the
 * shards under a new id, while the nodes go on with the old one. One record of the metadata log
 * then switches the tables, the config and the offsets, and each node reloads.
 *
 * The nodes go on from where the rebuild has read to. A discovered table has the offsets of its
 * database, so that database gets a new id too. Whatever an outdated node still sends, under either
 * old id, is then ignored, and read again. */
#include "internal.h"

#include <stdlib.h>

static char *id_text(uint32_t id)
{
    return zd_format("%u", id);
}

/* {"revision", "offsets": [{"topic", "partition", "source", "next"}]} */
static json_t *first_offsets_to_json(zd_cursors cursors, const json_t *next)
{
    json_t *offsets = json_array();
    ZD_EACH (cursor, cursors)
        json_array_append_new(offsets, json_pack("{ss si so sI}", "topic", cursor->topic,
                                                 "partition", cursor->partition, "source",
                                                 zd_document_hex(cursor->source), "next",
                                                 (json_int_t)cursor->next));
    return json_pack("{sO so}", "revision", json_object_get(next, "revision"), "offsets", offsets);
}

static bool mark_rebuild(void *context, json_t *next, zd_error *err)
{
    const zd_cluster *cluster = context;
    json_object_set_new(next, "rebuild", zd_document_hex(cluster->definitions.rebuild));
    return zd_definitions_check_current(&cluster->definitions, err);
}

/* A shard that stayed behind would mix the old table's files with the new one's. A temporary node
 * needs the config that the cluster has. */
static bool check_nodes_can_follow(zd_cluster *cluster, zd_error *err)
{
    bool is_unconfirmed;
    return zd_confirm_config(cluster, cluster->config, ZD_ALL_SHARDS, &is_unconfirmed, err) &&
           (!is_unconfirmed ||
            zd_fail_usage(
                err,
                "no node is running, and a rebuild with an edited config needs one. Start the nodes "
                "with the config that they had, edit it, and run this again"));
}

static const zd_schema *start_rebuild(void *context, const zd_table *table, zd_error *err)
{
    zd_cluster *cluster = context;
    if (cluster->definitions.rebuild == 0) {
        cluster->definitions.rebuild = zd_random();
        if (!zd_control_topic_connect(cluster->requests.topic, err) ||
            !check_nodes_can_follow(cluster, err) ||
            !zd_metadata_log_update(&cluster->log, mark_rebuild, cluster, err))
            return NULL;
        zd_cluster_announce_revision(cluster);
    }
    return zd_catalog_start_rebuild(cluster->definitions.catalog, table, err);
}

typedef struct {
    zd_cluster *cluster;
    ZD_LIST(const zd_schema *) rebuilt;
} adoption;

/* Lowers the cursor to what all of the database's rebuilt tables have read too. Returns false if
 * one has read nothing of the partition. */
static bool limit_to_rebuilt(const adoption *work, const zd_table *database, zd_cursor *cursor)
{
    ZD_EACH (schema, work->rebuilt) {
        if ((*schema)->table->reader != database)
            continue;
        zd_cursor read = *cursor;
        read.table_id = (*schema)->id;
        zd_source_offsets_read_safe(&work->cluster->ingestion, &read);
        if (read.next < cursor->next)
            *cursor = read;
    }
    return cursor->next >= 0;
}

static bool has_rebuilt_table(const adoption *work, const zd_table *database)
{
    ZD_EACH (schema, work->rebuilt)
        if ((*schema)->table->reader == database)
            return true;
    return false;
}

/* The shards must have markers for the new id before a node sends any that follow them. */
static bool renew_database(adoption *work, const zd_table *database, zd_error *err)
{
    zd_cluster *cluster = work->cluster;
    const zd_schema *renewed =
        zd_catalog_start_rebuild(cluster->definitions.catalog, database, err);
    if (renewed == NULL)
        return false;
    zd_cursors cursors =
        zd_source_offsets_list_safe(&cluster->ingestion, zd_cluster_schema(cluster, database)->id);
    zd_writes *writes = zd_writes_new();
    ZD_EACH (cursor, cursors) {
        bool has_offset = limit_to_rebuilt(work, database, cursor);
        cursor->table_id = renewed->id;
        if (has_offset)
            zd_writes_set_cursor(writes, cursor);
    }
    bool ok = cluster->sink.write(cluster, writes, false, err);
    zd_writes_free(writes);
    free(cursors.items);
    ZD_PUSH(work->rebuilt, renewed);
    return ok;
}

static void adopt_table(zd_cluster *cluster, const zd_schema *schema, json_t *next)
{
    json_t *tables = json_object_get(next, "tables"),
           *first_offsets = json_object_get(next, "first_offsets");
    const char *name = schema->table->name;
    ZD_SCOPED(zd_text_free)
    char *id = id_text(schema->id),
         *old_id = id_text((uint32_t)zd_member_long(json_object_get(tables, name), "id"));
    json_object_set_new(
        tables, name,
        zd_stored_entry_rebase(
            json_object_get(json_object_get(next, "spare"), id),
            json_object_get(json_object_get(cluster->definitions.first, "tables"), name),
            json_object_get(tables, name)));
    json_object_del(first_offsets, old_id);
    zd_cursors cursors = zd_source_offsets_list_safe(&cluster->ingestion, schema->id);
    if (!zd_table_is_discovered(schema->table))
        json_object_set_new(first_offsets, id, first_offsets_to_json(cursors, next));
    free(cursors.items);
}

static bool is_ours(const zd_cluster *cluster, const json_t *next)
{
    return zd_member_hex(next, "rebuild") == cluster->definitions.rebuild;
}

static bool adopt_tables(void *context, json_t *next, zd_error *err)
{
    const adoption *work = context;
    if (!is_ours(work->cluster, next))
        return zd_fail(err,
                       "a reload or another rebuild has ended this one, so nothing was switched");
    ZD_EACH (schema, work->rebuilt)
        adopt_table(work->cluster, *schema, next);
    return zd_configure_cluster(next, work->cluster->config, err);
}

static bool give_up(void *cluster, json_t *next, zd_error *err)
{
    (void)err;
    if (is_ours(cluster, next))
        zd_start_generation(next);
    return true;
}

static bool switch_tables(adoption *work, zd_error *err)
{
    zd_cluster *cluster = work->cluster;
    if (!check_nodes_can_follow(cluster, err) || !zd_cluster_drain(cluster, err))
        return false;
    ZD_EACH (table, cluster->config->tables)
        if (table->is_database && has_rebuilt_table(work, table) &&
            !renew_database(work, table, err))
            return false;
    if (!zd_cluster_drain(cluster, err) ||
        !zd_metadata_log_update(&cluster->log, adopt_tables, work, err))
        return false;
    ZD_EACH (schema, work->rebuilt)
        zd_catalog_adopt(cluster->definitions.catalog, *schema);
    zd_log(ZD_INFO, "the cluster has switched to the rebuilt tables, and each node now reloads");
    return true;
}

static bool end_rebuild(void *context, const zd_schema *const *rebuilt, size_t count, bool adopt,
                        zd_error *err)
{
    zd_cluster *cluster = context;
    zd_service_close(cluster->node_service);
    cluster->node_service = NULL;
    adoption work = {.cluster = cluster};
    for (size_t i = 0; i < count; i++)
        ZD_PUSH(work.rebuilt, rebuilt[i]);
    bool is_switched = adopt && switch_tables(&work, err);
    free(work.rebuilt.items);
    bool is_ended =
        is_switched || cluster->definitions.rebuild == 0 ||
        zd_metadata_log_update(&cluster->log, give_up, cluster, adopt ? &(zd_error){0} : err);
    /* This process has only its last flush left, for which any generation will do. */
    cluster->definitions.generation = cluster->log.generation;
    zd_cluster_announce_revision(cluster);
    return adopt ? is_switched : is_ended;
}

zd_rebuilder zd_cluster_rebuilder(zd_cluster *cluster)
{
    return (zd_rebuilder){cluster, start_rebuild, zd_cluster_measure_loss, end_rebuild};
}
