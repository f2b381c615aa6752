#include "base/json_scan.h"

#include <ctype.h>
#include <json-c/json.h>

#include "base/text.h"
#include "base/utf8.h"

struct scanner {
    struct json_scan *scan;
    const char *at;
    const char *end;
    const char *last_string; /* NULL unless the last token was one */
    size_t values;
    size_t depth;
    json_object *keys[JSON_MAX_DEPTH + 1]; /* those seen at each depth, when looking for a repeat */
    struct error *error;
};

static bool skip_escape(struct scanner *scanner)
{
    char kind = *++scanner->at;
    if (kind == 'u') {
        if (starts_with(scanner->at, "u0000"))
            return fail(scanner->error, "a string holds \\u0000");
        for (int i = 0; i < 4; i++)
            if (!isxdigit((unsigned char)*++scanner->at))
                return fail(scanner->error, "\\u needs four hexadecimal digits");
    } else if (!kind || !strchr("\"\\/bfnrt", kind)) {
        return fail(scanner->error, "unknown escape in a string; write a backslash as \\\\");
    }
    scanner->at++;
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
    scanner->last_string = scanner->at++;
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

static bool skip_word(struct scanner *scanner)
{
    static const char *const words[] = { "true", "false", "null" };
    size_t left = (size_t)(scanner->end - scanner->at);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t length = strlen(words[i]);
        size_t compared = length < left ? length : left;
        if (memcmp(scanner->at, words[i], compared) == 0) {
            scanner->at += compared;
            return compared == length || fail(scanner->error, "the text ends early");
        }
    }
    if (*scanner->at == '/' || *scanner->at == '#')
        return fail(scanner->error, "JSON has no comments");
    return fail(scanner->error, "unexpected character; strings and keys need straight double quotes");
}

static bool open_container(struct scanner *scanner)
{
    if (scanner->depth == JSON_MAX_DEPTH)
        return fail(scanner->error, "nested more than %d deep", JSON_MAX_DEPTH);
    scanner->at++;
    scanner->depth++;
    if (scanner->depth > scanner->scan->depth)
        scanner->scan->depth = scanner->depth;
    json_object_put(scanner->keys[scanner->depth]);
    scanner->keys[scanner->depth] = NULL;
    return true;
}

static bool key_is_new(struct scanner *scanner)
{
    json_object **seen = &scanner->keys[scanner->depth];
    if (!*seen)
        *seen = must_have(json_object_new_object());
    size_t length = (size_t)(scanner->at - scanner->last_string);
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the text has parsed, so a key came first */
    OWNED_STRING quoted = must_have(strndup(scanner->last_string, length));
    json_object *decoded = must_have(json_tokener_parse(quoted));
    const char *key = json_object_get_string(decoded);
    bool is_new = !json_object_object_get_ex(*seen, key, NULL) ||
                  fail(scanner->error, "the key \"%.64s\" is repeated", key);
    json_object_object_add(*seen, key, NULL);
    json_object_put(decoded);
    return is_new;
}

static bool skip_token(struct scanner *scanner)
{
    char c = *scanner->at;
    switch (c) {
    case ':':
        if (!scanner->last_string) /* each colon lifts the limit on values, so it must have a key */
            return fail(scanner->error, "a colon must follow a key in double quotes");
        if (scanner->scan->find_repeated_keys && !key_is_new(scanner))
            return false;
        scanner->last_string = NULL;
        scanner->scan->members++;
        scanner->at++;
        return true;
    case '}':
    case ']':
        scanner->depth -= scanner->depth > 0;
    /* fall through */
    case ',':
        scanner->last_string = NULL;
        /* fall through */
    case ' ':
    case '\t':
    case '\r':
    case '\n':
        scanner->at++;
        return true;
    default:
        break;
    }
    scanner->values++;
    scanner->last_string = NULL;
    if (c == '{' || c == '[')
        return open_container(scanner);
    if (c == '"')
        return skip_string(scanner);
    return c == '-' || isdigit((unsigned char)c) ? skip_number(scanner) : skip_word(scanner);
}

bool json_scan(struct json_scan *scan, const char *text, size_t length, struct error *error)
{
    struct scanner scanner = { .scan = scan, .at = text, .end = text + length, .error = error };
    scan->members = 0;
    bool ok = true;
    while (ok && scanner.at < scanner.end)
        ok = skip_token(&scanner);
    scan->offset = (size_t)(scanner.at - text);
    scan->cut_short = !ok && scanner.at >= scanner.end;
    for (size_t i = 0; scan->find_repeated_keys && i < COUNT_OF(scanner.keys); i++)
        json_object_put(scanner.keys[i]);

    /* Keys were counted as values; each colon takes one back. */
    if (ok && scanner.values > scan->max_values + scan->members)
        return fail(error, "more than %zu JSON values", scan->max_values);
    return ok;
}
