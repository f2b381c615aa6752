#include "policy/requests.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "base/text.h"
#include "base/utf8.h"

/* Servers and frameworks that honour one of these serve another method or path than the request line's. */
static const char *const override_headers[] = {
    "x-http-method-override", "x-http-method",      "x-method-override",
    "x-original-method",      "x-forwarded-method", "x-original-url",
    "x-original-uri",         "x-original-path",    "x-rewrite-url",
    "x-override-url",         "x-forwarded-uri",    "x-forwarded-path",
    "x-replaced-path",        "x-script-name",      "x-envoy-original-path",
    "x-http-destinationurl",  "script-name",        "path-info",
};

/* The byte at `*at`, or the one that an escape there stands for. A malformed escape leaves its '%'. */
static char next_decoded(const char **at)
{
    const unsigned char *start = (const unsigned char *)(*at)++;
    if (*start != '%' || !isxdigit(start[1]) || !isxdigit(start[2]))
        return (char)*start;
    *at += 2;
    return (char)(OPENSSL_hexchar2int(start[1]) << 4 | OPENSSL_hexchar2int(start[2]));
}

/* Servlets drop what follows a ';', and Windows drops final dots and spaces. */
static bool has_vanishing_segment(const char *path)
{
    for (const char *slash = path; slash && slash[1]; slash = strchr(slash + 1, '/')) {
        char after = slash[1 + strspn(slash + 1, ". ")];
        if (!after || after == '/' || after == ';')
            return true;
    }
    return false;
}

static bool is_ambiguous(const char *path, size_t length)
{
    if (*path != '/')
        return true;
    OWNED_TEXT decoded = { 0 };
    char *out = text_extend(&decoded, length);
    for (const char *at = path; at < path + length; out++) {
        bool is_escape = *at == '%';
        *out = next_decoded(&at);
        if (!*out || strchr("%?#\\", *out) || (*out == '/' && is_escape))
            return true;
    }
    *out = '\0';
    return !utf8_is_inert(decoded.data) || has_vanishing_segment(decoded.data);
}

/* As a word of its own, so not in "payment_method". PHP reads a name's dot as an underscore. */
static bool query_overrides_method(const char *query)
{
    if (!*query)
        return false;
    OWNED_TEXT decoded = { 0 };
    while (*query) {
        char byte = next_decoded(&query);
        text_add_bytes(&decoded, byte ? &byte : " ", 1);
    }
    /* It starts with the '?', so each byte that is looked back at is there. */
    for (const char *at = decoded.data; (at = strcasestr(at, "method")); at++)
        if ((at[-1] == '_' || at[-1] == '.') && !isalnum((unsigned char)at[-2]) &&
            !isalnum((unsigned char)at[strlen("method")]))
            return true;
    return false;
}

struct judged_request judged_request_of(const struct http_head *head)
{
    size_t length = strcspn(head->target, "?");
    struct judged_request request = { .method = head->method,
                                      .path = head->target,
                                      .path_length = length,
                                      .is_ambiguous = is_ambiguous(head->target, length),
                                      .is_overridden = query_overrides_method(head->target + length) };
    for (struct http_field field = { 0 }; http_next_field(head, NULL, &field);) {
        request.is_websocket |=
            strcasecmp(field.name, "upgrade") == 0 && strcasestr(field.value, "websocket");
        for (size_t i = 0; i < COUNT_OF(override_headers); i++)
            request.is_overridden |= header_is_spelling_of(field.name, override_headers[i], false);
    }
    return request;
}

static const char *path_of(const char *pattern)
{
    const char *space = *pattern == '/' ? NULL : strchr(pattern, ' ');
    return space ? space + 1 : pattern;
}

const char *request_pattern_error(const char *pattern)
{
    const char *path = path_of(pattern);
    if (path > pattern &&
        (*pattern == ' ' || pattern + strspn(pattern, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != path - 1))
        return "write one method in upper case, as in \"GET /reports\", or leave it out for any method";
    if (same_string(path, "*"))
        return NULL;
    if (*path != '/')
        return "write a path that starts with /, or * for any, after at most a method and one space";
    if (!is_visible_word(path))
        return "write a space or a character outside ASCII as clients send it, such as %20";
    if (strchr(path, '?'))
        return "the query is not compared; leave it out";
    if (is_ambiguous(path, strlen(path)))
        return "servers read this path in different ways, so it would match nothing; remove any //, dot "
               "segment, #, backslash, stray % and escaped slash";
    for (const char *star = path; (star = strchr(star, '*')); star++)
        if (star[-1] != '/' || (star[1] && star[1] != '/'))
            return "a * stands for a whole segment, as in /reports/* or /users/*/name";
    return NULL;
}

static bool path_matches(const char *pattern, const char *path, const char *end)
{
    for (; *pattern; pattern++) {
        if (*pattern == '*' && !pattern[1])
            return true;
        if (*pattern == '*') /* an empty segment before a slash has made the path ambiguous */
            path += strcspn(path, "/?");
        else if (path == end || *path++ != *pattern)
            return false;
    }
    return path == end;
}

static bool method_matches(const char *pattern, size_t length, const char *method)
{
    return (strncmp(pattern, method, length) == 0 && !method[length]) ||
           (starts_with(pattern, "GET ") && same_string(method, "HEAD"));
}

bool request_pattern_matches(const char *pattern, const struct judged_request *request)
{
    if (request->is_overridden)
        return same_string(pattern, "*");
    const char *path = path_of(pattern);
    /* A WebSocket opens with a GET, and can then write. */
    if (path > pattern &&
        (request->is_websocket || !method_matches(pattern, (size_t)(path - 1 - pattern), request->method)))
        return false;
    return same_string(path, "*") ||
           (!request->is_ambiguous &&
            path_matches(path, request->path, request->path + request->path_length));
}
