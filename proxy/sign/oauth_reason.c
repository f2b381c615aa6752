#include "sign/oauth_reason.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"

enum { ENOUGH = 1024 }; /* bytes: well over what is quoted, so that a cut here halves no secret there */

static bool mentions(const char *text, const char *words)
{
    OWNED_STRINGS list = { 0 };
    strings_add_split(&list, words, " ");
    for (size_t i = 0; i < list.count; i++)
        if (strcasestr(text, list.items[i]))
            return true;
    return false;
}

static void add_words(struct text *out, const char *words)
{
    if (words && out->length < ENOUGH && !strstr(text_string(out), words))
        text_add_format(out, "%s%.*s", out->length > 0 ? ": " : "", ENOUGH, words);
}

/* As in an Authorization header. */
static bool is_bearer_value(const char *words)
{
    return strncasecmp(words, "Bearer ", strlen("Bearer ")) == 0 &&
           is_visible_word(words + strlen("Bearer "));
}

/* A reason has a name that says so, or is a phrase. Any other value may be a credential that is new to us. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void add_value(struct text *out, const char *name, json_object *value)
{
    const char *words = json_string(value);
    if (out->length >= ENOUGH || mentions(name, "token secret password authorization assertion scope"))
        return;
    if (words && !is_bearer_value(words) &&
        (strchr(words, ' ') || mentions(name, "error message msg detail title reason description")))
        add_words(out, words);
    for (size_t i = 0; i < json_array_length(value) && out->length < ENOUGH; i++)
        add_value(out, name, json_object_array_get_idx(value, i));
    if (json_object_is_type(value, json_type_object))
        JSON_FOREACH(member, value)
            add_value(out, json_object_iter_peek_name(&member), json_object_iter_peek_value(&member));
}

/* Undoes HTML's escapes, behind which a secret would not be recognised. Leaves `at` on the last byte. */
static char read_character(const char **at)
{
    static const char *const names[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&apos;" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (starts_with(*at, names[i])) {
            *at += strlen(names[i]) - 1;
            return "&<>\"'"[i];
        }
    }
    if (!starts_with(*at, "&#"))
        return **at;
    bool hex = tolower((unsigned char)(*at)[2]) == 'x';
    char *end = NULL;
    long code = strtol(*at + 2 + hex, &end, hex ? 16 : 10);
    if (*end != ';' || code < ' ' || code > '~')
        return '&';
    *at = end;
    return (char)code;
}

/* Plain text, or the text of HTML or XML, on one line. */
static void write_page(const char *page, struct text *out)
{
    bool markup = *page == '<';
    for (const char *at = page; at && *at && out->length < ENOUGH; at = at ? at + 1 : NULL) {
        char next = ' ';
        if (markup && *at == '<') {
            const char *last = strncasecmp(at, "<style", strlen("<style")) == 0 ? strcasestr(at, "</style")
                               : strncasecmp(at, "<script", strlen("<script")) == 0
                                   ? strcasestr(at, "</script")
                                   : at;
            at = last ? strchr(last, '>') : NULL;
        } else if (markup) {
            next = read_character(&at);
        } else {
            next = *at;
        }
        if (!isspace((unsigned char)next))
            text_add_bytes(out, &next, 1);
        else if (out->length > 0 && out->data[out->length - 1] != ' ')
            text_add(out, " ");
    }
    text_trim(out);
}

/* Half the bytes of UTF-16 or of compressed data are no characters. A page in Latin-1 has few such. */
static bool is_text(const struct text *body)
{
    size_t length = body->length < ENOUGH ? body->length : ENOUGH;
    size_t strange = 0;
    for (size_t at = 0, width; at < length; at += width ? width : 1) {
        const char *next = body->data + at;
        width = utf8_width(next, body->length - at);
        strange += width == 0 || (is_control(*next) && !isspace((unsigned char)*next));
    }
    return strange * 3 <= length;
}

static void add_unparsed(const struct fetch_result *result, struct text *out)
{
    const char *page = text_string(&result->body);
    OWNED_TEXT text = { 0 };
    if (*page == '{' || *page == '"' || starts_with(page, "[{") || starts_with(page, "[\"") ||
        starts_with(page, "[\n")) { /* JSON, but broken or no object */
        struct error unused;
        text_add_format(&text, "{\"message\":%s}", page);
        OWNED_JSON wrapped = json_parse_object(&text, NULL, &unused);
        add_value(out, "", wrapped);
        return;
    }
    write_page(page, &text);
    /* A success that we cannot read may hold a token. */
    if (result->status / 100 != 2 || (strchr(text_string(&text), ' ') && !mentions(page, "token bearer")))
        add_words(out, text.data);
}

void oauth_reason_write(const struct fetch_result *result, json_object *body, struct text *out)
{
    add_words(out, json_string_member(body, "error"));
    add_words(out, json_string_member(body, "error_description"));
    if (strcasestr(result->challenge, "error"))
        add_words(out, result->challenge);
    if (body)
        add_value(out, "", body);
    else if (!*result->encoding && !is_text(&result->body))
        add_words(out, "the reply is binary or UTF-16, not UTF-8 text");
    else if (!*result->encoding)
        add_unparsed(result, out);
    if (out->length == 0)
        add_words(out, result->challenge);
}
