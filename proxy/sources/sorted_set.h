/* Borrowed pointers, in an order. Moving some thousands of them to make room takes microseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It starts zeroed but for `order`, by which an item must not change while it is in the set. */
struct sorted_set {
    int (*order)(const void *a, const void *b); /* of two items */
    void **items;
    size_t count;
    size_t capacity;
};

/* The place of the first item that `order(item, key)` does not put before the key. */
size_t sorted_set_place(const struct sorted_set *set, const void *key,
                        int (*order)(const void *item, const void *key));

/* Adds or removes the item, unless that is how things stand. */
void sorted_set_include(struct sorted_set *set, void *item, bool included);

static inline void *sorted_set_at(const struct sorted_set *set, size_t place)
{
    return place < set->count ? set->items[place] : NULL;
}

static inline void *sorted_set_last(const struct sorted_set *set)
{
    return sorted_set_at(set, set->count - 1);
}

void sorted_set_free(struct sorted_set *set);
