#include "source_numbers.h"

void zd_source_numbers_read(zd_metadata_log *log, zd_source_numbers *known)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    ZD_SCOPED(zd_arena_free) zd_arena topics = {0};
    const char *name;
    const json_t *source;
    known->last_serial = zd_member_unsigned(document, "last_source");
    json_object_foreach (json_object_get(document, "sources"), name, source) {
        zd_cursor partition = {.source = zd_document_unhex(source)};
        partition.topic = zd_partition_name_parse(&topics, name, &partition.partition);
        zd_offset_map_note(&known->partitions, &partition);
    }
}

void zd_source_numbers_free(zd_source_numbers *known)
{
    zd_offset_map_free(&known->partitions);
}

json_t *zd_source_numbers_to_json(const zd_source_numbers *known)
{
    json_t *partitions = json_object();
    ZD_EACH (each, known->partitions.cursors) {
        ZD_SCOPED(zd_text_free) char *name = zd_partition_name(each->topic, each->partition);
        json_object_set_new(partitions, name, zd_document_hex(each->source));
    }
    return json_pack("{sI so}", "last", (json_int_t)known->last_serial, "partitions", partitions);
}

uint64_t zd_source_numbers_find(const zd_source_numbers *known, const char *topic,
                                int32_t partition)
{
    const zd_cursor *found = zd_offset_map_find(
        &known->partitions, &(zd_cursor){.partition = partition, .topic = topic});
    return found ? found->source : 0;
}

static uint64_t take_serial(json_t *next)
{
    int64_t serial = zd_member_long(next, "last_source") + 1;
    json_object_set_new(next, "last_source", json_integer(serial));
    return (uint64_t)serial;
}

typedef struct {
    const char *topic;
    int32_t partition;
    uint64_t previous, source;
} renewal;

static bool renew(void *context, json_t *next, zd_error *err)
{
    (void)err;
    renewal *work = context;
    ZD_SCOPED(zd_text_free) char *name = zd_partition_name(work->topic, work->partition);
    json_t *sources = json_object_get(next, "sources");
    work->source = zd_member_hex(sources, name);
    if (work->source == work->previous) {
        work->source = zd_partition_source(work->partition, take_serial(next));
        json_object_set_new(sources, name, zd_document_hex(work->source));
    }
    return true;
}

bool zd_renew_partition_source(zd_metadata_log *log, const char *topic, int32_t partition,
                               uint64_t *source, zd_error *err)
{
    renewal work = {topic, partition, .previous = *source};
    if (!zd_metadata_log_update(log, renew, &work, err))
        return false;
    *source = work.source;
    return true;
}

typedef struct {
    uint64_t rebuild, source;
} new_file;

static bool add_file(void *context, json_t *next, zd_error *err)
{
    new_file *work = context;
    work->source = take_serial(next);
    return zd_check_no_other_rebuild(next, work->rebuild, err);
}

bool zd_new_file_source(zd_metadata_log *log, uint64_t rebuild, uint64_t *source, zd_error *err)
{
    new_file work = {rebuild, 0};
    bool ok = zd_metadata_log_update(log, add_file, &work, err);
    *source = work.source;
    return ok;
}
