#include "base/json.h"

#include <json-c/json_visit.h>
#include <limits.h>

#include "base/json_scan.h"

#define MAX_EXACT_NUMBER 9007199254740992.0 /* 2^53; json-c saturates larger integers in silence */

static void add_line_number(struct error *error, const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    error_set(error, "line %zu: %s", line, error->text);
}

static int count_member(json_object *value, int flags, json_object *parent, const char *key, size_t *index,
                        void *count)
{
    (void)value, (void)parent, (void)index;
    *(size_t *)count += key && flags != JSON_C_VISIT_SECOND;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

static size_t count_members(json_object *document)
{
    size_t count = 0;
    json_c_visit(document, 0, count_member, &count);
    return count;
}

static json_object *build(const struct text *text, struct json_scan *scan, struct error *error)
{
    json_tokener *tokener = must_have(json_tokener_new_ex((int)scan->depth + 1));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *document = json_tokener_parse_ex(tokener, text_string(text), (int)text->length);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    scan->offset = json_tokener_get_parse_end(tokener);
    scan->cut_short = status == json_tokener_continue;
    explicit_bzero(tokener->pb->buf, (size_t)tokener->pb->size); /* json-c has no call that wipes it */
    json_tokener_free(tokener);

    if (scan->cut_short)
        error_set(error, "the text ends before the JSON object does");
    else if (status != json_tokener_success)
        error_set(error, "%s; look for a missing or extra comma or bracket", json_tokener_error_desc(status));
    else if (scan->offset != text->length)
        error_set(error, "more text follows the JSON object");
    else if (!json_object_is_type(document, json_type_object))
        error_set(error, "expected a JSON object");
    else
        return document;
    json_release(&document);
    return NULL;
}

json_object *json_parse_object(const struct text *text, const struct json_rules *rules, struct error *error)
{
    static const struct json_rules defaults;
    if (!rules)
        rules = &defaults;
    struct json_scan scan = { .max_values = rules->max_values ? rules->max_values : JSON_MAX_VALUES };
    json_object *document = NULL;
    if (text->length > INT_MAX)
        error_set(error, "too large");
    else if (json_scan(&scan, text_string(text), text->length, error))
        document = build(text, &scan, error);

    if (document && !rules->allow_repeated_keys && count_members(document) != scan.members) {
        json_release(&document);
        scan.find_repeated_keys = true;
        if (json_scan(&scan, text_string(text), text->length, error))
            error_set(error, "a key is repeated");
    }
    if (!document)
        add_line_number(error, text_string(text), scan.offset);
    if (rules->cut_short)
        *rules->cut_short = scan.cut_short;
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
    json_object_object_foreach(object, key, value) {
        (void)value;
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return key;
    }
    return NULL;
}
