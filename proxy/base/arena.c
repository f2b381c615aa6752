#include "base/arena.h"

#include <stdint.h>

#include "base/memory.h"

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
