/* Finds, among many patterns, those whose head (the part before any '*') is the start of a value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct head {
    const char *text; /* borrowed, and not terminated */
    size_t length;
    size_t rule;
};

/* It starts zeroed. */
struct heads {
    struct head *items;
    size_t count;
};

void heads_add(struct heads *heads, struct head head);
void heads_sort(struct heads *heads); /* after the last add */
void heads_free(struct heads *heads);

/* Sets `marks[rule]` for each head that `value` starts with. */
void heads_mark(const struct heads *heads, const char *value, bool *marks);
