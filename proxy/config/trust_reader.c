#include "config/trust_reader.h"

#include "base/string_list.h"
#include "base/utf8.h"

enum { MAX_ERRORS = 50 };

void reader_error(const struct trust_reader *reader, const char *key, const char *format, ...)
{
    if (reader->errors->count >= MAX_ERRORS)
        return;
    struct error problem;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&problem, format, arguments);
    va_end(arguments);
    error_set(&problem, "%s%s%.80s: %s", reader->place, *reader->place && key ? "." : "", key ? key : "",
              problem.text);
    strings_add(reader->errors, problem.text);
}

static size_t place_among(const char *const *known, const char *key)
{
    size_t place = 0;
    while (known[place] && strcmp(known[place], key) != 0)
        place++;
    return place;
}

static void refuse_key(const struct trust_reader *reader, const char *key)
{
    OWNED_TEXT listed = { 0 };
    for (const char *const *name = reader->known; *name; name++) {
        text_add(&listed, listed.length ? ", " : "");
        text_add(&listed, *name);
    }
    reader_error(reader, key, "unknown key; the keys here are %s", listed.data);
}

bool reader_expect_keys(struct trust_reader *reader, const char *const *known)
{
    if (!json_text_is(reader->object, '{')) {
        reader_error(reader, NULL, "it must be an object");
        return false;
    }
    reader->known = known;
    for (const char *key = json_text_first(reader->object), *value; key; key = json_text_next(value)) {
        value = json_text_next(key);
        OWNED_STRING name = json_text_copy(key);
        size_t place = place_among(known, name);
        if (known[place])
            reader->values[place] = value;
        else
            refuse_key(reader, name);
    }
    return true;
}

const char *reader_value(const struct trust_reader *reader, const char *key)
{
    return reader->values[place_among(reader->known, key)];
}

char *reader_decode(const struct trust_reader *reader, const char *value)
{
    if (!json_text_is(value, '"'))
        return NULL;
    return json_text_decode(value, arena_bytes(reader->arena, json_text_room(value)));
}

const char *text_error(const char *text)
{
    if (!text || !*text)
        return "it must be a string that is not empty";
    if (!utf8_is_printable(text) || text[0] == ' ' || text[strlen(text) - 1] == ' ')
        return "remove the space at its start or end, or the control character in it";
    return NULL;
}

static const char *value_if_present(const struct trust_reader *reader, const char *key,
                                    enum presence presence)
{
    const char *value = reader_value(reader, key);
    if (!value && presence == REQUIRED)
        reader_error(reader, key, "it is missing");
    return value;
}

char *reader_string(const struct trust_reader *reader, const char *key, enum presence presence)
{
    const char *value = value_if_present(reader, key, presence);
    if (!value)
        return NULL;
    char *text = reader_decode(reader, value);
    const char *problem = text_error(text);
    if (problem)
        reader_error(reader, key, "%s", problem);
    return problem ? NULL : text;
}

struct strings reader_strings(const struct trust_reader *reader, const char *key, enum presence presence)
{
    struct strings out = { 0 };
    const char *list = value_if_present(reader, key, presence);
    size_t length = json_text_is(list, '[') ? json_text_count(list) : 0;
    if (length == 0) {
        if (list)
            reader_error(reader, key, "it must be a list of at least one string, as in [\"name\"]");
        return out;
    }
    out.items = arena_array(reader->arena, length, sizeof *out.items);
    OWNED_STRING_INDEX seen = { 0 };
    const char *element = json_text_first(list);
    for (size_t i = 0; element; i++, element = json_text_next(element)) {
        out.items[out.count] = reader_decode(reader, element);
        const char *problem = text_error(out.items[out.count]);
        if (problem) {
            OWNED_STRING place = string_format("%s[%zu]", key, i);
            reader_error(reader, place, "%s", problem);
        } else if (string_index_add(&seen, out.items, out.count) == out.count) {
            out.count++;
        }
    }
    return out;
}
