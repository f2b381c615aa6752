#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *must_have(void *pointer)
{
    if (!pointer) {
        (void)fputs("token-issuer-proxy: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *memory_new(size_t count, size_t size)
{
    return must_have(calloc(count ? count : 1, size));
}

/* For those that use a block's whole usable size. Inlined beside the allocation, _FORTIFY_SOURCE=3 would know
 * the size that was asked for, and abort. */
#define NEVER_INLINED __attribute__((noinline))

NEVER_INLINED void *memory_resize(void *pointer, size_t size)
{
    size_t held = pointer ? malloc_usable_size(pointer) : 0;
    void *moved = must_have(malloc(size ? size : 1));
    if (pointer)
        memcpy(moved, pointer, held < size ? held : size);
    memory_free(pointer);
    return moved;
}

void *memory_grow(void *array, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0; /* the capacity is the next power of two */
    return full ? memory_resize(array, (count ? count * 2 : 1) * size) : array;
}

NEVER_INLINED void memory_free(void *pointer)
{
    if (!pointer)
        return;
    explicit_bzero(pointer, malloc_usable_size(pointer));
    free(pointer);
}

char *string_copy(const char *string)
{
    return string ? must_have(strdup(string)) : NULL;
}

char *string_join(const char *start, const char *end)
{
    char *joined = must_have(malloc(strlen(start) + strlen(end) + 1));
    stpcpy(stpcpy(joined, start), end);
    return joined;
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *string = NULL;
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    return must_have(length < 0 ? NULL : string);
}

void string_release(char **string)
{
    memory_free(*string);
    *string = NULL;
}

enum { BLOCK_SIZE = 32 * 1024, LARGEST_SHARED = BLOCK_SIZE / 16 };

struct arena_block {
    struct arena_block *next;
    _Alignas(int64_t) char bytes[];
};

static char *add_block(struct arena_block **place, size_t size)
{
    struct arena_block *block = memory_new(1, sizeof *block + size);
    block->next = *place;
    *place = block;
    return block->bytes;
}

static char *take(struct arena *arena, size_t size, size_t alignment)
{
    if (!arena->blocks || (size <= LARGEST_SHARED && size > arena->left)) {
        add_block(&arena->blocks, BLOCK_SIZE);
        arena->left = BLOCK_SIZE;
    }
    if (size > LARGEST_SHARED)
        return add_block(&arena->blocks->next, size);
    arena->left = (arena->left - size) / alignment * alignment;
    return arena->blocks->bytes + arena->left;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    return take(arena, count * size, _Alignof(int64_t));
}

char *arena_bytes(struct arena *arena, size_t count)
{
    return take(arena, count, 1);
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        memory_free(block);
    }
    *arena = (struct arena){ 0 };
}
