/* Typed fields of one object in the trust file, with mistakes noted by their path. */
#pragma once

#include "base/json.h"

enum presence { OPTIONAL, REQUIRED };

struct trust_reader {
    json_object *object;
    char place[32]; /* such as "rules[2]"; empty at the top */
    struct strings *mistakes;
};

/* `key` may be NULL for the object itself. */
PRINTF_LIKE(3)
void reader_mistake(const struct trust_reader *reader, const char *key, const char *format, ...);

/* False unless it is an object. Each key that is not in the NULL-terminated `known` is a mistake. */
bool reader_expect_keys(const struct trust_reader *reader, const char *const *known);

/* A string of one line with no space at either end: borrowed, or NULL. */
const char *reader_text(const struct trust_reader *reader, const char *key, json_object *value);

/* The same for the member `key`, as a new string. */
char *reader_string(const struct trust_reader *reader, const char *key, enum presence presence);

/* A list of at least one such string. */
void reader_strings(const struct trust_reader *reader, const char *key, enum presence presence,
                    struct strings *out);
