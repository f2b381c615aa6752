#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 1000 }; /* a token fits, and glibc serves this size from its fastest cache */

void text_free(struct text *text)
{
    if (text->data)
        explicit_bzero(text->data, text->length); /* what lay beyond was wiped when it was cut off */
    free(text->data);
    *text = (struct text){ 0 };
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

void text_grow(struct text *text, size_t needed)
{
    size_t doubled = text->data ? text->capacity * 2 : FIRST_CAPACITY;
    text->capacity = needed > doubled ? needed : doubled;
    text->data = memory_resize(text->data, text->capacity);
}

void text_truncate(struct text *text, size_t length)
{
    if (length >= text->length)
        return;
    explicit_bzero(text->data + length, text->length - length);
    text->length = length;
}

static void drop_front(struct text *text, size_t count)
{
    if (count == 0)
        return;
    memmove(text->data, text->data + count, text->length - count);
    text_truncate(text, text->length - count);
}

void text_drop_byte_order_mark(struct text *text)
{
    if (starts_with(text_string(text), "\ufeff"))
        drop_front(text, strlen("\ufeff"));
}

void text_trim(struct text *text)
{
    size_t end = text->length;
    while (end > 0 && isspace((unsigned char)text->data[end - 1]))
        end--;
    text_truncate(text, end);
    drop_front(text, strspn(text_string(text), " \t\r\n\v\f"));
}

bool is_visible_word(const char *string)
{
    const char *at = string;
    while (*at > ' ' && *at <= '~')
        at++;
    return at > string && !*at;
}

void text_add_header_safe(struct text *text, const char *string)
{
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        if (*at > ' ' && *at <= '~' && *at != '%')
            text_add_bytes(text, at, 1);
        else
            text_add_format(text, "%%%02X", *at);
}

void text_add_integer(struct text *text, int64_t number)
{
    char digits[sizeof "-9223372036854775808"];
    char *at = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do /* snprintf() takes five times as long, and every token has several */
        *--at = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (number < 0)
        *--at = '-';
    text_add_bytes(text, at, (size_t)(digits + sizeof digits - at));
}

void text_add_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    text_add_bytes(text, must_have(length < 0 ? NULL : formatted), (size_t)length);
    memory_free(formatted);
}
