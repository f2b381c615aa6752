#include "trust/heads.h"

#include <stdlib.h>
#include <string.h>

static int as_in_a_dictionary(const void *first, const void *second)
{
    const struct head *a = first;
    const struct head *b = second;
    int order = memcmp(a->text, b->text, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

void heads_sort(struct heads *heads)
{
    if (heads->count > 0)
        qsort(heads->items, heads->count, sizeof *heads->items, as_in_a_dictionary);
}

/* The first from `low` up to `high` whose byte at `depth` is at least `byte`, or else `high`. */
static size_t first_from(const struct heads *heads, size_t low, size_t high, size_t depth, int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((unsigned char)heads->items[middle].text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void heads_mark(const struct heads *heads, const char *value, bool *marks)
{
    /* Those from `low` up to `high` start with `depth` bytes of the value. Any that end there come first. */
    size_t low = 0;
    size_t high = heads->count;
    for (size_t depth = 0; low < high; depth++) {
        for (; low < high && heads->items[low].length == depth; low++)
            marks[heads->items[low].rule] = true;
        int byte = (unsigned char)value[depth];
        if (!byte)
            break;
        low = first_from(heads, low, high, depth, byte);
        high = first_from(heads, low, high, depth, byte + 1);
    }
}
