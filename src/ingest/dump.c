/* Loads a dump through an ingestion of its own, whose state is in memory and whose sink is an
 * external merge sort. So the real one gets no dead letter, problem or watermark from it. */
#include "zipperd/ingest/dump.h"

#include <nettle/sha2.h>
#include <stdlib.h>

typedef struct {
    zd_stream stream;
    zd_stream_reader reader;
    zd_dump_row row; /* the next one */
} sorted_run;

struct zd_dump {
    size_t run_bytes;
    zd_writes *unsorted;
    zd_spool spool;
    ZD_LIST(sorted_run) runs;
    ZD_LIST(sorted_run *) heap; /* of the runs that have a row left, by its key */
    zd_buf record;

    /* These are used while the files are read. */
    zd_dump_summary *summary;
    struct sha256_ctx *hashes; /* one for each file */
    size_t files_opened;
};

void zd_dump_free(zd_dump *dump)
{
    if (dump == NULL)
        return;
    ZD_EACH (run, dump->runs) {
        zd_stream_reader_free(&run->reader);
        zd_stream_free(&run->stream);
    }
    free(dump->runs.items);
    free(dump->heap.items);
    free(dump->hashes);
    zd_buf_free(&dump->record);
    zd_spool_free(&dump->spool);
    zd_writes_free(dump->unsorted);
    free(dump);
}

static bool append_row(void *context, zd_slice key, const zd_change *change, zd_error *err)
{
    zd_dump *dump = context;
    dump->summary->files.items[change->origin.source].rows++;
    dump->summary->digest += change->row;
    dump->record.len = 0;
    zd_dump_row_put(&dump->record, &(zd_dump_row){key, change->body, change->layout,
                                                  .has_vague_null = change->before != 0});
    return zd_stream_append(&dump->runs.items[dump->runs.count - 1].stream, &dump->spool,
                            zd_buf_slice(&dump->record), err);
}

static bool end_run(zd_dump *dump, zd_error *err)
{
    sorted_run *run = ZD_PUSH(dump->runs, (sorted_run){0});
    bool ok = zd_writes_list_sorted(dump->unsorted, append_row, dump, err) &&
              zd_stream_freeze(&run->stream, &dump->spool, err);
    zd_writes_clear(dump->unsorted);
    return ok;
}

static bool keep_if_row(void *context, const zd_item *item, zd_error *err)
{
    return item->kind != ZD_ITEM_CHANGE ||
           zd_writes_add_item(((zd_dump *)context)->unsorted, item) ||
           zd_fail(err, "a row of the dump has no key");
}

static bool take_writes(void *context, zd_writes *writes, bool more_follows, zd_error *err)
{
    (void)more_follows;
    zd_dump *dump = context;
    return zd_writes_list(writes, &(zd_item_sink){dump, keep_if_row, NULL}, err) &&
           (zd_writes_size(dump->unsorted) < dump->run_bytes || end_run(dump, err));
}

static bool need_not_wait(void *context, zd_error *err)
{
    (void)context, (void)err;
    return true;
}

static bool ignore_load(void *context, uint32_t table_id, int64_t logged, zd_error *err)
{
    (void)context, (void)table_id, (void)logged, (void)err;
    return true;
}

static bool number_file(void *context, const char *name, uint64_t *source, zd_error *err)
{
    (void)name, (void)err;
    *source = ((zd_dump *)context)->files_opened++;
    return true;
}

static void take_bytes(void *context, size_t file, zd_slice bytes)
{
    zd_dump *dump = context;
    dump->summary->files.items[file].bytes += bytes.len;
    sha256_update(&dump->hashes[file], bytes.len, (const uint8_t *)bytes.data);
}

static bool decode(zd_dump *dump, const zd_ingest_state *real, const zd_load_options *options,
                   zd_console *console, zd_error *err)
{
    zd_config config = *real->config;
    config.stop_on_error = false;
    zd_documents *documents = zd_documents_in_memory();
    zd_ingest_state state = {.config = &config,
                             .catalog = real->catalog,
                             .sources = {dump, .file_source = number_file},
                             .fingerprints = documents,
                             .problems = documents,
                             .input_log = zd_input_log_open(documents, NULL, true, err)};
    zd_sink sink = {dump, need_not_wait, need_not_wait, take_writes, .note_load = ignore_load};
    zd_ingest *ingest = state.input_log ? zd_ingest_open(&state, sink, err) : NULL;
    zd_job_result result = {0};
    bool ok = ingest != NULL && zd_load(ingest, options, console, &result, err);
    zd_ingest_close(ingest);
    zd_input_log_close(state.input_log);
    zd_documents_free(documents);

    dump->summary->rows = result.changes;
    dump->summary->unreadable = result.rejected;
    dump->summary->replaced_values = result.replaced_values;
    dump->summary->first_unreadable = result.first_rejection;
    return ok;
}

