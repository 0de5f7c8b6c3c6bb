/* Ingestion straight into an engine of this process. */
#include "zipperd/ingest/sink.h"

static zd_store *store_of(const zd_engine *engine)
{
    return zd_engine_setup_of(engine)->store;
}

/* A write to the store waits for room by itself. */
static bool wait_for_room(void *engine, zd_error *err)
{
    (void)engine, (void)err;
    return true;
}

static bool drain(void *engine, zd_error *err)
{
    return zd_store_drain(store_of(engine), err);
}

static bool write_changes(void *engine, zd_writes *writes, bool more_follows, zd_error *err)
{
    return zd_engine_apply(engine, writes, more_follows, err);
}

static bool note_load(void *engine, uint32_t table_id, int64_t logged, zd_error *err)
{
    return zd_watermarks_note_load(zd_engine_watermarks(engine), table_id, logged, err);
}

static void note_ends(void *engine, const zd_table *only, const zd_partition_offsets *ends)
{
    zd_watermarks_note_ends(zd_engine_watermarks(engine), only, ends);
}

zd_sink zd_engine_sink(zd_engine *engine)
{
    return (zd_sink){engine,
                     wait_for_room,
                     drain,
                     write_changes,
                     note_load,
                     note_ends,
                     zd_watermarks_complete_until(zd_engine_watermarks(engine))};
}

static const zd_schema *start_rebuild(void *engine, const zd_table *table, zd_error *err)
{
    return zd_engine_start_rebuild(engine, table, err);
}

static bool measure_loss(void *engine, const zd_schema *rebuilt, zd_loss *out, zd_error *err)
{
    return zd_measure_loss(zd_engine_loss_steps(engine),
                           zd_engine_setup_of(engine)->publisher.config, rebuilt, out, err);
}

static bool end_rebuild(void *engine, const zd_schema *const *rebuilt, size_t count, bool adopt,
                        zd_error *err)
{
    return zd_engine_end_rebuild(engine, rebuilt, count, adopt, err);
}

zd_rebuilder zd_engine_rebuilder(zd_engine *engine)
{
    return (zd_rebuilder){engine, start_rebuild, measure_loss, end_rebuild};
}

static bool list_cursors(void *store, zd_offset_map *out, zd_error *err)
{
    return store == NULL || zd_store_cursors(store, out, err);
}

static bool file_source(void *store, const char *name, uint64_t *source, zd_error *err)
{
    return zd_store_new_file_source(store, name, source, err);
}

static bool partition_source(void *store, const char *topic, int32_t partition,
                             bool new_incarnation, uint64_t *source, zd_error *err)
{
    return zd_store_partition_source(store, topic, partition, new_incarnation, source, err);
}

zd_ingest_state zd_engine_ingest_state(zd_engine *engine, zd_input_log *input_log)
{
    return (zd_ingest_state){zd_engine_setup_of(engine)->publisher.config,
                             zd_engine_catalog(engine),
                             {store_of(engine), NULL, list_cursors, file_source, partition_source},
                             zd_engine_documents(engine),
                             zd_engine_documents(engine),
                             input_log};
}
