/* The OAuth token endpoint (RFC 6749 section 3.2). Its grants differ only in where the caller's JWT stands,
 * and in the words for a refusal. */
#include <event2/http.h>
#include <strings.h>

#include "api/token_call.h"
#include "base/clock.h"
#include "base/json_write.h"
#include "jose/base64url.h"

struct oauth_grant {
    const char *type;
    /* Leaves `token` empty only for a caller who may be anonymous. */
    bool (*read_token)(struct token_call *call, const struct form *form, struct text *token,
                       struct refusal *refusal);
    struct http_error bad_token;
    const char *not_granted;
    bool names_token_type;
};

static bool read_form(const struct token_call *call, struct form *form, struct refusal *refusal)
{
    if (!read_form_body(call, form, refusal))
        return false;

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

/* curl sends a file's final newline along. */
static bool take_token(const char *value, const char *where, struct text *token, struct refusal *refusal)
{
    text_add(token, value ? value : "");
    text_trim(token);
    return token->length > 0 || refuse(refusal, REFUSAL_NO_TOKEN, "%s is missing", where);
}

/* RFC 8693 section 2.1. Client credentials are ignored. */
static bool read_subject_token(struct token_call *call, const struct form *form, struct text *token,
                               struct refusal *refusal)
{
    const char *shown = form_value(form, "subject_token_type");
    if (!is_our_kind_of_token(shown) && !same_string(shown, TOKEN_TYPE("id_token")))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "subject_token_type must be %s, %s or %s",
                      TOKEN_TYPE("jwt"), TOKEN_TYPE("id_token"), TOKEN_TYPE("access_token"));
    const char *requested = form_value(form, "requested_token_type");
    if (requested && !is_our_kind_of_token(requested))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "requested_token_type must be left out, or be %s or %s",
                      TOKEN_TYPE("access_token"), TOKEN_TYPE("jwt"));
    call->wants_jwt_type = same_string(requested, TOKEN_TYPE("jwt"));
    return take_token(form_value(form, "subject_token"), "subject_token", token, refusal);
}

/* RFC 6749 section 2.3.1. Some clients leave the colons of their id as they are, and a JWT has none. */
static bool read_basic_secret(const char *header, struct text *secret)
{
    OWNED_TEXT decoded = { 0 };
    if (strncasecmp(header, "Basic ", strlen("Basic ")) != 0)
        return false;
    header += strlen("Basic ");
    if (!base64_decode_any(header + strspn(header, " "), &decoded) ||
        strlen(text_string(&decoded)) != decoded.length)
        return false;
    const char *colon = strrchr(text_string(&decoded), ':');
    if (!colon)
        return false;
    size_t length = 0;
    OWNED_STRING plain = must_have(evhttp_uridecode(colon + 1, 1, &length));
    text_add(secret, plain);
    return secret->length == length;
}

/* With two, we could not tell whose request it is (RFC 6749 section 2.3). An id with no secret is none. */
static bool read_credentials(const struct token_call *call, const struct form *form,
                             struct text *basic_secret, struct refusal *refusal)
{
    static const char *const fields[] = { "client_secret", "client_assertion", "assertion", "subject_token" };
    const char *header = request_header(call->call.request, "Authorization");
    bool is_basic = header && read_basic_secret(header, basic_secret);
    unsigned count = header && (!is_basic || basic_secret->length > 0);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        count += form_value(form, fields[i]) != NULL;
    if (count > 1)
        return refuse(
            refusal, REFUSAL_BAD_REQUEST,
            "the request has two credentials; send one JWT, and no other secret or Authorization header");
    return !header || is_basic ||
           refuse(refusal, REFUSAL_INVALID_TOKEN,
                  "the Authorization header must be Basic, with the JWT as the password");
}

/* RFC 6749 section 4.4, and RFC 7523 section 2.2. The client's id decides nothing. */
static bool read_client_secret(struct token_call *call, const struct form *form, struct text *token,
                               struct refusal *refusal)
{
    /* An application's library asks its sidecar, and must send something. */
    if (!call->call.api->issuance->trust)
        return true;
    OWNED_TEXT basic_secret = { 0 };
    if (!read_credentials(call, form, &basic_secret, refusal))
        return false;
    const char *assertion = form_value(form, "client_assertion");
    if (assertion && !same_string(form_value(form, "client_assertion_type"), ASSERTION_TYPE))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "client_assertion_type must be " ASSERTION_TYPE);
    const char *in_body = assertion ? assertion : form_value(form, "client_secret");
    call->sent_secret_in_body = in_body != NULL;
    return take_token(in_body ? in_body : basic_secret.data, "the client secret, which is the caller's JWT,",
                      token, refusal);
}

/* RFC 7523 section 2.1. */
static bool read_assertion(struct token_call *call, const struct form *form, struct text *token,
                           struct refusal *refusal)
{
    OWNED_TEXT basic_secret = { 0 };
    return read_credentials(call, form, &basic_secret, refusal) &&
           take_token(form_value(form, "assertion"), "assertion", token, refusal);
}

