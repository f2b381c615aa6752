#include "base/string_list.h"

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        memory_free(list->items[i]);
    memory_free(list->items);
    *list = (struct strings){ 0 };
}

void strings_take(struct strings *list, char *string)
{
    list->items = memory_grow(list->items, list->count, sizeof string);
    list->items[list->count++] = string;
}

void strings_add(struct strings *list, const char *string)
{
    strings_take(list, string_copy(string));
}

void strings_add_all(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

void strings_add_split(struct strings *list, const char *string, const char *separators)
{
    for (string += strspn(string, separators); *string; string += strspn(string, separators)) {
        size_t length = strcspn(string, separators);
        strings_take(list, must_have(strndup(string, length)));
        string += length;
    }
}

bool strings_contain(const struct strings *list, const char *string)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], string) == 0)
            return true;
    return false;
}

bool strings_same_set(const struct strings *a, const struct strings *b)
{
    bool same = a->count == b->count;
    OWNED_STRING_INDEX index = { 0 };
    for (size_t i = 0; same && i < b->count; i++)
        string_index_add(&index, b->items, i);
    for (size_t i = 0; same && i < a->count; i++)
        same = string_index_find(&index, b->items, a->items[i]) != SIZE_MAX;
    return same;
}

void strings_join(const struct strings *list, const char *separator, struct text *out)
{
    for (size_t i = 0; i < list->count; i++) {
        text_add(out, i ? separator : "");
        text_add(out, list->items[i]);
    }
}

/* FNV-1a, which has no secret: an unauthenticated caller's list must be short. */
static size_t hash_of(const char *string)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001b3;
    return (size_t)(hash ^ hash >> 32);
}

static uint32_t *slot_for(const struct string_index *index, char *const *items, const char *string)
{
    size_t mask = index->capacity - 1;
    size_t at = hash_of(string) & mask;
    while (index->slots[at] && strcmp(items[index->slots[at] - 1], string) != 0)
        at = (at + 1) & mask;
    return &index->slots[at];
}

static void grow(struct string_index *index, char *const *items)
{
    struct string_index old = *index;
    index->capacity = old.capacity ? old.capacity * 2 : 16;
    index->slots = memory_new(index->capacity, sizeof *index->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *slot_for(index, items, items[old.slots[i] - 1]) = old.slots[i];
    memory_free(old.slots);
}

size_t string_index_add(struct string_index *index, char *const *items, size_t place)
{
    if (index->count * 5 >= index->capacity * 4)
        grow(index, items);
    uint32_t *slot = slot_for(index, items, items[place]);
    if (!*slot) {
        *slot = (uint32_t)place + 1;
        index->count++;
    }
    return *slot - 1;
}

size_t string_index_find(const struct string_index *index, char *const *items, const char *string)
{
    return index->count > 0 ? (size_t)*slot_for(index, items, string) - 1 : SIZE_MAX;
}

void string_index_free(struct string_index *index)
{
    memory_free(index->slots);
    *index = (struct string_index){ 0 };
}
