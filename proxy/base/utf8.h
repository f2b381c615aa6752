#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of the character at `bytes`, or 0 if it is not well-formed (RFC 3629 section 4). */
size_t utf8_width(const char *bytes, size_t available);

/* Writes up to four bytes, and returns how many. */
size_t utf8_encode(unsigned code_point, char *out);

/* True for well-formed UTF-8 without ASCII's control characters: what a setting may hold. */
bool utf8_is_printable(const char *string);

/* The code point at `at` if it can steer a terminal or end a line (C0, DEL, C1, U+2028, U+2029), else 0. */
unsigned utf8_control(const char *at);

/* True for well-formed UTF-8 with none of those. */
bool utf8_is_inert(const char *string);

/* Makes it so, with a space for each control character and each broken byte. */
void utf8_make_inert(char *string);

static inline bool is_control(char c)
{
    return (unsigned char)c < 0x20 || c == 0x7f;
}
