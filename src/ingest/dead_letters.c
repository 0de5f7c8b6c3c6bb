/* Filters, lists and discards dead letters. */
#include "zipperd/ingest/dead_letters.h"

#include "internal.h"

static const size_t page_bytes = ZD_MIB;

const char *zd_dead_letter_cause_name(int cause)
{
    return cause >= 0 && cause < ZD_CAUSES ? zd_cause_names[cause] : "unknown";
}

bool zd_dead_letter_cause_named(const char *name, int *cause)
{
    for (*cause = ZD_CAUSE_UNKNOWN; *cause < ZD_CAUSES; ++*cause)
        if (strcmp(zd_dead_letter_cause_name(*cause), name) == 0)
            return true;
    return false;
}

const char *zd_dead_letter_table(const zd_config *config, zd_dead_letter_group group)
{
    if (*group.table != '\0')
        return group.table;
    const char *only = NULL;
    ZD_EACH (table, config->tables) {
        if (*group.topic != '\0' && !zd_table_reads_topic(table, group.topic))
            continue;
        if (only != NULL || table->is_database)
            return NULL;
        only = table->name;
    }
    return only;
}

static bool matches(const zd_dead_letter_filter *filter, const zd_dead_letter *letter)
{
    if (filter->cause != NULL &&
        strcmp(zd_dead_letter_cause_name(letter->cause), filter->cause) != 0)
        return false;
    if (filter->table == NULL)
        return true;
    const char *table = zd_dead_letter_table(filter->config, zd_dead_letter_group_of(letter));
    return table != NULL && strcmp(table, filter->table) == 0;
}

typedef struct {
    const zd_dead_letter_filter *filter;
    const zd_dead_letter_sink *sink;
    size_t bytes;
    int64_t next;
} page;

static bool list_dead_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    page *listed = context;
    if (listed->bytes > page_bytes) {
        listed->next = (int64_t)letter->number;
        return false;
    }
    if (!matches(listed->filter, letter))
        return true;
    listed->bytes += letter->message.len + strlen(letter->reason);
    ZD_SCOPED(zd_document_free) json_t *object = zd_dead_letter_to_json(letter);
    json_object_update_new(object, json_pack("{ss? ss}", "table",
                                             zd_dead_letter_table(listed->filter->config,
                                                                  zd_dead_letter_group_of(letter)),
                                             "cause", zd_dead_letter_cause_name(letter->cause)));
    return listed->sink->take(listed->sink->context, object, err);
}

bool zd_list_dead_letters_page(zd_store *store, const zd_dead_letter_filter *filter, int64_t *next,
                               const zd_dead_letter_sink *sink, zd_error *err)
{
    page listed = {filter, sink, 0, ZD_NO_MORE_DEAD_LETTERS};
    zd_view *view = store ? zd_store_view(store) : NULL;
    bool reached_end = view == NULL || zd_view_dead_letters_from(view, (uint64_t)*next,
                                                                 list_dead_letter, &listed, err);
    zd_view_free(view);
    *next = listed.next;
    return reached_end || listed.next != ZD_NO_MORE_DEAD_LETTERS;
}

typedef struct {
    const zd_sink *sink;
    const zd_dead_letter_filter *filter;
    zd_console *console;
    zd_progress progress;
    zd_writes *writes;
    uint64_t discarded;
} discarding;

static bool wait_for(discarding *work, bool (*step)(void *context, zd_error *err), zd_error *err)
{
    return zd_wait_for_sink(work->sink, step, work->console, "discard the rest", err);
}

static bool write_removals(discarding *work, zd_error *err)
{
    zd_progress_show(&work->progress, work->discarded, -1);
    bool ok = wait_for(work, work->sink->wait_for_room, err) &&
              work->sink->write(work->sink->context, work->writes, false, err);
    zd_writes_clear(work->writes);
    return ok;
}

static bool discard_dead_letter(void *context, const zd_dead_letter *letter, zd_error *err)
{
    discarding *work = context;
    if (!matches(work->filter, letter))
        return true;
    work->discarded++;
    zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_REMOVE, letter);
    return zd_writes_size(work->writes) < page_bytes || write_removals(work, err);
}

bool zd_discard_dead_letters(zd_ingest *ingest, zd_store *store,
                             const zd_dead_letter_filter *filter, zd_console *console,
                             uint64_t *discarded, zd_error *err)
{
    if (!zd_store_drain(store, err))
        return false;
    discarding work = {
        .sink = &ingest->sink,
        .filter = filter,
        .console = console,
        .progress = zd_progress_start(console, "discarding", "dead letters"),
        .writes = zd_writes_new(),
    };
    zd_view *view = zd_store_view(store);
    bool ok = zd_view_dead_letters(view, ZD_ALL_BUNDLES, discard_dead_letter, &work, err) &&
              write_removals(&work, err) && wait_for(&work, ingest->sink.drain, err);
    zd_view_free(view);
    zd_writes_free(work.writes);
    *discarded = work.discarded;
    return ok;
}
