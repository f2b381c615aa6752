/* JSON as json-c's objects: a strict, bounded parse, and accessors that never coerce. */
#pragma once

#include <json-c/json.h>

#include "base/error.h"
#include "base/string_list.h"

enum { JSON_MAX_VALUES = 20000 };

struct json_rules {
    size_t max_values;           /* 0 for JSON_MAX_VALUES */
    bool allow_repeated_keys;    /* the last one wins */
    bool refuse_lone_surrogates; /* else each reads as U+FFFD, so that different strings read the same */
    bool *cut_short;             /* if not NULL, told whether more bytes could have made it valid */
};

/* Returns the object that `text` holds, or NULL with the line and the cause. `rules` may be NULL. */
MUST_CHECK json_object *json_parse_object(const struct text *text, const struct json_rules *rules,
                                          struct error *error);

/* Wipes the strings and frees. */
void json_release(json_object **document);
#define OWNED_JSON CLEANUP(json_release) json_object *

/* False for json-c 0.19 built with NDEBUG, which frees no container, and has the soname of sound builds. */
bool json_library_frees(void);

/* All of these take NULL and values of any type. What they return is borrowed. */
json_object *json_member(json_object *object, const char *name); /* NULL if absent or null */
bool json_has(json_object *object, const char *name);            /* true for null, too */
const char *json_string(json_object *value);
const char *json_string_member(json_object *object, const char *name);
bool json_is_true(json_object *value);
size_t json_array_length(json_object *value); /* 0 unless it is an array */

/* Compact, and valid for as long as `value` is. */
const char *json_as_text(json_object *value);

/* A whole number within 2^53 either way. */
MUST_CHECK bool json_integer(json_object *value, int64_t *out);

/* RFC 7519 NumericDate: like json_integer(), but a fraction is allowed and dropped. */
MUST_CHECK bool json_seconds(json_object *value, int64_t *out);

/* Adds the elements to `out` if `value` is an array of nothing but strings. */
MUST_CHECK bool json_strings(json_object *value, struct strings *out);

/* Visits the members of what must be an object. json-c's own macro reads the fields of its hash table. */
#define JSON_FOREACH(member, object)                                              \
    for (struct json_object_iterator member = json_object_iter_begin(object),     \
                                     member##_end = json_object_iter_end(object); \
         !json_object_iter_equal(&(member), &member##_end); json_object_iter_next(&(member)))

/* The first key of `object` that is not in the NULL-terminated `known`, or NULL. */
const char *json_unknown_key(json_object *object, const char *const *known);
