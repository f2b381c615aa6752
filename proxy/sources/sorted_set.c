#include "sources/sorted_set.h"

#include <string.h>

#include "base/memory.h"

size_t sorted_set_place(const struct sorted_set *set, const void *key,
                        int (*order)(const void *item, const void *key))
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (order(set->items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void sorted_set_include(struct sorted_set *set, void *item, bool included)
{
    size_t place = sorted_set_place(set, item, set->order);
    if ((sorted_set_at(set, place) == item) == included)
        return;
    if (included && set->count == set->capacity) {
        set->capacity = 2 * set->capacity + 16;
        set->items = memory_resize(set->items, set->capacity * sizeof(void *));
    }
    void **at = set->items + place;
    if (included) {
        memmove(at + 1, at, (set->count++ - place) * sizeof(void *));
        *at = item;
    } else {
        memmove(at, at + 1, (--set->count - place) * sizeof(void *));
    }
}

void sorted_set_free(struct sorted_set *set)
{
    memory_free(set->items);
    *set = (struct sorted_set){ .order = set->order };
}
