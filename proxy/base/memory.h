/* Allocation that cannot fail (the process aborts instead) and frees that wipe. */
#pragma once

#include <stddef.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Returns `pointer`, or aborts if it is NULL. For library calls that fail only for lack of memory. */
__attribute__((returns_nonnull)) void *must_have(void *pointer);

/* Zeroed. */
__attribute__((returns_nonnull)) void *memory_new(size_t count, size_t size);

/* realloc() and free() that leave no copy behind. They take any pointer from malloc(), or NULL. */
__attribute__((returns_nonnull)) void *memory_resize(void *pointer, size_t size);
void memory_free(void *pointer);

/* Makes room for one more element in an array that holds `count` and only ever grew through this call. */
__attribute__((returns_nonnull)) void *memory_grow(void *array, size_t count, size_t size);

/* NULL for NULL. */
char *string_copy(const char *string);
__attribute__((returns_nonnull)) char *string_join(const char *start, const char *end);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *string_format(const char *format, ...);
void string_release(char **string);
#define OWNED_STRING CLEANUP(string_release) char *

/* Many small pieces that are freed together, without malloc's 32 bytes for each. It starts zeroed. */

struct arena {
    struct arena_block *blocks;
    size_t left; /* in the first block */
};

/* Zeroed, and aligned for pointers and 64-bit integers. */
__attribute__((returns_nonnull)) void *arena_array(struct arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) char *arena_bytes(struct arena *arena, size_t count);
void arena_free(struct arena *arena);
