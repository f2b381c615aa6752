/* Typed fields of one object in the trust file, with errors noted by their path. It reads the text in
 * place: as json-c's objects, a file could take eighty times its size. */
#pragma once

#include "base/error.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "policy/policy.h"
#include "policy/template.h"

enum presence { OPTIONAL, REQUIRED };

enum { READER_MAX_KEYS = 20 };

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

/* Call this first. False unless it is an object. Each key that is not in the NULL-terminated `known` is an
 * error, but for "description". */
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

/* The same, but an element may also be {"template": "..."}. */
struct granted_list reader_granted_list(const struct trust_reader *reader, const char *key,
                                        enum presence presence, enum template_use use);

/* The text of `value`, which must be {"template": "..."}; or NULL after an error at `key`. */
char *reader_template(const struct trust_reader *reader, const char *key, const char *value,
                      enum template_use use);

bool reader_boolean(const struct trust_reader *reader, const char *key); /* false if it is absent */

/* The value of `key` in any JSON value, or NULL. */
const char *member_named(const char *object, const char *key);

/* One of the lists at the top, which may be empty or absent. */
size_t reader_list_length(const struct trust_reader *top, const char *key, size_t most);
/* Moves `reader` on to that element of such a list, from the one before. */
void reader_next_element(struct trust_reader *reader, const struct trust_reader *top, const char *key,
                         size_t index);

/* A reader of the object in the member `key`. */
struct trust_reader reader_of_member(const struct trust_reader *reader, const char *key);

/* `value` as the member "value" of a new object; NULL after an error at `key`. */
json_object *reader_parse(const struct trust_reader *reader, const char *key, const char *value,
                          size_t max_size);

/* The URL of an issuer, or NULL. */
char *reader_issuer_url(const struct trust_reader *reader, const char *key, enum presence presence);

#define PLUGIN_CANNOT "the plugin signer cannot enforce this; its Vault role decides"
