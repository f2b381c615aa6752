#include "base/json_write.h"

#include "base/utf8.h"

/* How many bytes at the start need no escaping. */
static size_t plain_span(const char *string)
{
    static const bool special[UINT8_MAX + 1] = {
        ['"'] = true, ['\\'] = true, ['<'] = true, ['>'] = true, ['&'] = true, [0x7f] = true
    };
    const signed char *at = (const signed char *)string; /* so that what is not ASCII is below the space */
    while (*at >= ' ' && !special[*at])
        at++;
    return (size_t)((const char *)at - string);
}

/* Returns how many bytes it took. */
static size_t write_special(struct text *out, const char *at)
{
    static const char short_forms[] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'
    };
    unsigned char first = (unsigned char)*at;
    size_t width = utf8_width(at, strnlen(at, 4));
    if (width == 0)
        text_add(out, "\\ufffd");
    else if (first < sizeof short_forms && short_forms[first])
        text_add_format(out, "\\%c", short_forms[first]);
    else if (width == 1)
        text_add_format(out, "\\u%04x", first);
    else if (utf8_control(at))
        text_add_format(out, "\\u%04x", utf8_control(at));
    else
        text_add_bytes(out, at, width);
    return width ? width : 1;
}

void json_write_string(struct text *out, const char *string)
{
    text_add(out, "\"");
    while (*string) {
        size_t plain = plain_span(string);
        text_add_bytes(out, string, plain);
        string += plain;
        if (*string)
            string += write_special(out, string);
    }
    text_add(out, "\"");
}

void json_write_element(struct text *out)
{
    if (out->length > 0 && out->data[out->length - 1] != '{' && out->data[out->length - 1] != '[')
        text_add(out, ",");
}

void json_write_name(struct text *out, const char *name)
{
    json_write_element(out);
    json_write_string(out, name);
    text_add(out, ":");
}

void json_write_member(struct text *out, const char *name, const char *value)
{
    json_write_name(out, name);
    if (value)
        json_write_string(out, value);
    else
        text_add(out, "null");
}

void json_write_list_member(struct text *out, const char *name, const struct strings *list)
{
    json_write_name(out, name);
    if (!list) {
        text_add(out, "null");
        return;
    }
    text_add(out, "[");
    for (size_t i = 0; i < list->count; i++) {
        json_write_element(out);
        json_write_string(out, list->items[i]);
    }
    text_add(out, "]");
}

void json_write_integer_member(struct text *out, const char *name, int64_t value)
{
    json_write_name(out, name);
    text_add_integer(out, value);
}

void json_write_boolean_member(struct text *out, const char *name, bool value)
{
    json_write_name(out, name);
    text_add(out, value ? "true" : "false");
}
