#include "base/json_text.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"

static const char *string_end(const char *at)
{
    for (at++; *at != '"'; at++)
        at += *at == '\\';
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
            *to++ = *at++;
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