static void finish_hashes(zd_dump *dump)
{
    ZD_EACH (file, dump->summary->files) {
        uint8_t digest[SHA256_DIGEST_SIZE];
        sha256_digest(&dump->hashes[file - dump->summary->files.items], sizeof digest, digest);
        dump->record.len = 0;
        zd_put_hex(&dump->record, (zd_slice){(const char *)digest, sizeof digest});
        memcpy(file->sha256, zd_buf_text(&dump->record), sizeof file->sha256);
    }
}

static void sift_down(zd_dump *dump, size_t at)
{
    sorted_run **heap = dump->heap.items;
    for (size_t child; (child = 2 * at + 1) < dump->heap.count; at = child) {
        child += child + 1 < dump->heap.count &&
                 zd_slice_compare(heap[child + 1]->row.key, heap[child]->row.key) < 0;
        if (zd_slice_compare(heap[at]->row.key, heap[child]->row.key) <= 0)
            return;
        sorted_run *lower = heap[child];
        heap[child] = heap[at];
        heap[at] = lower;
    }
}

/* Moves on to the next row of the run at this place in the heap. Those below it must be in order.
 */
static bool advance(zd_dump *dump, size_t at, zd_error *err)
{
    sorted_run *run = dump->heap.items[at];
    zd_slice record;
    if (!zd_stream_next(&run->reader, &record, err))
        return false;
    zd_scan scan = zd_scan_of(record);
    if (record.data == NULL)
        dump->heap.items[at] = dump->heap.items[--dump->heap.count];
    else
        run->row = zd_dump_row_take(&scan);
    sift_down(dump, at);
    return !scan.broken || zd_fail(err, "a temporary file in %s was damaged", dump->spool.folder);
}

static bool start_merge(zd_dump *dump, zd_error *err)
{
    ZD_EACH (run, dump->runs) {
        run->reader = (zd_stream_reader){&dump->spool, .stream = &run->stream};
        if (run->stream.parts.count > 0)
            ZD_PUSH(dump->heap, run);
    }
    for (size_t at = dump->heap.count; at-- > 0;)
        if (!advance(dump, at, err))
            return false;
    return true;
}

zd_dump *zd_dump_read(const zd_ingest_state *state, const zd_load_options *options,
                      int64_t began_at, bool has_no_escapes, zd_console *console,
                      zd_dump_summary *summary, zd_error *err)
{
    const zd_config *config = state->config;
    zd_dump *dump = zd_alloc(1, sizeof *dump);
    *dump = (zd_dump){.run_bytes = config->memory_bytes / 16,
                      .unsorted = zd_writes_new(),
                      .spool = zd_spool_new(config->state_dir, config->memory_bytes / 16),
                      .summary = summary,
                      .hashes = zd_alloc(options->files.count, sizeof *dump->hashes)};
    ZD_EACH (path, options->files) {
        sha256_init(&dump->hashes[summary->files.count]);
        ZD_PUSH(summary->files, (zd_dump_file){.name = *path});
    }
    zd_load_options as_dump = *options;
    as_dump.dump = &(zd_dump_options){began_at, has_no_escapes, dump, take_bytes};
    if (!zd_folder_make(config->state_dir, err) || !decode(dump, state, &as_dump, console, err) ||
        !end_run(dump, err) || !start_merge(dump, err)) {
        zd_dump_free(dump);
        return NULL;
    }
    finish_hashes(dump);
    zd_writes_free(dump->unsorted);
    dump->unsorted = NULL;
    return dump;
}

bool zd_dump_next(zd_dump *dump, zd_dump_row *out, zd_error *err)
{
    *out = (zd_dump_row){0};
    if (dump->heap.count == 0)
        return true;
    *out = dump->heap.items[0]->row;
    zd_buf_set(&dump->record, out->key);
    zd_put(&dump->record, out->body);
    out->key.data = dump->record.data;
    out->body.data = dump->record.data + out->key.len;
    while (advance(dump, 0, err)) {
        if (dump->heap.count == 0 || !zd_slice_equal(dump->heap.items[0]->row.key, out->key))
            return true;
        out->is_contradicted |= !zd_slice_equal(dump->heap.items[0]->row.body, out->body);
    }
    return false;
}
