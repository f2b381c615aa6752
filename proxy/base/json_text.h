/* Walks JSON text in place, which costs no memory. Only for text that json_scan() has passed.
 * A value is a pointer to its first character; NULL stands for one that is absent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/text.h"

/* By its first character: '{', '[', '"', 't' or 'f'. */
static inline bool json_text_is(const char *value, char first)
{
    return value && *value == first;
}

const char *json_text_end(const char *value);

/* Skips white space, commas and colons: to a value, a key or a closing bracket. */
const char *json_text_token(const char *at);

/* The items of an array are its elements; those of an object are its keys and values in turn. */
const char *json_text_first(const char *container);
const char *json_text_next(const char *item);
size_t json_text_count(const char *container);

/* These take NULL and values of any type. Names and words are compared as written, without decoding. */
const char *json_text_member(const char *object, const char *name); /* the first; NULL if absent or null */
bool json_text_equals(const char *value, const char *word);
char *json_text_string(const char *value); /* a new string, or NULL */
int json_text_natural(const char *value);  /* a whole number from 0 to INT_MAX, or else -1 */

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare
#define JSON_TEXT_ELEMENTS(element, array) \
    for (const char *element = json_text_first_of(array, '['); element; element = json_text_next(element))

/* A key's value is json_text_next(key). */
#define JSON_TEXT_MEMBERS(key, object) \
    for (const char *key = json_text_first_of(object, '{'); key; key = json_text_next(json_text_next(key)))
// NOLINTEND(bugprone-macro-parentheses)

static inline const char *json_text_first_of(const char *value, char bracket)
{
    return json_text_is(value, bracket) ? json_text_first(value) : NULL;
}

void json_text_write(const char *value, struct text *out); /* as it is written */

/* The bytes that json_text_decode() needs, at most. */
size_t json_text_room(const char *string);

/* Both return the string, in which a lone surrogate has become U+FFFD. */
char *json_text_decode(const char *string, char *out);
char *json_text_copy(const char *string);

/* Reads the \u escape at `*at`, or the pair that starts there. The result may be a lone surrogate. */
unsigned json_text_code_point(const char **at);

static inline bool is_surrogate(unsigned code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* Checks JSON text against RFC 8259 and our limits, before anything is built from it. json-c's parser is not
 * used: even in strict mode it takes NaN, single-quoted keys and broken UTF-8, cuts keys at \u0000, hides
 * repeated keys, and reads lone surrogates and some proper pairs as U+FFFD. */

enum { JSON_MAX_DEPTH = 32 };

struct json_scan {
    size_t max_values;
    bool refuse_repeated_keys;
    bool refuse_lone_surrogates;

    bool cut_short; /* out: more bytes could have made it valid */
};

/* Passes text that is one object. The error has the line and the cause. */
MUST_CHECK bool json_scan(struct json_scan *scan, const struct text *text, struct error *error);
