#include "base/json_text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "base/string_list.h"
#include "base/text.h"
#include "base/utf8.h"

static const char *string_end(const char *at)
{
    for (at++; *(at += strcspn(at, "\"\\")) != '"';)
        at += 2;
    return at + 1;
}

const char *json_text_end(const char *value)
{
    if (*value != '{' && *value != '[' && *value != '"')
        return value + strcspn(value, ",]} \t\r\n");
    size_t depth = 0;
    do {
        depth += *value == '{' || *value == '[';
        depth -= *value == '}' || *value == ']';
        value = *value == '"' ? string_end(value) : value + 1;
    } while (depth > 0);
    return value;
}

const char *json_text_token(const char *at)
{
    while (*at == ',' || *at == ':' || *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

static const char *item_from(const char *at)
{
    at = json_text_token(at);
    return *at == '}' || *at == ']' ? NULL : at;
}

const char *json_text_first(const char *container)
{
    return item_from(container + 1);
}

const char *json_text_next(const char *item)
{
    return item_from(json_text_end(item));
}

size_t json_text_count(const char *container)
{
    size_t count = 0;
    for (const char *item = json_text_first(container); item; item = json_text_next(item))
        count++;
    return count;
}

bool json_text_equals(const char *value, const char *word)
{
    return json_text_is(value, '"') && starts_with(value + 1, word) && value[1 + strlen(word)] == '"';
}

const char *json_text_member(const char *object, const char *name)
{
    JSON_TEXT_MEMBERS(key, object) {
        if (!json_text_equals(key, name))
            continue;
        const char *value = json_text_next(key);
        return json_text_is(value, 'n') ? NULL : value;
    }
    return NULL;
}

char *json_text_string(const char *value)
{
    return json_text_is(value, '"') ? json_text_copy(value) : NULL;
}

int json_text_natural(const char *value)
{
    if (!value || !isdigit((unsigned char)*value))
        return -1;
    char *end = NULL;
    long long number = strtoll(value, &end, 10);
    return end == json_text_end(value) && number <= INT_MAX ? (int)number : -1;
}

void json_text_write(const char *value, struct text *out)
{
    text_add_bytes(out, value, (size_t)(json_text_end(value) - value));
}

/* 0 unless a whole \u escape is there. */
static unsigned code_unit(const char *at)
{
    if (!starts_with(at, "\\u"))
        return 0;
    char digits[5] = "";
    memcpy(digits, at + 2, strnlen(at + 2, 4));
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (unsigned)strtoul(digits, NULL, 16) : 0;
}

/* RFC 8259 section 7. */
unsigned json_text_code_point(const char **at)
{
    enum { ESCAPE_LENGTH = 6 };
    unsigned first = code_unit(*at);
    *at += ESCAPE_LENGTH;
    unsigned second = first >= 0xd800 && first <= 0xdbff ? code_unit(*at) : 0;
    if (second < 0xdc00 || second > 0xdfff)
        return first;
    *at += ESCAPE_LENGTH;
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

size_t json_text_room(const char *string)
{
    return (size_t)(string_end(string) - string) - 1;
}

char *json_text_decode(const char *string, char *out)
{
    static const char escaped[] = { ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t' };
    char *to = out;
    for (const char *at = string + 1; *at != '"';) {
        if (*at != '\\') {
            size_t plain = strcspn(at, "\"\\");
            to = mempcpy(to, at, plain);
            at += plain;
        } else if (at[1] != 'u') {
            *to++ = escaped[(unsigned char)at[1]];
            at += 2;
        } else {
            unsigned code_point = json_text_code_point(&at);
            to += utf8_encode(is_surrogate(code_point) ? 0xfffd : code_point, to);
        }
    }
    *to = '\0';
    return out;
}

char *json_text_copy(const char *string)
{
    return json_text_decode(string, must_have(malloc(json_text_room(string))));
}

struct scanner {
    const struct json_scan *scan;
    const char *at;
    const char *end;
    size_t values;
    struct error *error;
};

static bool skip_escape(struct scanner *scanner)
{
    const char *start = scanner->at;
    char kind = *++scanner->at;
    if (kind != 'u') {
        if (!kind || !strchr("\"\\/bfnrt", kind))
            return fail(scanner->error, "unknown escape in a string; write a backslash as \\\\");
        scanner->at++;
        return true;
    }
    for (int i = 0; i < 4; i++)
        if (!isxdigit((unsigned char)*++scanner->at))
            return fail(scanner->error, "\\u needs four hexadecimal digits");
    unsigned code_point = json_text_code_point(&start);
    if (code_point == 0)
        return fail(scanner->error, "a string holds \\u0000");
    if (is_surrogate(code_point) && scanner->scan->refuse_lone_surrogates)
        return fail(scanner->error, "a string holds \\u%04x, which is half of a surrogate pair", code_point);
    scanner->at = start;
    return true;
}

static const char *after_plain_ascii(const char *at)
{
    while ((signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static bool skip_string(struct scanner *scanner)
{
    scanner->at++;
    while (*(scanner->at = after_plain_ascii(scanner->at)) != '"') {
        unsigned char c = (unsigned char)*scanner->at;
        size_t width = utf8_width(scanner->at, (size_t)(scanner->end - scanner->at));
        if (c < 0x20)
            return fail(scanner->error, "a string is not closed, or holds a tab or control character");
        if (width == 0) {
            if (!memchr(scanner->at, '"', (size_t)(scanner->end - scanner->at)))
                scanner->at = scanner->end; /* it may have been cut inside a character */
            return fail(scanner->error, "a string is not UTF-8");
        }
        if (c != '\\')
            scanner->at += width;
        else if (!skip_escape(scanner))
            return false;
    }
    scanner->at++;
    return true;
}

static bool skip_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (isdigit((unsigned char)*scanner->at))
        scanner->at++;
    return scanner->at > start;
}

static bool skip_one_of(struct scanner *scanner, const char *characters)
{
    bool found = *scanner->at && strchr(characters, *scanner->at);
    scanner->at += found;
    return found;
}

/* RFC 8259 section 6. */
static bool skip_number(struct scanner *scanner)
{
    skip_one_of(scanner, "-");
    bool ok = skip_one_of(scanner, "0") ? !skip_digits(scanner) : skip_digits(scanner);
    if (ok && skip_one_of(scanner, "."))
        ok = skip_digits(scanner);
    if (ok && skip_one_of(scanner, "eE")) {
        skip_one_of(scanner, "+-");
        ok = skip_digits(scanner);
    }
    return ok || fail(scanner->error, "malformed number");
}

/* Returns the character after the white space. */
static char skip_space(struct scanner *scanner)
{
    while (*scanner->at == ' ' || *scanner->at == '\n' || *scanner->at == '\t' || *scanner->at == '\r')
        scanner->at++;
    return *scanner->at;
}

static bool skip_mark(struct scanner *scanner, char mark)
{
    bool found = skip_space(scanner) == mark;
    scanner->at += found;
    return found;
}

static bool expected(struct scanner *scanner, const char *what)
{
    char found = *scanner->at;
    if (scanner->at == scanner->end)
        return fail(scanner->error, "the text ends before the JSON object does");
    if (found == ':')
        return fail(scanner->error, "a colon must follow a key in double quotes");
    if (found == '/' || found == '#')
        return fail(scanner->error, "JSON has no comments");
    if (found && (strchr("{}[],\"-", found) || isdigit((unsigned char)found)))
        return fail(scanner->error, "expected %s; look for a missing or extra comma or bracket", what);
    return fail(scanner->error, "unexpected character; strings and keys need straight double quotes");
}

static bool skip_word(struct scanner *scanner)
{
    static const char *const words[] = { "true", "false", "null" };
    size_t left = (size_t)(scanner->end - scanner->at);
    for (size_t i = 0; left > 0 && i < COUNT_OF(words); i++) {
        size_t length = strlen(words[i]);
        size_t compared = length < left ? length : left;
        if (memcmp(scanner->at, words[i], compared) == 0) {
            scanner->at += compared;
            return compared == length || fail(scanner->error, "the text ends early");
        }
    }
    return expected(scanner, "a value");
}

static bool skip_key(struct scanner *scanner, struct strings *keys, struct string_index *index)
{
    if (skip_space(scanner) != '"')
        return expected(scanner, "a key in double quotes");
    const char *key = scanner->at;
    if (!skip_string(scanner))
        return false;
    if (!skip_mark(scanner, ':'))
        return expected(scanner, "a colon");
    if (!scanner->scan->refuse_repeated_keys)
        return true;
    size_t place = keys->count;
    strings_take(keys, json_text_copy(key));
    if (string_index_add(index, keys->items, place) == place)
        return true;
    scanner->at = key;
    return fail(scanner->error, "the key \"%.64s\" is repeated", keys->items[place]);
}

static bool skip_value(struct scanner *scanner, size_t depth);

// NOLINTNEXTLINE(misc-no-recursion): at most JSON_MAX_DEPTH deep
static bool skip_container(struct scanner *scanner, size_t depth)
{
    if (depth > JSON_MAX_DEPTH)
        return fail(scanner->error, "nested more than %d deep", JSON_MAX_DEPTH);
    char closer = *scanner->at++ == '{' ? '}' : ']';
    if (skip_mark(scanner, closer))
        return true;
    OWNED_STRINGS keys = { 0 };
    OWNED_STRING_INDEX index = { 0 };
    do {
        if ((closer == '}' && !skip_key(scanner, &keys, &index)) || !skip_value(scanner, depth))
            return false;
    } while (skip_mark(scanner, ','));
    return skip_mark(scanner, closer) || expected(scanner, closer == '}' ? "a comma or }" : "a comma or ]");
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool skip_value(struct scanner *scanner, size_t depth)
{
    char c = skip_space(scanner);
    if (c && ++scanner->values > scanner->scan->max_values)
        return fail(scanner->error, "more than %zu JSON values", scanner->scan->max_values);
    if (c == '{' || c == '[')
        return skip_container(scanner, depth + 1);
    if (c == '"')
        return skip_string(scanner);
    return c == '-' || isdigit((unsigned char)c) ? skip_number(scanner) : skip_word(scanner);
}

bool json_scan(struct json_scan *scan, const struct text *text, struct error *error)
{
    const char *start = text_string(text);
    struct scanner scanner = { .scan = scan, .at = start, .end = start + text->length, .error = error };
    bool is_object = skip_space(&scanner) == '{';
    bool whole = skip_value(&scanner, 0);
    scan->cut_short = !whole && scanner.at == scanner.end;
    if (whole) {
        skip_space(&scanner);
        if (is_object && scanner.at == scanner.end)
            return true;
        error_set(error, is_object ? "more text follows the JSON object" : "expected a JSON object");
    }
    size_t line = 1;
    for (const char *at = start; at < scanner.at; at++)
        line += *at == '\n';
    return fail(error, "line %zu: %s", line, error->text);
}
