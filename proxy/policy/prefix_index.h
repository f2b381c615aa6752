/* Items filed under the text that a value must start with, so that a value meets few of them in full. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct prefix {
    const char *text; /* borrowed, and not terminated */
    uint32_t length;
    uint32_t group; /* a search is within one */
    size_t item;
};

/* It starts zeroed. Add all, then sort it, then search it. */
struct prefix_index {
    struct prefix *entries;
    size_t count;
};

void prefix_index_add(struct prefix_index *index, struct prefix prefix);
void prefix_index_sort(struct prefix_index *index);

/* The entries from `low` up to `high` start with `depth` bytes of the value. */
struct prefix_search {
    const struct prefix *low, *high;
    const char *value;
    size_t depth;
};

struct prefix_search prefix_search(const struct prefix_index *index, uint32_t group, const char *value);

/* The next entry that the value starts with, shortest first; or NULL. */
const struct prefix *prefix_next(struct prefix_search *search);
