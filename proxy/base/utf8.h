#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of the character at `bytes`, or 0 if it is not well-formed (RFC 3629 section 4). */
size_t utf8_width(const char *bytes, size_t available);

/* True for well-formed UTF-8 without control characters. */
bool utf8_is_printable(const char *string);

static inline bool is_control(char c)
{
    return (unsigned char)c < 0x20 || c == 0x7f;
}
