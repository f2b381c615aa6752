/* Finds, among many patterns, those whose head (the part before any '*') is the start of a value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct head {
    const char *text; /* borrowed, and not terminated */
    uint32_t length;
    uint32_t rule;
};

/* The items are borrowed. */
struct heads {
    struct head *items;
    size_t count;
};

void heads_sort(struct heads *heads); /* before heads_mark() */

/* Sets `marks[rule]` for each head that `value` starts with. */
void heads_mark(const struct heads *heads, const char *value, bool *marks);
