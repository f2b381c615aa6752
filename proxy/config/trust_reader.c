#include "config/trust_reader.h"

#include "base/utf8.h"

enum { MAX_MISTAKES = 50 };

void reader_mistake(const struct trust_reader *reader, const char *key, const char *format, ...)
{
    struct error mistake;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&mistake, format, arguments);
    va_end(arguments);
    error_set(&mistake, "%s%s%.80s: %s", reader->place, *reader->place && key ? "." : "", key ? key : "",
              mistake.text);
    if (reader->mistakes->count < MAX_MISTAKES)
        strings_add(reader->mistakes, mistake.text);
}

bool reader_expect_keys(const struct trust_reader *reader, const char *const *known)
{
    if (!json_object_is_type(reader->object, json_type_object)) {
        reader_mistake(reader, NULL, "it must be an object");
        return false;
    }
    OWNED_STRINGS names = { 0 };
    OWNED_TEXT listed = { 0 };
    for (; *known; known++)
        strings_add(&names, *known);
    strings_join(&names, ", ", &listed);
    json_object_object_foreach(reader->object, key, value) {
        (void)value;
        if (!strings_contain(&names, key))
            reader_mistake(reader, key, "unknown key; the keys here are %s", listed.data);
    }
    return true;
}

const char *reader_text(const struct trust_reader *reader, const char *key, json_object *value)
{
    const char *text = json_string(value);
    if (!text || !*text)
        reader_mistake(reader, key, "it must be a string that is not empty");
    else if (!utf8_is_printable(text) || text[0] == ' ' || text[strlen(text) - 1] == ' ')
        reader_mistake(reader, key, "remove the space at its start or end, or the control character in it");
    else
        return text;
    return NULL;
}

static bool is_present(const struct trust_reader *reader, const char *key, enum presence presence)
{
    bool present = json_has(reader->object, key);
    if (!present && presence == REQUIRED)
        reader_mistake(reader, key, "it is missing");
    return present;
}

char *reader_string(const struct trust_reader *reader, const char *key, enum presence presence)
{
    if (!is_present(reader, key, presence))
        return NULL;
    return string_copy(reader_text(reader, key, json_member(reader->object, key)));
}

void reader_strings(const struct trust_reader *reader, const char *key, enum presence presence,
                    struct strings *out)
{
    if (!is_present(reader, key, presence))
        return;
    json_object *list = json_member(reader->object, key);
    if (json_array_length(list) == 0)
        reader_mistake(reader, key, "it must be a list of at least one string, as in [\"name\"]");
    for (size_t i = 0; i < json_array_length(list); i++) {
        OWNED_STRING place = string_format("%s[%zu]", key, i);
        const char *text = reader_text(reader, place, json_object_array_get_idx(list, i));
        if (text && !strings_contain(out, text))
            strings_add(out, text);
    }
}
