/* A list that owns its strings. It starts zeroed. */
#pragma once

#include "base/text.h"

struct strings {
    char **items;
    size_t count;
};

#define OWNED_STRINGS CLEANUP(strings_free) struct strings

void strings_free(struct strings *list);
void strings_add(struct strings *list, const char *string);
void strings_take(struct strings *list, char *string); /* one from malloc() */
void strings_add_all(struct strings *list, const struct strings *more);

/* Adds each non-empty piece of `string` between any of the `separators`. */
void strings_add_split(struct strings *list, const char *string, const char *separators);

bool strings_contain(const struct strings *list, const char *string);
bool strings_same_set(const struct strings *a, const struct strings *b); /* for lists without repeats */
void strings_join(const struct strings *list, const char *separator, struct text *out);

/* Finds repeats in a list of strings as it grows, in constant time for each. It starts zeroed. */

struct string_index {
    uint32_t *slots; /* each a place in the list plus one, or 0 */
    size_t capacity;
    size_t count;
};

#define OWNED_STRING_INDEX CLEANUP(string_index_free) struct string_index

/* Returns the place of an equal string that was added before; or else adds this one, and returns `place`. */
size_t string_index_add(struct string_index *index, char *const *items, size_t place);
size_t string_index_find(const struct string_index *index, char *const *items,
                         const char *string); /* or SIZE_MAX */
void string_index_free(struct string_index *index);
