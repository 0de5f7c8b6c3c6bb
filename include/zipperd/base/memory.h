/* Allocation. Running out of memory ends the process: the state survives any crash. */
#pragma once

#include "zipperd/base/error.h"

#include <stddef.h>

#define ZD_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ZD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ZD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define ZD_KIB ((size_t)1 << 10)
#define ZD_MIB ((size_t)1 << 20)

/* Releases a local variable when it goes out of scope. */
#define ZD_SCOPED(release) __attribute__((cleanup(release)))

/* Zeroed. */
void *zd_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *zd_realloc(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *zd_format(const char *format, ...) ZD_PRINTF(1, 2) __attribute__((returns_nonnull));
void zd_text_free(char **text);

/* Starts to load memory into the processor's cache, or the first 4 KiB of it. */
static inline void zd_prefetch(const void *start, size_t bytes)
{
    enum { line_bytes = 64 };
    for (size_t at = 0; at < ZD_MIN(bytes, 4 * ZD_KIB); at += line_bytes)
        __builtin_prefetch((const char *)start + at);
}

/* A growing array of any type. Zero is an empty list; free(list.items) releases it. */
#define ZD_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends an item and returns its address, which is valid until the next push. */
#define ZD_PUSH(list, ...)                                                                    \
    __extension__({                                                                           \
        if ((list).count == (list).capacity) {                                                \
            (list).capacity = (list).capacity ? 2 * (list).capacity : 8;                      \
            (list).items =                                                                    \
                zd_realloc((list).items, (list).capacity, sizeof(__typeof__(*(list).items))); \
        }                                                                                     \
        (list).items[(list).count] = __VA_ARGS__;                                             \
        &(list).items[(list).count++];                                                        \
    })

/* Like ZD_PUSH, but inserts the item at an index. */
#define ZD_PUSH_AT(list, index, item)                                              \
    __extension__({                                                                \
        ZD_PUSH(list, item);                                                       \
        memmove((list).items + (index) + 1, (list).items + (index),                \
                ((list).count - 1 - (index)) * sizeof(__typeof__(*(list).items))); \
        (list).items[index] = (item);                                              \
        &(list).items[index];                                                      \
    })

/* Points `item` at each item of anything that has `items` and `count`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared. */
#define ZD_EACH(item, list)                              \
    for (__typeof__(&*(list).items) item = (list).items; \
         (item) != NULL && (item) < (list).items + (list).count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define ZD_SORT(list, compare) \
    zd_sort((list).items, (list).count, sizeof(__typeof__(*(list).items)), compare)
#define ZD_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The first index below `count` for which `is_less` is false, or `count`. `is_less` is an
 * expression in `index` that is true for some leading indexes and false for all the others. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is a name being declared. */
#define ZD_LOWER_BOUND(index, count, is_less)         \
    __extension__({                                   \
        size_t low_ = 0;                              \
        for (size_t high_ = (count); low_ < high_;) { \
            size_t index = (low_ + high_) / 2;        \
            if (is_less)                              \
                low_ = (index) + 1;                   \
            else                                      \
                high_ = (index);                      \
        }                                             \
        low_;                                         \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

/* qsort, but quick on items that are in order already. An empty list may be NULL. */
void zd_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* Many allocations with one lifetime. Zero is an empty arena. */
typedef struct {
    struct zd_arena_block *blocks;
    size_t used; /* bytes handed out */
} zd_arena;

/* Zeroed. */
void *zd_arena_alloc(zd_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
/* The copy ends with a NUL. */
char *zd_arena_copy(zd_arena *arena, const void *data, size_t len) __attribute__((returns_nonnull));
char *zd_arena_text(zd_arena *arena, const char *text) __attribute__((returns_nonnull));
/* Moves the contents of `part`, which keep their addresses, into `whole`. */
void zd_arena_absorb(zd_arena *whole, zd_arena *part);
/* Discards the contents, but keeps one block for reuse. */
void zd_arena_reset(zd_arena *arena);
void zd_arena_free(zd_arena *arena);
