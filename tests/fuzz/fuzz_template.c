/* The input is a template, a newline, and a caller's claims. */
#include "base/utf8.h"
#include "fuzz.h"
#include "jose/claims.h"
#include "policy/template.h"

static void check_use(const char *template, enum template_use use, json_object *claims)
{
    struct error error;
    OWNED_TEXT out = { 0 };
    if (!template_check(template, use, &error) || !template_fill(template, use, claims, &out, &error)) {
        require_reason(error.text);
        return;
    }
    REQUIRE(out.length > 0 && strlen(out.data) == out.length && json_object_object_length(claims) > 0);
    if (use == TEMPLATE_CLAIM) { /* one value, which brings no other claim with it */
        OWNED_STRING wrapped = string_format("{\"a\":%s}", out.data);
        OWNED_JSON parsed = json_tokener_parse(wrapped);
        REQUIRE(parsed && json_object_object_length(parsed) == 1);
        return;
    }
    size_t literal = (size_t)(strstr(template, "${") - template);
    REQUIRE(out.length > literal && memcmp(out.data, template, literal) == 0 && utf8_is_inert(out.data));
    if (utf8_is_printable(template)) {
        OWNED_STRING shape = template_shape(template);
        REQUIRE(shape_yields(shape, out.data));
    }
    REQUIRE(use != TEMPLATE_SCOPE || (literal > 0 && is_scope_token(out.data)));
}

void fuzz(const struct text *input)
{
    const char *newline = strchr(input->data, '\n');
    if (!newline)
        return;
    OWNED_STRING template = must_have(strndup(input->data, (size_t)(newline - input->data)));
    OWNED_TEXT rest = { 0 };
    text_add(&rest, newline);
    struct error error;
    OWNED_JSON claims = json_parse_object(&rest, NULL, &error);
    for (enum template_use use = TEMPLATE_SCOPE; claims && use <= TEMPLATE_CLAIM; use++)
        check_use(template, use, claims);
}
