/* Compact JSON, appended to a text. Commas are put in by looking at what came before. */
#pragma once

#include "base/string_list.h"

/* Quoted and escaped. Broken UTF-8 becomes U+FFFD. Like Go's encoder, which NVCF's clients are used to, it
 * escapes < > & and the Unicode line separators. It also escapes the C1 controls, which steer terminals. */
void json_write_string(struct text *out, const char *string);

/* Starts a member: the caller writes the value. */
void json_write_name(struct text *out, const char *name);

/* Starts an array element: the caller writes the value. */
void json_write_element(struct text *out);

/* A NULL value is written as null. */
void json_write_member(struct text *out, const char *name, const char *value);
void json_write_list_member(struct text *out, const char *name, const struct strings *list);
void json_write_integer_member(struct text *out, const char *name, int64_t value);
void json_write_boolean_member(struct text *out, const char *name, bool value);
