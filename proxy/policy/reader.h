/* Typed fields of one object in the trust file, with errors noted by their path. It reads the text in
 * place: as json-c's objects, a file could take eighty times its size. */
#pragma once

#include "base/json_text.h"
#include "policy/policy.h"
#include "policy/template.h"

/* What a pod knows of the issuer "in-cluster". */
struct own_cluster {
    const char *url; /* of the API server */
    const char *ca_file;
    const char *token_file;
    struct strings names; /* each `iss` that the pod's token has had, the present one last; none if unknown */
    const char *error;    /* why the pod's token cannot be read, or NULL */
};

struct trust_file_options {
    bool roles;                 /* the rules choose the signer's roles; else they choose claims */
    bool infer_roles;           /* that holds if any rule has one */
    const char *own_issuer;     /* NULL if it is not known */
    int64_t longest_ttl_s;      /* KEY_ROTATION; 0 for no limit */
    struct own_cluster cluster; /* zeroed to leave "in-cluster" as it is */
};

/* It starts zeroed. Each entry starts with its place in the file. */
struct trust_report {
    struct strings errors;
    struct strings warnings;  /* they stop nothing */
    struct strings failures;  /* of tests, each of several lines */
    struct strings overruled; /* of tests that fail only through a deny entry or a revocation */
    size_t test_count;
    size_t failed; /* these two count all, where the lists keep the first */
    size_t overruled_count;
    size_t steps;  /* the work of the tests */
    bool may_pass; /* the error lies outside the file's text, so another try may succeed */
};

enum restriction { RESTRICTION_DENY, RESTRICTION_REVOKED, RESTRICTION_KINDS };

static inline const char *restriction_key(enum restriction kind)
{
    return kind == RESTRICTION_DENY ? "deny" : "revoked";
}

/* Entries of one kind that count as if they stood in the file. */
struct extra_entries {
    struct strings texts;  /* JSON */
    struct strings places; /* for each, such as "revoked[2]" */
};

enum presence { OPTIONAL, REQUIRED };

enum { READER_MAX_KEYS = 20 };

struct reader {
    const char *object; /* this and all other values are JSON text */
    char place[48];     /* such as "rules[2]"; empty at the top */
    struct strings *errors;
    const struct trust_file_options *options;
    struct trust_policy *policy; /* as far as it has been read */
    struct arena *arena;         /* owns every string and list that is returned */
    const char *const *known;
    const char *values[READER_MAX_KEYS]; /* of the known keys */
};

/* `key` may be NULL for the object itself. */
PRINTF_LIKE(3)
void reader_error(const struct reader *reader, const char *key, const char *format, ...);

/* Call this first. False unless it is an object. Each key that is not in the NULL-terminated `known` is an
 * error, but for "description". */
bool reader_expect_keys(struct reader *reader, const char *const *known);

/* NULL if it is absent. */
const char *reader_value(const struct reader *reader, const char *key);

/* Any string; NULL for another type. */
char *reader_decode(const struct reader *reader, const char *value);

/* What keeps that from being one line with no space at either end, or NULL. */
const char *text_error(const char *text);

/* Such a line from the member `key`, or NULL. */
char *reader_string(const struct reader *reader, const char *key, enum presence presence);

/* A list of at least one such string, less its repeats. */
struct strings reader_strings(const struct reader *reader, const char *key, enum presence presence);

/* The same, but an element may also be {"template": "..."}. */
struct granted_list reader_granted_list(const struct reader *reader, const char *key, enum presence presence,
                                        enum template_use use);

/* The text of `value`, which must be {"template": "..."}; or NULL after an error at `key`. */
char *reader_template(const struct reader *reader, const char *key, const char *value, enum template_use use);

/* An error for each that is not one scope, but for the templates. */
void reader_check_scopes(const struct reader *reader, const struct granted_list *scopes);

/* An error for each of the NULL-terminated `keys` that is present. */
void reader_refuse_keys(const struct reader *reader, const char *const *keys, const char *why);

bool reader_boolean(const struct reader *reader, const char *key); /* false if it is absent */

/* The value of `key` in any JSON value, or NULL. */
const char *member_named(const char *object, const char *key);

/* One of the lists at the top, which may be empty or absent. */
size_t reader_list_length(const struct reader *top, const char *key, size_t most);
/* Moves `reader` on to that element of such a list, from the one before, and does reader_expect_keys(). */
bool reader_next_object(struct reader *reader, const struct reader *top, const char *key, size_t index,
                        const char *const *known);

/* A reader of another object, which has no place yet; and of that in the member `key`. */
struct reader reader_of(const struct reader *reader, const char *object);
struct reader reader_of_member(const struct reader *reader, const char *key);

/* `value` as the member "value" of a new object; NULL after an error at `key`. */
json_object *reader_parse(const struct reader *reader, const char *key, const char *value, size_t max_size);

/* The URL of an issuer, or NULL. */
char *reader_issuer_url(const struct reader *reader, const char *key, enum presence presence);

#define NEEDS_OUR_KEYS "services need a signer whose keys we know, and the plugin's are Vault's"
#define PLUGIN_CANNOT "the plugin signer cannot enforce this; its Vault role decides"
