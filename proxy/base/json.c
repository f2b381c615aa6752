#include "base/json.h"

#include <errno.h>
#include <json-c/json_visit.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/json_text.h"

#define MAX_EXACT_NUMBER 9007199254740992.0 /* 2^53 */

struct builder {
    const char *at;
    char *scratch; /* as large as the text, so that it holds any string together with the keys above it */
    bool saw_repeated_key;
};

static json_object *build(struct builder *builder);

static bool at_closer(struct builder *builder)
{
    builder->at = json_text_token(builder->at);
    bool found = *builder->at == '}' || *builder->at == ']';
    builder->at += found;
    return found;
}

static void must_succeed(int status)
{
    if (status != 0)
        must_have(NULL);
}

// NOLINTNEXTLINE(misc-no-recursion): at most JSON_MAX_DEPTH deep
static json_object *build_object(struct builder *builder)
{
    json_object *object = must_have(json_object_new_object());
    char *key = builder->scratch;
    int count = 0;
    for (builder->at++; !at_closer(builder); count++) {
        builder->scratch = key + strlen(json_text_decode(builder->at, key)) + 1;
        builder->at = json_text_token(json_text_end(builder->at));
        must_succeed(json_object_object_add(object, key, build(builder)));
    }
    builder->scratch = key;
    builder->saw_repeated_key |= json_object_object_length(object) != count;
    return object;
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_object *build_array(struct builder *builder)
{
    json_object *array = must_have(json_object_new_array_ext(2));
    for (builder->at++; !at_closer(builder);)
        must_succeed(json_object_array_add(array, build(builder)));
    return array;
}

/* An integer beyond 64 bits becomes a double, so that it never passes for the largest one that fits. */
static json_object *build_number(const char *start, const char *end)
{
    if (start + strspn(start, "-0123456789") == end) {
        errno = 0;
        int64_t negative = *start == '-' ? strtoll(start, NULL, 10) : 0;
        uint64_t positive = *start == '-' ? 0 : strtoull(start, NULL, 10);
        if (errno == 0)
            return negative ? json_object_new_int64(negative) : json_object_new_uint64(positive);
    }
    OWNED_STRING written = must_have(strndup(start, (size_t)(end - start)));
    return json_object_new_double_s(strtod(written, NULL), written);
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_object *build(struct builder *builder)
{
    const char *value = builder->at;
    if (*value == '{')
        return build_object(builder);
    if (*value == '[')
        return build_array(builder);
    builder->at = json_text_end(value);
    if (*value == 'n')
        return NULL;
    if (*value == 't' || *value == 'f')
        return must_have(json_object_new_boolean(*value == 't'));
    if (*value == '"')
        return must_have(json_object_new_string(json_text_decode(value, builder->scratch)));
    return must_have(build_number(value, builder->at));
}

json_object *json_parse_object(const struct text *text, const struct json_rules *rules, struct error *error)
{
    static const struct json_rules defaults;
    if (!rules)
        rules = &defaults;
    struct json_scan scan = { .max_values = rules->max_values ? rules->max_values : JSON_MAX_VALUES,
                              .refuse_lone_surrogates = rules->refuse_lone_surrogates };
    bool sound = json_scan(&scan, text, error);
    if (rules->cut_short)
        *rules->cut_short = scan.cut_short;
    if (!sound)
        return NULL;

    OWNED_STRING scratch = must_have(malloc(text->length));
    struct builder builder = { .at = json_text_token(text->data), .scratch = scratch };
    json_object *document = build(&builder);
    /* Building finds a repeat for nothing; a second scan says which and where. */
    scan.refuse_repeated_keys = builder.saw_repeated_key && !rules->allow_repeated_keys;
    if (scan.refuse_repeated_keys && !json_scan(&scan, text, error))
        json_release(&document);
    return document;
}

static int wipe_string(json_object *value, int flags, json_object *parent, const char *key, size_t *index,
                       void *arg)
{
    (void)flags, (void)parent, (void)key, (void)index, (void)arg;
    if (json_object_is_type(value, json_type_string))
        explicit_bzero((void *)(uintptr_t)json_object_get_string(value), // NOLINT(performance-no-int-to-ptr)
                       (size_t)json_object_get_string_len(value));
    return JSON_C_VISIT_RETURN_CONTINUE;
}

void json_release(json_object **document)
{
    if (!*document)
        return;
    json_c_visit(*document, 0, wipe_string, NULL);
    json_object_put(*document);
    *document = NULL;
}

bool json_library_frees(void)
{
    enum { SLOTS = 4096 }; /* too large for malloc's caches, which count as in use */
    size_t before = mallinfo2().uordblks;
    json_object *array = must_have(json_object_new_array_ext(SLOTS));
    must_succeed(json_object_array_add(array, must_have(json_object_new_int(0))));
    json_object_put(array);
    return mallinfo2().uordblks < before + SLOTS * sizeof(void *);
}

json_object *json_member(json_object *object, const char *name)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, name, &value);
    return value;
}

bool json_has(json_object *object, const char *name)
{
    return json_object_object_get_ex(object, name, NULL);
}

const char *json_string(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

const char *json_string_member(json_object *object, const char *name)
{
    return json_string(json_member(object, name));
}

bool json_is_true(json_object *value)
{
    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value);
}

size_t json_array_length(json_object *value)
{
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

const char *json_as_text(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

bool json_seconds(json_object *value, int64_t *out)
{
    if (!json_object_is_type(value, json_type_int) && !json_object_is_type(value, json_type_double))
        return false;
    double number = json_object_get_double(value);
    if (number <= -MAX_EXACT_NUMBER || number >= MAX_EXACT_NUMBER)
        return false;
    *out = (int64_t)number;
    return true;
}

bool json_integer(json_object *value, int64_t *out)
{
    return json_object_is_type(value, json_type_int) && json_seconds(value, out);
}

bool json_strings(json_object *value, struct strings *out)
{
    size_t count = json_array_length(value);
    for (size_t i = 0; i < count; i++)
        if (!json_string(json_object_array_get_idx(value, i)))
            return false;
    for (size_t i = 0; i < count; i++)
        strings_add(out, json_string(json_object_array_get_idx(value, i)));
    return json_object_is_type(value, json_type_array);
}

const char *json_unknown_key(json_object *object, const char *const *known)
{
    JSON_FOREACH(member, object) {
        const char *key = json_object_iter_peek_name(&member);
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return key;
    }
    return NULL;
}
