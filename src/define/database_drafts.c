/* Groups the tables of a survey by database, and finds topic patterns that also take the topics of
 * tables that are created later. */
#include "database_drafts.h"

#include "quoting.h"

#include "zipperd/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static void draft_free(zd_database_draft *draft)
{
    free(draft->topics.items);
    free(draft->tables.items);
}

void zd_database_drafts_free(zd_database_drafts *drafts)
{
    ZD_EACH (draft, *drafts)
        draft_free(draft);
    free(drafts->items);
}

/* If the text ends with the name, as a word of its own, returns the length of what comes before.
 * Otherwise returns -1. */
static ptrdiff_t length_before(zd_slice text, const char *name)
{
    ZD_SCOPED(zd_buf_free) zd_buf ending = {0};
    zd_put_as_in_topic(&ending, name);
    if (ending.len == 0 || ending.len > text.len)
        return -1;
    size_t len = text.len - ending.len;
    bool ends_so = zd_equal_ignoring_case(zd_slice_from(text, len), zd_buf_slice(&ending));
    return ends_so && (len == 0 || strchr("._-", text.data[len - 1])) ? (ptrdiff_t)len : -1;
}

/* The length of "shop.trade." in "shop.trade.orders", or -1 if the topic is not named after its
 * tables. Several tables can have one topic name, since Kafka allows few characters. */
static ptrdiff_t stem_length(const zd_seen_topic *topic)
{
    zd_slice name = zd_slice_of(topic->name);
    ptrdiff_t len = length_before(name, topic->tables.items[0].name);
    ZD_EACH (table, topic->tables)
        if (length_before(name, table->name) != len)
            return -1;
    return len;
}

static const char *pattern_for(zd_arena *arena, const char *topic, size_t stem_len)
{
    ZD_SCOPED(zd_buf_free) zd_buf pattern = {0};
    zd_put_byte(&pattern, '^');
    zd_put_pattern_literal(&pattern, zd_arena_copy(arena, topic, stem_len));
    return zd_arena_text(arena, zd_buf_text(&pattern));
}

/* "shop" for the stem "shop.trade.". */
static const char *origin_of(zd_arena *arena, zd_slice stem, const char *qualifier)
{
    stem.len--;
    ptrdiff_t len = length_before(stem, qualifier);
    return zd_arena_copy(arena, stem.data, len > 1 ? (size_t)len - 1 : stem.len);
}

static zd_database_draft *draft_for(zd_database_drafts *drafts, const char *topics,
                                    const char *qualifier, const char *origin)
{
    ZD_EACH (draft, *drafts)
        if (strcmp(draft->topics.items[0], topics) == 0 && strcmp(draft->qualifier, qualifier) == 0)
            return draft;
    zd_database_draft *draft = ZD_PUSH(
        *drafts, (zd_database_draft){.origin = origin, .qualifier = qualifier, .prefix = ""});
    ZD_PUSH(draft->topics, topics);
    return draft;
}

static void add_rows_topic(zd_database_drafts *drafts, const zd_seen_topic *topic, zd_arena *arena)
{
    ptrdiff_t len = stem_length(topic);
    const char *topics = len > 0 ? pattern_for(arena, topic->name, (size_t)len) : topic->name;
    ZD_EACH (table, topic->tables) {
        const char *qualifier = zd_seen_qualifier(table);
        const char *origin =
            len > 0 ? origin_of(arena, (zd_slice){topic->name, (size_t)len}, qualifier) : topics;
        zd_database_draft *draft = draft_for(drafts, topics, qualifier, origin);
        draft->misses_new_topics = len == 0;
        ZD_PUSH(draft->tables, table);
    }
}

bool zd_drafts_read_topic(const zd_database_drafts *drafts, const char *topic)
{
    /* Each pattern is the literal start of a name. */
    ZD_SCOPED(zd_buf_free) zd_buf whole = {0};
    zd_put_byte(&whole, '^');
    zd_put_pattern_literal(&whole, topic);
    ZD_EACH (draft, *drafts)
        ZD_EACH (each, draft->topics)
            if (**each == '^' ? zd_slice_starts(zd_buf_slice(&whole), zd_slice_of(*each))
                              : strcmp(*each, topic) == 0)
                return true;
    return false;
}

