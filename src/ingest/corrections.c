/* Writes the corrections of `compare --fix` to the sink. */
#include "internal.h"

#include "zipperd/ingest/dump.h"

static const size_t write_bytes = ZD_MIB;

void zd_correction_put(zd_buf *record, zd_slice key, const zd_change *correction)
{
    zd_put_sized(record, key);
    zd_change_put_tag(record, correction);
    zd_change_put_record(record, correction);
}

static bool add_correction(zd_writes *writes, uint32_t table_id, zd_slice record, uint64_t source,
                           zd_error *err)
{
    zd_scan scan = zd_scan_of(record);
    zd_slice key = zd_take_sized(&scan), tag = zd_take(&scan, ZD_CHANGE_TAG_BYTES);
    zd_change correction;
    if (!zd_change_read(tag, zd_scan_rest(&scan), &correction))
        return zd_fail(err, "a correction is damaged; run this again");
    correction.origin.source = source;
    /* An equal correction of an earlier run must not count as this one, since a third may lie
     * between the two. */
    correction.row = zd_hash(correction.body, source) | 2;
    zd_writes_add_change(writes, table_id, key, &correction);
    return true;
}

static bool write_all(zd_job *job, const zd_corrections *corrections, uint64_t source,
                      zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_stream_reader_free)
    zd_stream_reader reader = {&corrections->spool, .stream = &corrections->stream};
    zd_progress progress = zd_progress_start(console, "storing", "corrections");
    zd_writes *writes = zd_writes_new();
    bool ok = true;
    for (uint64_t done = 1; ok && done <= corrections->count; done++) {
        zd_slice record;
        ok = zd_stream_next(&reader, &record, err) &&
             add_correction(writes, corrections->schema->id, record, source, err);
        if (!ok || (zd_writes_size(writes) < write_bytes && done < corrections->count))
            continue;
        zd_progress_show(&progress, done, (double)done / (double)corrections->count);
        ok = (!console->interrupted(console) || zd_fail(err, "interrupted; run this again")) &&
             zd_job_write(job, writes, done < corrections->count, err);
    }
    zd_writes_free(writes);
    return ok;
}

static bool store(zd_ingest *ingest, zd_job *job, const zd_corrections *corrections, zd_input input,
                  zd_console *console, zd_error *err)
{
    const zd_ingest_state *state = ingest->state;
    const zd_table *table = corrections->schema->table;
    if (zd_catalog_schema(state->catalog, table)->id != corrections->schema->id)
        return zd_fail(err, "\"%s\" has just been rebuilt; run this again", table->name);
    if (!zd_input_log_begin(state->input_log, &input, err))
        return false;
    uint64_t source;
    bool ok = corrections->count == 0 ||
              (state->sources.file_source(state->sources.context, input.file, &source, err) &&
               write_all(job, corrections, source, console, err));
    return zd_input_log_end(state->input_log, &input, corrections->count > 0, ok, err);
}

bool zd_store_corrections(zd_ingest *ingest, const zd_corrections *corrections, const char *at,
                          const zd_dump_summary *dump, zd_console *console, zd_error *err)
{
    if (!zd_ingest_begin_job(ingest, false, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf files = {0};
    ZD_EACH (file, dump->files)
        if (files.len < ZD_KIB)
            zd_buf_printf(&files, "%s%s", files.len > 0 ? " " : "", file->name);
    zd_input input = {.kind = ZD_INPUT_FIX,
                      .table = corrections->schema->table->name,
                      .file = zd_buf_text(&files),
                      .from = at,
                      .digest = dump->digest};
    zd_job job = {.pipeline = ingest->pipeline};
    bool ok = store(ingest, &job, corrections, input, console, err);
    zd_ingest_end_job(ingest, &job);
    return ok;
}
