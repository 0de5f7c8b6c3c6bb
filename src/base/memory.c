/* Allocation that exits when memory runs out, and arenas. */
#include "zipperd/base/memory.h"

#include "zipperd/base/log.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t block_bytes = 64 * ZD_KIB;

struct zd_arena_block {
    struct zd_arena_block *older;
    size_t size, used;
    alignas(max_align_t) char data[];
};

static void *or_exit(void *memory)
{
    if (memory == NULL) {
        zd_log_fatal("out of memory; lower memory_mb or give the process more");
        _Exit(ZD_EXIT_FAILED);
    }
    return memory;
}

void *zd_alloc(size_t count, size_t size)
{
    return or_exit(calloc(ZD_MAX(count, 1), size));
}

void *zd_realloc(void *memory, size_t count, size_t size)
{
    return or_exit(reallocarray(memory, ZD_MAX(count, 1), size));
}

char *zd_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    return or_exit(len < 0 ? NULL : text);
}

void zd_text_free(char **text)
{
    free(*text);
    *text = NULL;
}

void zd_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    for (const char *at = items; count > 1 && at < (char *)items + (count - 1) * size; at += size) {
        if (compare(at, at + size) > 0) {
            qsort(items, count, size, compare);
            return;
        }
    }
}

static char *arena_take(zd_arena *arena, size_t bytes)
{
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct zd_arena_block *block = arena->blocks;
    if (block == NULL || block->size - block->used < bytes) {
        /* Blocks grow with the arena, since there may be thousands of small ones. */
        size_t size = ZD_MAX(bytes, ZD_MIN(2 * arena->used + 256, block_bytes));
        block = or_exit(malloc(sizeof *block + size));
        *block = (struct zd_arena_block){.older = arena->blocks, .size = size};
        arena->blocks = block;
    }
    arena->used += bytes;
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *zd_arena_alloc(zd_arena *arena, size_t count, size_t size)
{
    return memset(arena_take(arena, count * size), 0, count * size);
}

char *zd_arena_copy(zd_arena *arena, const void *data, size_t len)
{
    char *copy = arena_take(arena, len + 1);
    if (len > 0)
        memcpy(copy, data, len);
    copy[len] = '\0';
    return copy;
}

char *zd_arena_text(zd_arena *arena, const char *text)
{
    return zd_arena_copy(arena, text, strlen(text));
}

void zd_arena_absorb(zd_arena *whole, zd_arena *part)
{
    /* The blocks go behind the newest one, so that its free room is still used. */
    struct zd_arena_block **link = whole->blocks ? &whole->blocks->older : &whole->blocks;
    while (part->blocks != NULL) {
        struct zd_arena_block *block = part->blocks;
        part->blocks = block->older;
        block->older = *link;
        *link = block;
    }
    whole->used += part->used;
    part->used = 0;
}

void zd_arena_reset(zd_arena *arena)
{
    size_t used = arena->used;
    if (arena->blocks != NULL && (arena->blocks->older || arena->blocks->size > block_bytes)) {
        zd_arena_free(arena);
        arena_take(arena, ZD_MIN(2 * used, block_bytes));
    }
    if (arena->blocks != NULL)
        arena->blocks->used = 0;
    arena->used = 0;
}

void zd_arena_free(zd_arena *arena)
{
    while (arena->blocks != NULL) {
        struct zd_arena_block *block = arena->blocks;
        arena->blocks = block->older;
        free(block);
    }
    arena->used = 0;
}
