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

void strings_join(const struct strings *list, const char *separator, struct text *out)
{
    for (size_t i = 0; i < list->count; i++) {
        text_add(out, i ? separator : "");
        text_add(out, list->items[i]);
    }
}
