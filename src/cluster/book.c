#include "book.h"

#include <stdlib.h>

static int compare_places(const zd_cursor *a, const zd_cursor *b)
{
    if (a->table_id != b->table_id)
        return ZD_COMPARE(a->table_id, b->table_id);
    return a->partition != b->partition ? ZD_COMPARE(a->partition, b->partition)
                                        : strcmp(a->topic, b->topic);
}

/* Sets where it is, or else where it would go. */
static bool search(const zd_book *book, const zd_cursor *like, size_t *at)
{
    *at = 0;
    for (size_t above = book->cursors.count; *at < above;) {
        size_t middle = (*at + above) / 2;
        if (compare_places(&book->cursors.items[middle], like) < 0)
            *at = middle + 1;
        else
            above = middle;
    }
    return *at < book->cursors.count && compare_places(&book->cursors.items[*at], like) == 0;
}

const zd_cursor *zd_book_find(const zd_book *book, const zd_cursor *like)
{
    size_t at;
    return search(book, like, &at) ? &book->cursors.items[at] : NULL;
}

const zd_cursor *zd_book_note(zd_book *book, const zd_cursor *news)
{
    size_t at;
    bool known = search(book, news, &at);
    zd_cursor own = *news;
    own.topic = known ? book->cursors.items[at].topic : zd_arena_text(&book->topics, news->topic);
    if (!known)
        return ZD_PUSH_AT(book->cursors, at, own);

    zd_cursor *cursor = &book->cursors.items[at];
    if (news->source > cursor->source)
        *cursor = own;
    if (news->source != cursor->source)
        return cursor;
    cursor->next = ZD_MAX(cursor->next, news->next);
    cursor->logged = ZD_MAX(cursor->logged, news->logged);
    if (news->last > cursor->last) {
        cursor->last = news->last;
        cursor->last_digest = news->last_digest;
    }
    return cursor;
}

void zd_book_free(zd_book *book)
{
    free(book->cursors.items);
    zd_arena_free(&book->topics);
    *book = (zd_book){0};
}
