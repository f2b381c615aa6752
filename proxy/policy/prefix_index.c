#include "policy/prefix_index.h"

#include <stdlib.h>

#include "base/text.h"

void prefix_index_add(struct prefix_index *index, struct prefix prefix)
{
    index->entries = memory_grow(index->entries, index->count, sizeof prefix);
    index->entries[index->count++] = prefix;
}

/* By group, and then as a dictionary is. */
static int in_order(const void *first, const void *second)
{
    const struct prefix *a = first;
    const struct prefix *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    int order = memcmp(a->text, b->text, a->length < b->length ? a->length : b->length);
    order = order ? order : (a->length > b->length) - (a->length < b->length);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

void prefix_index_sort(struct prefix_index *index)
{
    if (index->count > 0)
        qsort(index->entries, index->count, sizeof *index->entries, in_order);
}

/* The first entry left that has at least `key`: as its group, or else as its byte at the search's depth. */
static const struct prefix *first_from(const struct prefix_search *search, bool by_group, uint32_t key)
{
    const struct prefix *low = search->low;
    for (const struct prefix *high = search->high; low != high;) {
        const struct prefix *middle = low + (high - low) / 2;
        if ((by_group ? middle->group : (unsigned char)middle->text[search->depth]) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void narrow(struct prefix_search *search, bool by_group, uint32_t key)
{
    search->low = first_from(search, by_group, key);
    search->high = first_from(search, by_group, key + 1);
}

struct prefix_search prefix_search(const struct prefix_index *index, uint32_t group, const char *value)
{
    struct prefix_search search = { index->entries, index->count ? index->entries + index->count : NULL,
                                    value, 0 };
    narrow(&search, true, group);
    return search;
}

const struct prefix *prefix_next(struct prefix_search *search)
{
    /* Those that end at this depth come first. At the value's NUL, none is left. */
    for (; search->low != search->high; search->depth++) {
        if (search->low->length == search->depth)
            return search->low++;
        narrow(search, false, (unsigned char)search->value[search->depth]);
    }
    return NULL;
}
