#include "policy/template.h"

#include "base/json_write.h"
#include "base/utf8.h"
#include "jose/claims.h"
#include "jose/jwt.h"

#define OPENER "${"

/* The name in the reference that starts at `reference`, as a new string; NULL if it is not closed. */
static char *name_in(const char *reference, const char **after)
{
    const char *name = reference + strlen(OPENER);
    const char *closer = strchr(name, '}');
    if (!closer)
        return NULL;
    *after = closer + 1;
    return must_have(strndup(name, (size_t)(closer - name)));
}

static bool check_literal(const char *start, size_t length, enum template_use use, struct error *error)
{
    OWNED_STRING literal = must_have(strndup(start, length));
    return use != TEMPLATE_SCOPE || length == 0 || is_scope_token(literal) ||
           fail(error, "it must yield one scope: use ASCII without spaces or quotes");
}

bool template_check(const char *template, enum template_use use, struct error *error)
{
    if (!strstr(template, OPENER))
        return fail(error, "it refers to no claim; write ${name} or ${/pointer}, or use a plain string");
    if (use == TEMPLATE_SCOPE && starts_with(template, OPENER))
        return fail(
            error,
            "a scope must start with literal text, as in team:${name}, so that no claim can spell admin");
    const char *at = template;
    for (const char *reference; (reference = strstr(at, OPENER));) {
        if (!check_literal(at, (size_t)(reference - at), use, error))
            return false;
        OWNED_STRING name = name_in(reference, &at);
        if (!name || strstr(name, OPENER))
            return fail(error, "a ${ is not closed by a } before the next");
        if (claim_name_error(name))
            return fail(error, "%s", claim_name_error(name));
        if (use != TEMPLATE_CLAIM && starts_with(at, OPENER))
            return fail(error, "put a character between two references, or two callers could yield one name");
    }
    return check_literal(at, strlen(at), use, error);
}

/* Whether `value` holds the character that parts it from the next reference, which is at the start of `rest`.
 */
static bool holds_separator(const char *value, const char *rest)
{
    return strstr(rest, OPENER) && memmem(value, strlen(value), rest, utf8_width(rest, strlen(rest)));
}

/* Whether `value` would end the host of the URL that `before` has begun (RFC 3986 section 3.2). */
static bool leaves_host(const char *before, const char *value)
{
    const char *authority = strstr(before, "://");
    return authority && !strchr(authority + strlen("://"), '/') && strpbrk(value, "/?#@\\");
}

static bool expand(const char *at, enum template_use use, json_object *claims, struct text *out,
                   struct error *error)
{
    size_t start = out->length;
    for (const char *reference; (reference = strstr(at, OPENER));) {
        text_add_bytes(out, at, (size_t)(reference - at));
        OWNED_STRING name = name_in(reference, &at);
        json_object *claim = claim_named(claims, name);
        const char *value =
            json_object_is_type(claim, json_type_int) ? json_as_text(claim) : json_string(claim);
        if (!value || !*value)
            return fail(error, "the claim %.80s is %s", name,
                        claim ? "neither a whole number nor a string with text" : "absent");
        if (use != TEMPLATE_CLAIM && holds_separator(value, at))
            return fail(error, "the claim %.80s holds the character that parts it from the next", name);
        if (use != TEMPLATE_CLAIM && leaves_host(out->data + start, value))
            return fail(error, "the claim %.80s holds a character that would end the URL's host", name);
        text_add(out, value);
        if (out->length > TEMPLATES_MAX_SIZE)
            return fail(error, "it yields more than %d KiB", TEMPLATES_MAX_SIZE / 1024);
    }
    text_add(out, at);
    return true;
}

static bool fill_claim(const char *template, json_object *claims, struct text *out, struct error *error)
{
    const char *rest = template;
    OWNED_STRING only = starts_with(template, OPENER) ? name_in(template, &rest) : NULL;
    json_object *whole = NULL;
    OWNED_TEXT filled = { 0 };
    if (only && !*rest && claim_find(claims, only, &whole))
        text_add(out, json_as_text(whole));
    else if (expand(template, TEMPLATE_CLAIM, claims, &filled, error))
        json_write_string(out, filled.data);
    else
        return false;
    return true;
}

bool template_fill(const char *template, enum template_use use, json_object *claims, struct text *out,
                   struct error *error)
{
    if (use == TEMPLATE_CLAIM)
        return fill_claim(template, claims, out, error);
    size_t start = out->length;
    if (!expand(template, use, claims, out, error))
        return false;
    const char *filled = out->data + start;
    if (use == TEMPLATE_SCOPE)
        return is_scope_token(filled) ||
               fail(error, "a claim holds a space, a quote or more than ASCII, which no scope may");
    return (utf8_is_inert(filled) && filled[0] != ' ' && out->data[out->length - 1] != ' ') ||
           fail(error, "a claim holds a control character, or a space at its start or end");
}

char *template_next_claim(const char **at)
{
    const char *reference = strstr(*at, OPENER);
    return reference ? name_in(reference, at) : NULL;
}

char *template_shape(const char *template)
{
    char *shape = memory_new(strlen(template) + 1, 1);
    char *end = shape;
    for (const char *reference; (reference = strstr(template, OPENER));) {
        end = mempcpy(end, template, (size_t)(reference - template));
        *end++ = *SHAPE_VALUE;
        template = strchr(reference, '}') + 1;
    }
    memcpy(end, template, strlen(template) + 1);
    return shape;
}

size_t shape_fixed_length(const char *shape)
{
    size_t length = 0;
    for (; *shape; shape++)
        length += *shape != *SHAPE_VALUE;
    return length;
}

/* It undoes expand(), whose checks leave one way to divide a text. */
bool shape_yields(const char *shape, const char *text)
{
    const char *end = text + strlen(text);
    for (const char *at = text;;) {
        size_t literal = strcspn(shape, SHAPE_VALUE);
        if (strncmp(shape, at, literal) != 0)
            return false;
        at += literal;
        if (!shape[literal])
            return !*at;
        shape += literal + 1;
        size_t left = (size_t)(end - at);
        const char *after = strchr(shape, *SHAPE_VALUE)
                                ? memmem(at, left, shape, utf8_width(shape, strlen(shape)))
                                : end - strnlen(shape, left);
        if (!after || after == at)
            return false;
        OWNED_STRING before = must_have(strndup(text, (size_t)(at - text)));
        OWNED_STRING value = must_have(strndup(at, (size_t)(after - at)));
        if (leaves_host(before, value))
            return false;
        at = after;
    }
}
