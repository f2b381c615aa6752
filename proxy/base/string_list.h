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
void strings_join(const struct strings *list, const char *separator, struct text *out);
