#include "policy/reader.h"

#include "base/utf8.h"
#include "jose/claims.h"
#include "net/url.h"

enum { MAX_ERRORS = 50 };

void reader_error(const struct reader *reader, const char *key, const char *format, ...)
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

static void refuse_key(const struct reader *reader, const char *key)
{
    OWNED_TEXT listed = { 0 };
    for (const char *const *name = reader->known; *name; name++) {
        text_add(&listed, listed.length ? ", " : "");
        text_add(&listed, *name);
    }
    reader_error(reader, key, "unknown key; the keys here are %s", listed.data);
}

bool reader_expect_keys(struct reader *reader, const char *const *known)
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
        else if (!same_string(name, "description"))
            refuse_key(reader, name);
        else if (!json_text_is(value, '"'))
            reader_error(reader, name, "it must be a string");
    }
    return true;
}

const char *reader_value(const struct reader *reader, const char *key)
{
    return reader->values[place_among(reader->known, key)];
}

char *reader_decode(const struct reader *reader, const char *value)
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

static const char *value_if_present(const struct reader *reader, const char *key, enum presence presence)
{
    const char *value = reader_value(reader, key);
    if (!value && presence == REQUIRED)
        reader_error(reader, key, "it is missing");
    return value;
}

char *reader_string(const struct reader *reader, const char *key, enum presence presence)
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

bool reader_boolean(const struct reader *reader, const char *key)
{
    const char *value = reader_value(reader, key);
    if (value && !json_text_is(value, 't') && !json_text_is(value, 'f'))
        reader_error(reader, key, "it must be true or false, without quotes");
    return json_text_is(value, 't');
}

char *reader_issuer_url(const struct reader *reader, const char *key, enum presence presence)
{
    char *url = reader_string(reader, key, presence);
    if (url && !url_is_bare(url)) { /* so that no later message repeats a password */
        reader_error(reader, key, "an issuer's URL may not have a user, a query or a fragment");
        return NULL;
    }
    return url;
}

const char *member_named(const char *object, const char *key)
{
    for (const char *at = json_text_is(object, '{') ? json_text_first(object) : NULL, *value; at;
         at = json_text_next(value)) {
        value = json_text_next(at);
        OWNED_STRING name = json_text_copy(at);
        if (same_string(name, key))
            return value;
    }
    return NULL;
}

char *reader_template(const struct reader *reader, const char *key, const char *value, enum template_use use)
{
    char *text = json_text_count(value) == 2 ? reader_decode(reader, member_named(value, "template")) : NULL;
    struct error error;
    if (!text)
        reader_error(reader, key,
                     "a template is an object with one key, as in {\"template\": \"team:${name}\"}");
    else if (use != TEMPLATE_CLAIM && text_error(text))
        reader_error(reader, key, "%s", text_error(text));
    else if (!template_check(text, use, &error))
        reader_error(reader, key, "the template is malformed: %s", error.text);
    else
        return text;
    return NULL;
}

struct granted_list reader_granted_list(const struct reader *reader, const char *key, enum presence presence,
                                        enum template_use use)
{
    struct granted_list out = { 0 };
    const char *list = value_if_present(reader, key, presence);
    size_t length = json_text_is(list, '[') ? json_text_count(list) : 0;
    if (length == 0) {
        if (list)
            reader_error(reader, key, "it must be a list of at least one string, as in [\"name\"]");
        return out;
    }
    struct strings *items = &out.items;
    items->items = arena_array(reader->arena, length, sizeof *items->items);
    OWNED_STRING_INDEX seen = { 0 };
    const char *element = json_text_first(list);
    for (size_t i = 0; element; i++, element = json_text_next(element)) {
        char *text = items->items[items->count] = reader_decode(reader, element);
        if (!text_error(text)) {
            items->count += string_index_add(&seen, items->items, items->count) == items->count;
            continue;
        }
        OWNED_STRING place = string_format("%s[%zu]", key, i);
        if (use == TEMPLATE_NONE || !json_text_is(element, '{')) {
            reader_error(reader, place, "%s", text_error(text));
        } else if ((items->items[items->count] = reader_template(reader, place, element, use))) {
            if (!out.is_template)
                out.is_template = arena_array(reader->arena, length, sizeof *out.is_template);
            out.is_template[items->count++] = true;
        }
    }
    return out;
}

struct strings reader_strings(const struct reader *reader, const char *key, enum presence presence)
{
    return reader_granted_list(reader, key, presence, TEMPLATE_NONE).items;
}

json_object *reader_parse(const struct reader *reader, const char *key, const char *value, size_t max_size)
{
    size_t size = (size_t)(json_text_end(value) - value);
    struct error error;
    OWNED_TEXT wrapped = { 0 };
    text_add(&wrapped, "{\"value\":");
    text_add_bytes(&wrapped, value, size <= max_size ? size : 0);
    text_add(&wrapped, "}");
    json_object *parsed =
        json_parse_object(&wrapped, &(struct json_rules){ .refuse_lone_surrogates = true }, &error);
    if (size > max_size)
        reader_error(reader, key, "it is larger than a token may be, which is %zu KiB", max_size / 1024);
    else if (!parsed)
        reader_error(reader, key, "%s", error.text);
    return parsed;
}

void reader_check_scopes(const struct reader *reader, const struct granted_list *scopes)
{
    for (size_t i = 0; i < scopes->items.count; i++)
        if (!is_template(scopes, i) && !is_scope_token(scopes->items.items[i]))
            reader_error(reader, "scopes", "\"%.80s\" is not one scope: use ASCII without spaces or quotes",
                         scopes->items.items[i]);
}

void reader_refuse_keys(const struct reader *reader, const char *const *keys, const char *why)
{
    for (; *keys; keys++)
        if (reader_value(reader, *keys))
            reader_error(reader, *keys, "%s", why);
}

struct reader reader_of(const struct reader *reader, const char *object)
{
    return (struct reader){ .object = object,
                            .errors = reader->errors,
                            .options = reader->options,
                            .policy = reader->policy,
                            .arena = reader->arena };
}

struct reader reader_of_member(const struct reader *reader, const char *key)
{
    struct reader member = reader_of(reader, reader_value(reader, key));
    (void)snprintf(member.place, sizeof member.place, "%.20s%s%.20s", reader->place,
                   *reader->place ? "." : "", key);
    return member;
}

/* An empty or absent list admits nobody. Refusing it would leave the last callers admitted. */
size_t reader_list_length(const struct reader *top, const char *key, size_t most)
{
    const char *list = reader_value(top, key);
    size_t length = json_text_is(list, '[') ? json_text_count(list) : 0;
    if (!list || (json_text_is(list, '[') && length <= most))
        return length;
    reader_error(top, key, "it must be a list of 0 to %zu objects", most);
    return 0;
}

bool reader_next_object(struct reader *reader, const struct reader *top, const char *key, size_t index,
                        const char *const *known)
{
    const char *element = index ? json_text_next(reader->object) : json_text_first(reader_value(top, key));
    *reader = reader_of(top, element);
    (void)snprintf(reader->place, sizeof reader->place, "%.20s%s%.10s[%u]", top->place,
                   *top->place ? "." : "", key, (unsigned)index);
    return reader_expect_keys(reader, known);
}