/* Without the schemas, only a name of Debezium's form, PREFIX.DATABASE.TABLE, suggests rows. */
static void add_avro_topic(zd_database_drafts *drafts, const zd_seen_topic *topic, zd_arena *arena)
{
    const char *first_dot = strchr(topic->name, '.'), *last_dot = strrchr(topic->name, '.');
    if (first_dot != last_dot && !zd_drafts_read_topic(drafts, topic->name))
        draft_for(drafts, pattern_for(arena, topic->name, (size_t)(last_dot - topic->name) + 1), "",
                  zd_arena_copy(arena, topic->name, (size_t)(first_dot - topic->name)));
}

/* Whether the drafts are different parts of one database, rather than two of the same name. */
static bool are_one_database(const zd_database_draft *a, const zd_database_draft *b)
{
    if (a->tables.count == 0 || b->tables.count == 0 || strcmp(a->qualifier, b->qualifier) != 0)
        return false;
    ZD_EACH (in_a, a->tables)
        ZD_EACH (in_b, b->tables)
            if ((*in_a)->server != (*in_b)->server ||
                strcmp((*in_a)->database, (*in_b)->database) != 0 ||
                strcmp((*in_a)->name, (*in_b)->name) == 0)
                return false;
    return true;
}

static void merge_parts(zd_database_drafts *drafts)
{
    size_t kept = 0;
    ZD_EACH (part, *drafts) {
        zd_database_draft *whole = drafts->items;
        while (whole < drafts->items + kept && !are_one_database(whole, part))
            whole++;
        if (whole == drafts->items + kept) {
            drafts->items[kept++] = *part;
            continue;
        }
        ZD_PUSH(whole->topics, part->topics.items[0]);
        ZD_EACH (table, part->tables)
            ZD_PUSH(whole->tables, *table);
        whole->misses_new_topics |= part->misses_new_topics;
        draft_free(part);
    }
    drafts->count = kept;
}

/* The database of an Avro topic that was not read is in its pattern, after the origin. */
static bool could_share_names(const zd_database_draft *a, const zd_database_draft *b)
{
    if (a->tables.count == 0 && b->tables.count == 0)
        return strcasecmp(strchr(a->topics.items[0], ']'), strchr(b->topics.items[0], ']')) == 0;
    return strcasecmp(a->qualifier, b->qualifier) == 0;
}

static bool is_prefix_taken(const zd_database_drafts *drafts, const zd_database_draft *draft,
                            const char *prefix)
{
    ZD_EACH (other, *drafts)
        if (strcasecmp(other->prefix, prefix) == 0 && could_share_names(other, draft))
            return true;
    return false;
}

static void give_prefix(const zd_database_drafts *drafts, zd_database_draft *draft, zd_arena *arena)
{
    ZD_SCOPED(zd_buf_free) zd_buf prefix = {0};
    zd_buf_printf(&prefix, "%s", isalpha((unsigned char)*draft->origin) ? "" : "source_");
    for (const char *c = draft->origin; *c; c++)
        zd_put_byte(&prefix, isalnum((unsigned char)*c) ? *c : '_');
    size_t len = prefix.len;
    zd_put_byte(&prefix, '_');
    for (size_t number = 2; is_prefix_taken(drafts, draft, zd_buf_text(&prefix)); number++) {
        prefix.len = len;
        zd_buf_printf(&prefix, "_%zu_", number);
    }
    draft->prefix = zd_arena_text(arena, zd_buf_text(&prefix));
}

/* Two servers may each have a database of one name. Their keys could collide, so their tables must
 * not become one. */
static void keep_names_apart(zd_database_drafts *drafts, zd_arena *arena)
{
    ZD_EACH (draft, *drafts)
        ZD_EACH (other, *drafts)
            if (other != draft && *draft->prefix == '\0' && could_share_names(draft, other))
                give_prefix(drafts, draft, arena);
}

zd_database_drafts zd_draft_databases(zd_survey *survey)
{
    zd_database_drafts drafts = {0};
    ZD_EACH (topic, survey->topics)
        if (topic->kind == ZD_TOPIC_ROWS)
            add_rows_topic(&drafts, topic, &survey->arena);
    ZD_EACH (topic, survey->topics)
        if (topic->kind == ZD_TOPIC_AVRO)
            add_avro_topic(&drafts, topic, &survey->arena);
    merge_parts(&drafts);
    keep_names_apart(&drafts, &survey->arena);
    return drafts;
}
