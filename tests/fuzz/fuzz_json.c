#include <json-c/json_visit.h>
#include <strings.h>

#include "base/json.h"
#include "base/json_text.h"
#include "base/json_write.h"
#include "base/utf8.h"
#include "fuzz.h"

enum { FEW_VALUES = 8, INT64_DIGITS = 19 };

struct shape {
    size_t values;
    size_t depth;
};

static bool is_utf8(const char *string)
{
    size_t width = 1;
    while (*string && width > 0) {
        width = utf8_width(string, strnlen(string, 4));
        string += width;
    }
    return !*string;
}

/* Whatever we write can be read, and says the same if it was UTF-8. */
static void check_written_string(const char *string)
{
    OWNED_TEXT written = { 0 };
    text_add(&written, "{");
    json_write_member(&written, "a", string);
    text_add(&written, "}");
    struct error error;
    OWNED_JSON document = json_parse_object(&written, NULL, &error);
    REQUIRE(document && same_string(json_string_member(document, "a"), string) == is_utf8(string));
}

static void check_accessors(json_object *value)
{
    const char *string = json_string(value);
    if (string)
        REQUIRE(strlen(string) == (size_t)json_object_get_string_len(value) && is_utf8(string));
    int64_t number = 0;
    if (json_seconds(value, &number))
        REQUIRE(!string && number > -(INT64_C(1) << 53) && number < INT64_C(1) << 53);
    if (json_integer(value, &number))
        REQUIRE(number == json_object_get_int64(value));
    OWNED_STRINGS list = { 0 };
    bool all_strings = json_strings(value, &list);
    REQUIRE(list.count == (all_strings ? json_array_length(value) : 0));
}

// NOLINTNEXTLINE(readability-non-const-parameter): json-c dictates the signature
static int visit(json_object *value, int flags, json_object *parent, const char *key, size_t *index,
                 void *arg)
{
    (void)parent, (void)index;
    struct shape *shape = arg;
    if (flags == JSON_C_VISIT_SECOND) {
        shape->depth--;
        return JSON_C_VISIT_RETURN_CONTINUE;
    }
    shape->values++;
    shape->depth +=
        json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array);
    REQUIRE(shape->depth <= JSON_MAX_DEPTH && (!key || is_utf8(key)));
    check_accessors(value);
    return JSON_C_VISIT_RETURN_CONTINUE;
}

static void check_accepted(const struct text *input, json_object *document)
{
    REQUIRE(json_object_is_type(document, json_type_object) && strlen(input->data) == input->length);
    struct shape shape = { 0 };
    json_c_visit(document, 0, visit, &shape);

    struct error error;
    OWNED_JSON limited = json_parse_object(input, &(struct json_rules){ .max_values = FEW_VALUES }, &error);
    REQUIRE((limited != NULL) == (shape.values <= FEW_VALUES));

    OWNED_TEXT written = { 0 };
    text_add(&written, json_object_to_json_string(document));
    OWNED_JSON again = json_parse_object(&written, NULL, &error);
    REQUIRE(json_object_equal(document, again));

    /* A reply that lost its end must count as transient, not as invalid. */
    text_truncate(&written, written.length - 1);
    bool cut_short = false;
    OWNED_JSON cut = json_parse_object(&written, &(struct json_rules){ .cut_short = &cut_short }, &error);
    REQUIRE(!cut && cut_short);
}

static json_object *parse_with_json_c(const char *text)
{
    json_tokener *tokener = json_tokener_new_ex(JSON_MAX_DEPTH + 1);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *document = json_tokener_parse_ex(tokener, text, (int)strlen(text));
    json_tokener_free(tokener);
    return document;
}

/* json-c's parser is a second opinion. It is laxer, and wrong about some surrogate pairs. */
static void compare_with_json_c(const struct text *input, json_object *document)
{
    bool may_overflow = false;
    for (const char *at = input->data; *at; at++) {
        if ((signed char)*at < 0 || strncasecmp(at, "\\ud", 3) == 0)
            return; /* 0.18 also refuses raw UTF-8 */
        may_overflow = may_overflow || strspn(at, "0123456789") >= INT64_DIGITS;
    }
    OWNED_JSON theirs = parse_with_json_c(input->data);
    /* It clamps an integer beyond 64 bits, whose digits we keep, so have it clamp ours too. */
    OWNED_JSON clamped = may_overflow ? parse_with_json_c(json_object_to_json_string(document)) : NULL;
    REQUIRE(json_object_equal(clamped ? clamped : document, theirs));
}

void fuzz(const struct text *input)
{
    check_written_string(input->data);
    struct error error = { "" };
    struct error lenient_error;
    OWNED_JSON document = json_parse_object(input, NULL, &error);
    OWNED_JSON lenient =
        json_parse_object(input, &(struct json_rules){ .allow_repeated_keys = true }, &lenient_error);
    if (lenient)
        compare_with_json_c(input, lenient);
    if (document) {
        REQUIRE(json_object_equal(document, lenient));
        check_accepted(input, document);
    } else {
        require_reason(error.text);
        REQUIRE(starts_with(error.text, "line ") && (!lenient || strstr(error.text, "is repeated")));
    }
}
