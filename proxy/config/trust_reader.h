/* Typed fields of one object in the trust file, with errors noted by their path. It reads the text in
 * place: as json-c's objects, a file could take eighty times its size. */
#pragma once

#include "base/error.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "base/string_list.h"

enum presence { OPTIONAL, REQUIRED };

enum { READER_MAX_KEYS = 16 };

struct trust_reader {
    const char *object; /* this and all other values are JSON text */
    char place[32];     /* such as "rules[2]"; empty at the top */
    struct strings *errors;
    struct arena *arena; /* owns every string and list that is returned */
    const char *const *known;
    const char *values[READER_MAX_KEYS]; /* of the known keys */
};

/* `key` may be NULL for the object itself. */
PRINTF_LIKE(3)
void reader_error(const struct trust_reader *reader, const char *key, const char *format, ...);

/* Call this first. False unless it is an object. Each key that is not in the NULL-terminated `known` is a
 * problem. */
bool reader_expect_keys(struct trust_reader *reader, const char *const *known);

/* NULL if it is absent. */
const char *reader_value(const struct trust_reader *reader, const char *key);

/* Any string; NULL for another type. */
char *reader_decode(const struct trust_reader *reader, const char *value);

/* What keeps that from being one line with no space at either end, or NULL. */
const char *text_error(const char *text);

/* Such a line from the member `key`, or NULL. */
char *reader_string(const struct trust_reader *reader, const char *key, enum presence presence);

/* A list of at least one such string, less its repeats. */
struct strings reader_strings(const struct trust_reader *reader, const char *key, enum presence presence);
