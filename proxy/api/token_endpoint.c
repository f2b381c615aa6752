/* POST /token/exchange: RFC 8693. */
#include <strings.h>

#include "api/token_call.h"
#include "base/clock.h"
#include "base/json_write.h"
#include "net/form.h"

#define FORM_TYPE "application/x-www-form-urlencoded"
#define TOKEN_TYPE(name) "urn:ietf:params:oauth:token-type:" name

static bool read_form(const struct token_call *call, struct form *form, struct refusal *refusal)
{
    const char *type = request_header(call->call.request, "Content-Type");
    if (!type || strcspn(type, "; \t") != strlen(FORM_TYPE) ||
        strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
        return refuse(refusal, REFUSAL_BAD_REQUEST, "the Content-Type must be " FORM_TYPE);
    OWNED_TEXT body = { 0 };
    request_body(call->call.request, &body);
    text_trim(&body);
    if (strlen(text_string(&body)) != body.length)
        return refuse(refusal, REFUSAL_BAD_REQUEST, "the body holds a NUL byte");
    if (!form_parse(text_string(&body), form, &refusal->error))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "%s", refusal->error.text);

    /* RFC 6749 section 3.2; RFC 8693 section 2.1 lets two of them repeat. */
    for (size_t i = 0; i < form->names.count; i++) {
        const char *name = form->names.items[i];
        struct strings earlier = { form->names.items, i };
        bool may_repeat = same_string(name, "audience") || same_string(name, "resource");
        if (strings_contain(&earlier, name) && !may_repeat)
            return refuse(refusal, REFUSAL_BAD_REQUEST, "the parameter %.40s is repeated", name);
        if (!may_repeat && !same_string(name, "scope") && *form->values.items[i] &&
            !check_ignored_parameter(name, "this route takes scope, audience and resource", refusal))
            return false;
    }
    return true;
}

static bool is_our_kind_of_token(const char *type)
{
    return same_string(type, TOKEN_TYPE("jwt")) || same_string(type, TOKEN_TYPE("access_token"));
}

static bool check_kinds(const struct form *form, struct refusal *refusal)
{
    const char *grant_type = form_value(form, "grant_type");
    if (!same_string(grant_type, GRANT_TYPE_EXCHANGE))
        return refuse(refusal, grant_type ? REFUSAL_GRANT_TYPE : REFUSAL_BAD_REQUEST,
                      "grant_type must be " GRANT_TYPE_EXCHANGE);
    const char *shown = form_value(form, "subject_token_type");
    if (!is_our_kind_of_token(shown) && !same_string(shown, TOKEN_TYPE("id_token")))
        return refuse(refusal, REFUSAL_BAD_REQUEST,
                      "subject_token_type must be " TOKEN_TYPE("jwt") ", " TOKEN_TYPE(
                          "id_token") " or " TOKEN_TYPE("access_token"));
    const char *requested = form_value(form, "requested_token_type");
    if (requested && !is_our_kind_of_token(requested))
        return refuse(refusal, REFUSAL_BAD_REQUEST,
                      "requested_token_type must be left out, or be " TOKEN_TYPE(
                          "access_token") " or " TOKEN_TYPE("jwt"));
    if (form_value(form, "actor_token") || form_value(form, "actor_token_type"))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "delegation is not supported; leave out actor_token");
    return true;
}

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    OWNED_FORM form = { 0 };
    if (!check_query(call, refusal) || !read_form(call, &form, refusal) || !check_kinds(&form, refusal))
        return false;
    const char *token = form_value(&form, "subject_token");
    text_add(&request->caller_token, token ? token : "");
    text_trim(&request->caller_token); /* curl sends a file's final newline along */
    if (request->caller_token.length == 0)
        return refuse(refusal, REFUSAL_NO_TOKEN, "subject_token is missing");
    if (!call->call.api->issuance->trust)
        return refuse(refusal, REFUSAL_INVALID_TOKEN,
                      "no issuer is configured here; the operator must set TRUST_FILE");

    const char *scope = form_value(&form, "scope");
    strings_add_split(&request->scopes, scope ? scope : "", " ");
    form_values(&form, "audience", &request->audiences);
    form_values(&form, "resource", &request->audiences);
    call->wants_jwt_type = same_string(form_value(&form, "requested_token_type"), TOKEN_TYPE("jwt"));
    bool fixed = !call->call.api->issuance->signer->type->takes_claims;
    if (scope && request->scopes.count == 0)
        return refuse(refusal, REFUSAL_SCOPE, "scope names no scope; name one or leave it out");
    if (fixed && (scope || request->audiences.count > 0))
        return refuse(refusal, scope ? REFUSAL_SCOPE : REFUSAL_AUDIENCE,
                      "this signer cannot narrow a token; leave out scope, audience and resource");
    return true;
}

/* Section 2.2.1. */
static void write_token(const struct token_call *call, const struct minted *minted, struct text *body)
{
    const struct claims *claims = minted->claims;
    text_add(body, "{");
    json_write_member(body, "access_token", minted->token);
    json_write_member(body, "issued_token_type",
                      call->wants_jwt_type ? TOKEN_TYPE("jwt") : TOKEN_TYPE("access_token"));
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

/* Section 2.2.2, and RFC 6749 section 5.2. */
static struct http_error error_for(const struct token_call *call, enum refusal_reason reason)
{
    (void)call;
    static const char *const codes[REFUSAL_COUNT] = {
        [REFUSAL_NO_TOKEN] = "invalid_request", [REFUSAL_INVALID_TOKEN] = "invalid_request",
        [REFUSAL_NO_RULE] = "invalid_request",  [REFUSAL_SIGNER_REFUSED] = "invalid_request",
        [REFUSAL_SCOPE] = "invalid_scope",      [REFUSAL_AUDIENCE] = "invalid_target",
    };
    return (struct http_error){ codes[reason] ? 400 : 0, codes[reason] };
}

void serve_token_endpoint(const struct call *call)
{
    static const struct token_route route = { read_request, write_token, error_for, .oauth = true };
    token_call_start(call, &route);
}
