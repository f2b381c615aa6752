/* Many small pieces that are freed together, without malloc's 32 bytes for each. It starts zeroed. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    size_t left; /* in the first block */
};

/* Zeroed, and aligned for pointers and 64-bit integers. */
__attribute__((returns_nonnull)) void *arena_array(struct arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) char *arena_bytes(struct arena *arena, size_t count);
void arena_free(struct arena *arena);
