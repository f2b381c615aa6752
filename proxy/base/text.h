/* A growing byte string. It starts zeroed, always ends in NUL, and is wiped when it moves or is freed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

struct text {
    char *data;
    size_t length;
    size_t capacity;
};

#define OWNED_TEXT CLEANUP(text_free) struct text

void text_free(struct text *text);

/* Never NULL. */
const char *text_string(const struct text *text);

void text_grow(struct text *text, size_t needed); /* for text_extend() */

/* Lengthens the text by `count` bytes and returns them, for the caller to fill. */
static inline char *text_extend(struct text *text, size_t count)
{
    if (!text->data || count >= text->capacity - text->length)
        text_grow(text, text->length + count + 1);
    char *added = text->data + text->length;
    text->length += count;
    added[count] = '\0';
    return added;
}

void text_truncate(struct text *text, size_t length);
void text_drop_byte_order_mark(struct text *text);
void text_trim(struct text *text);

/* Percent-encodes '%' and all that is not visible ASCII. */
void text_add_header_safe(struct text *text, const char *string);
void text_add_integer(struct text *text, int64_t number);
PRINTF_LIKE(2) void text_add_format(struct text *text, const char *format, ...);

static inline void text_add_bytes(struct text *text, const void *bytes, size_t count)
{
    char *added = text_extend(text, count);
    if (count > 0)
        memcpy(added, bytes, count);
}

static inline void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

/* True for one or more visible ASCII characters, which are safe in an HTTP header. */
bool is_visible_word(const char *string);

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* True if it opens with a quote, straight or curly, as a value does that was written for a shell. */
static inline bool is_quoted(const char *string)
{
    return *string == '"' || *string == '\'' || starts_with(string, "\u201c") ||
           starts_with(string, "\u2018");
}

#define IN_QUOTES "is in quotes; remove them"

/* Either may be NULL. */
static inline bool same_string(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}
