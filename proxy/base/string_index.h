/* Finds repeats in a list of strings as it grows, in constant time for each. It starts zeroed. */
#pragma once

#include "base/text.h"

struct string_index {
    uint32_t *slots; /* each a place in the list plus one, or 0 */
    size_t capacity;
    size_t count;
};

#define OWNED_STRING_INDEX CLEANUP(string_index_free) struct string_index

/* Returns the place of an equal string that was added before; or else adds this one, and returns `place`. */
size_t string_index_add(struct string_index *index, char *const *items, size_t place);
void string_index_free(struct string_index *index);
