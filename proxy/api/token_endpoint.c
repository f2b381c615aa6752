/* POST /token/exchange: RFC 8693. */
#include <strings.h>

#include "base/clock.h"
#include "base/json_write.h"
#include "issuance/issuance.h"
#include "net/form.h"

#define FORM_TYPE "application/x-www-form-urlencoded"
#define TOKEN_TYPE(name) "urn:ietf:params:oauth:token-type:" name

static bool read_form(const struct call *call, struct form *form, struct denial *denial)
{
    const char *type = request_header(call->request, "Content-Type");
    if (!type || strcspn(type, "; \t") != strlen(FORM_TYPE) ||
        strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
        return deny(denial, REFUSAL_BAD_REQUEST, "the Content-Type must be " FORM_TYPE);
    OWNED_TEXT body = { 0 };
    request_body(call->request, &body);
    text_trim(&body);
    if (strlen(text_string(&body)) != body.length)
        return deny(denial, REFUSAL_BAD_REQUEST, "the body holds a NUL byte");
    if (!form_parse(text_string(&body), form, &denial->error))
        return deny(denial, REFUSAL_BAD_REQUEST, "%s", denial->error.text);

    /* RFC 6749 section 3.2; RFC 8693 section 2.1 lets two of them repeat. */
    for (size_t i = 0; i < form->names.count; i++) {
        const char *name = form->names.items[i];
        struct strings earlier = { form->names.items, i };
        bool may_repeat = same_string(name, "audience") || same_string(name, "resource");
        if (strings_contain(&earlier, name) && !may_repeat)
            return deny(denial, REFUSAL_BAD_REQUEST, "the parameter %.40s is repeated", name);
        if (!may_repeat && !same_string(name, "scope") && *form->values.items[i] &&
            !wish_refuse_ignored(name, "this route takes scope, audience and resource", denial))
            return false;
    }
    return true;
}

static bool is_our_kind_of_token(const char *type)
{
    return same_string(type, TOKEN_TYPE("jwt")) || same_string(type, TOKEN_TYPE("access_token"));
}

static bool check_kinds(const struct form *form, struct denial *denial)
{
    const char *grant_type = form_value(form, "grant_type");
    if (!same_string(grant_type, GRANT_TYPE_EXCHANGE))
        return deny(denial, grant_type ? REFUSAL_GRANT_TYPE : REFUSAL_BAD_REQUEST,
                    "grant_type must be " GRANT_TYPE_EXCHANGE);
    const char *shown = form_value(form, "subject_token_type");
    if (!is_our_kind_of_token(shown) && !same_string(shown, TOKEN_TYPE("id_token")))
        return deny(denial, REFUSAL_BAD_REQUEST,
                    "subject_token_type must be " TOKEN_TYPE("jwt") ", " TOKEN_TYPE(
                        "id_token") " or " TOKEN_TYPE("access_token"));
    const char *requested = form_value(form, "requested_token_type");
    if (requested && !is_our_kind_of_token(requested))
        return deny(denial, REFUSAL_BAD_REQUEST,
                    "requested_token_type must be left out, or be " TOKEN_TYPE(
                        "access_token") " or " TOKEN_TYPE("jwt"));
    if (form_value(form, "actor_token") || form_value(form, "actor_token_type"))
        return deny(denial, REFUSAL_BAD_REQUEST, "delegation is not supported; leave out actor_token");
    return true;
}

static bool read_wish(const struct call *call, struct wish *wish, struct denial *denial)
{
    OWNED_FORM form = { 0 };
    if (!wish_check_query(request_query(call->request), denial) || !read_form(call, &form, denial) ||
        !check_kinds(&form, denial))
        return false;
    const char *token = form_value(&form, "subject_token");
    text_add(&wish->caller_token, token ? token : "");
    text_trim(&wish->caller_token); /* curl sends a file's final newline along */
    if (wish->caller_token.length == 0)
        return deny(denial, REFUSAL_NO_TOKEN, "subject_token is missing");
    if (!call->api->trust)
        return deny(denial, REFUSAL_INVALID_TOKEN,
                    "no issuer is configured here; the operator must set TRUST_FILE");

    const char *scope = form_value(&form, "scope");
    strings_add_split(&wish->scopes, scope ? scope : "", " ");
    form_values(&form, "audience", &wish->audiences);
    form_values(&form, "resource", &wish->audiences);
    wish->wants_jwt_type = same_string(form_value(&form, "requested_token_type"), TOKEN_TYPE("jwt"));
    bool plugin = call->api->signer->kind == SIGNER_PLUGIN;
    if (scope && wish->scopes.count == 0)
        return deny(denial, REFUSAL_SCOPE, "scope names no scope; name one or leave it out");
    if (plugin && (scope || wish->audiences.count > 0))
        return deny(denial, scope ? REFUSAL_SCOPE : REFUSAL_AUDIENCE,
                    "the plugin signer cannot narrow a token; leave out scope, audience and resource");
    return true;
}

/* Section 2.2.1. */
static void write_token(const struct minted *minted, const struct wish *wish, const struct service *service,
                        struct text *body)
{
    (void)service;
    const struct claims *claims = minted->claims;
    text_add(body, "{");
    json_write_member(body, "access_token", minted->token);
    json_write_member(body, "issued_token_type",
                      wish->wants_jwt_type ? TOKEN_TYPE("jwt") : TOKEN_TYPE("access_token"));
    json_write_member(body, "token_type", "Bearer");
    if (claims->expires_at)
        json_write_integer_member(body, "expires_in",
                                  claims->expires_at -
                                      (claims->issued_at ? claims->issued_at : clock_unix_seconds()));
    if (claims->scopes) {
        OWNED_TEXT scope = { 0 };
        strings_join(claims->scopes, " ", &scope);
        json_write_member(body, "scope", text_string(&scope));
    }
    text_add(body, "}\n");
}

const struct token_dialect exchange_dialect = { ROUTE_EXCHANGE, PATH_EXCHANGE, read_wish, write_token };
