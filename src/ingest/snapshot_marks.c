#include "snapshot_marks.h"

#include "zipperd/chain/snapshot.h"

#include <stdlib.h>

/* A worker that has forgotten a mark only writes it again. */
enum { written_max = 1 << 13, slot_count = 2 * written_max };

struct zd_written_mark {
    uint64_t digest; /* 0 in an empty slot */
    int64_t sent;
};

void zd_marker_forget(zd_marker *marker)
{
    if (marker->written_count > 0)
        memset(marker->written, 0, slot_count * sizeof *marker->written);
    marker->written_count = marker->last_table_id = 0;
}

void zd_marker_free(zd_marker *marker)
{
    free(marker->written);
    free(marker->ends.items);
}

/* Whether no mark like this one has been written, or only a later one. */
static bool is_earliest(zd_marker *marker, uint32_t table_id, const zd_change *mark)
{
    uint64_t parts[] = {table_id,
                        mark->origin.index,
                        mark->source_table,
                        mark->server,
                        mark->position.file,
                        mark->position.offset,
                        (uint64_t)zd_mark_period(mark)};
    struct zd_written_mark wanted = {
        zd_hash((zd_slice){(const char *)parts, sizeof parts}, 0) | ZD_SIGN_BIT, zd_sent_at(mark)};
    if (marker->written == NULL)
        marker->written = zd_alloc(slot_count, sizeof *marker->written);
    if (marker->written_count == written_max)
        zd_marker_forget(marker);
    size_t at = wanted.digest % slot_count;
    while (marker->written[at].digest != 0 && marker->written[at].digest != wanted.digest)
        at = (at + 1) % slot_count;
    struct zd_written_mark *known = &marker->written[at];
    if (known->digest == 0) {
        *known = wanted;
        marker->written_count++;
        return true;
    }
    bool is_earlier = wanted.sent < known->sent;
    known->sent = ZD_MIN(known->sent, wanted.sent);
    return is_earlier;
}

void zd_marker_note_source(zd_marker *marker, zd_writes *writes, const zd_schema *schema,
                           const zd_change *change)
{
    if (change->source_table == 0 ||
        (marker->last_table_id == schema->id && marker->last_server == change->server &&
         marker->last_source_table == change->source_table))
        return;
    marker->last_table_id = schema->id;
    marker->last_server = change->server;
    marker->last_source_table = change->source_table;
    zd_change mark = zd_mark_of((zd_change){.origin = {change->source_table, change->server, 0},
                                            .source_table = change->source_table,
                                            .server = change->server},
                                ZD_MARK_SOURCE);
    if (is_earliest(marker, schema->id, &mark))
        zd_writes_add_table_event(writes, schema->id, &mark, false);
}

static void add_mark(zd_marker *marker, zd_writes *writes, const zd_feed *feed, uint32_t table_id,
                     const zd_change *mark)
{
    zd_mark_kind kind = zd_mark_kind_of(mark);
    bool is_row = kind == ZD_MARK_ROW || kind == ZD_MARK_LATER_ROW;
    /* A later file may hold another partition's rows of the same snapshot. */
    if (kind >= ZD_MARK_END && feed->partition < 0 && feed->retry == NULL)
        ZD_PUSH(marker->ends, (zd_table_mark){table_id, *mark});
    else if (!is_row || is_earliest(marker, table_id, mark))
        zd_writes_add_table_event(writes, table_id, mark, false);
}

void zd_marker_take(zd_marker *marker, zd_writes *writes, const zd_config *config,
                    const zd_feed *feed, size_t tables, const zd_change *mark)
{
    for (size_t i = 0; i < tables; i++)
        add_mark(marker, writes, feed, zd_mapping_schema(feed->tables[i])->id, mark);

    /* These marks may be in another topic than the rows that they concern. */
    zd_mark_kind kind = zd_mark_kind_of(mark);
    if ((kind != ZD_MARK_LAST && kind >= ZD_MARK_START) || tables == 0 ||
        (feed->reader != NULL && *feed->reader != '\0'))
        return;
    zd_catalog *catalog = zd_mapping_schema(feed->tables[0])->catalog;
    ZD_EACH (table, config->tables) {
        const zd_schema *schema = zd_catalog_schema(catalog, table);
        if (schema != NULL)
            add_mark(marker, writes, feed, schema->id, mark);
    }
}