/* The errors are those of RFC 8693 section 2.2.2, RFC 6749 section 5.2 and RFC 7523 section 3.1. */
static const struct oauth_grant grants[] = {
    { GRANT_TYPE_EXCHANGE, read_subject_token, { 400, "invalid_request", NULL }, "invalid_request", true },
    { GRANT_TYPE_CLIENT,
      read_client_secret,
      { 401, "invalid_client", "Basic " REALM },
      "unauthorized_client",
      false },
    { GRANT_TYPE_BEARER, read_assertion, { 400, "invalid_grant", NULL }, "invalid_grant", false },
};

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    OWNED_FORM form = { 0 };
    if (!check_query(call, refusal) || !read_form(call, &form, refusal))
        return false;
    const char *type = form_value(&form, "grant_type");
    for (size_t i = 0; i < COUNT_OF(grants); i++)
        if (same_string(type, grants[i].type))
            call->grant = &grants[i];
    if (!call->grant)
        return refuse(refusal, type ? REFUSAL_GRANT_TYPE : REFUSAL_BAD_REQUEST,
                      "grant_type must be " GRANT_TYPE_EXCHANGE ", " GRANT_TYPE_CLIENT
                      " or " GRANT_TYPE_BEARER);
    if (form_value(&form, "actor_token") || form_value(&form, "actor_token_type"))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "delegation is not supported; leave out actor_token");
    if (!call->grant->read_token(call, &form, &request->caller_token, refusal))
        return false;

    const struct issuance *issuance = call->call.api->issuance;
    if (request->caller_token.length > 0 && !issuance->trust)
        return refuse(
            refusal, REFUSAL_INVALID_TOKEN,
            issuance->signer->type->takes_request
                ? "a keyless sidecar checks no identity; use grant_type=client_credentials with no secret"
                : NO_ISSUERS);
    const char *scope = form_value(&form, "scope");
    strings_add_split(&request->scopes, scope ? scope : "", " ");
    form_values(&form, "audience", &request->audiences);
    form_values(&form, "resource", &request->audiences);
    if (scope && request->scopes.count == 0)
        return refuse(refusal, REFUSAL_SCOPE, "scope names no scope; name one or leave it out");
    /* The decision checks this too, but only after any wait for a dependency. */
    if (issuance->signer->type->takes_role && (scope || request->audiences.count > 0))
        return refuse(refusal, scope ? REFUSAL_SCOPE : REFUSAL_AUDIENCE, CANNOT_NARROW);
    return true;
}

/* RFC 6749 section 5.1, and RFC 8693 section 2.2.1. */
static void write_token(struct token_call *call, const struct minted *minted, struct text *body)
{
    const struct claims *claims = minted->claims;
    text_add(body, "{");
    json_write_member(body, "access_token", minted->token);
    if (call->grant->names_token_type)
        json_write_member(body, "issued_token_type",
                          call->wants_jwt_type ? TOKEN_TYPE("jwt") : TOKEN_TYPE("access_token"));
    json_write_member(body, "token_type", "Bearer");
    if (minted->life_ms) /* to a client, 0 means for ever */
        json_write_integer_member(body, "expires_in", minted->life_ms > 1000 ? minted->life_ms / 1000 : 1);
    else if (claims->expires_at)
        json_write_integer_member(body, "expires_in",
                                  claims->expires_at -
                                      (claims->issued_at ? claims->issued_at : clock_unix_seconds()));
    if (claims->scopes && claims->scopes->count > 0) { /* RFC 6749 section 3.3 has no empty one */
        OWNED_TEXT scope = { 0 };
        strings_join(claims->scopes, " ", &scope);
        json_write_member(body, "scope", text_string(&scope));
    }
    text_add(body, "}\n");
}

/* RFC 6749 section 5.2 asks for none after a secret in the body. Given one, some clients report that and not
 * the error. */
static const char *challenge_for(const struct token_call *call)
{
    return call->sent_secret_in_body ? "" : call->grant->bad_token.challenge;
}

static struct http_error error_for(const struct token_call *call, enum refusal_reason reason)
{
    switch (reason) {
    case REFUSAL_NO_TOKEN:
    case REFUSAL_INVALID_TOKEN:
    case REFUSAL_REVOKED:
        return (struct http_error){ call->grant->bad_token.status, call->grant->bad_token.code,
                                    challenge_for(call) };
    case REFUSAL_ISSUER_UNRESOLVED:
        return (struct http_error){ 401, "issuer_unresolved", challenge_for(call) };
    case REFUSAL_BROWSER:
    case REFUSAL_NO_RULE:
    case REFUSAL_SIGNER_REFUSED:
        return (struct http_error){ 400, call->grant->not_granted, NULL };
    case REFUSAL_SCOPE:
        return (struct http_error){ 400, "invalid_scope", NULL };
    case REFUSAL_AUDIENCE:
        return (struct http_error){ 400, "invalid_target", NULL };
    case REFUSAL_TOO_LARGE:
        return (struct http_error){ 400, "invalid_request", NULL };
    default:
        return (struct http_error){ 0 };
    }
}

void serve_token_endpoint(const struct call *call)
{
    static const struct token_route route = { read_request, write_token, error_for, .oauth = true };
    token_call_start(call, &route);
}
