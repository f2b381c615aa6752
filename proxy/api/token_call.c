#include "api/token_call.h"

#include <strings.h>

#define FORM_TYPE "application/x-www-form-urlencoded"

static const struct http_error usual_errors[REFUSAL_COUNT] = {
    [REFUSAL_BAD_REQUEST] = { 400, "invalid_request", NULL },
    [REFUSAL_GRANT_TYPE] = { 400, "unsupported_grant_type", NULL },
    [REFUSAL_NOT_READY] = { 503, "not_ready", NULL },
    [REFUSAL_OVERLOADED] = { 503, "signer_unavailable", NULL },
    [REFUSAL_BROWSER] = { 403, "access_denied", "" },
    [REFUSAL_NO_TOKEN] = { 401, "invalid_token", NULL },
    [REFUSAL_INVALID_TOKEN] = { 401, "invalid_token", NULL },
    [REFUSAL_ISSUER_UNRESOLVED] = { 401, "issuer_unresolved", NULL },
    [REFUSAL_ISSUER_AWAITED] = { 503, "issuer_unresolved", NULL },
    [REFUSAL_NO_RULE] = { 403, "access_denied", NULL },
    [REFUSAL_SCOPE] = { 403, "access_denied", NULL },
    [REFUSAL_AUDIENCE] = { 403, "access_denied", NULL },
    [REFUSAL_LIFETIME] = { 403, "access_denied", NULL },
    [REFUSAL_TOO_LARGE] = { 403, "access_denied", NULL },
    [REFUSAL_RATE_LIMITED] = { 429, "rate_limited", NULL },
    [REFUSAL_SIGNER_UNAVAILABLE] = { 503, "signer_unavailable", NULL },
    [REFUSAL_SIGNER_ERROR] = { 502, "signer_error", NULL },
    [REFUSAL_SIGNER_REFUSED] = { 403, "access_denied", "" },
    [REFUSAL_REVOKED] = { 401, "invalid_token", NULL },
    [REFUSAL_UNKNOWN_GATE] = { 404, "not_found", NULL },
    [REFUSAL_UNKNOWN_SERVICE] = { 404, "unknown_service", NULL },
    [REFUSAL_NOT_A_GUARD] = { 403, "not_a_guard", NULL },
    [REFUSAL_NAME_NOT_ALLOWED] = { 403, "name_not_allowed", "" },
};

bool read_bearer_token(const struct request *request, struct text *token, struct refusal *refusal)
{
    const char *header = request_header(request, "Authorization");
    if (!header)
        return true;
    size_t scheme = strcspn(header, " ");
    bool is_bearer = scheme == strlen("Bearer") && strncasecmp(header, "Bearer", scheme) == 0;
    text_add(token, is_bearer ? header + scheme : "");
    text_trim(token);
    return token->length > 0 || refuse(refusal, is_bearer ? REFUSAL_INVALID_TOKEN : REFUSAL_NO_TOKEN,
                                       "the Authorization header must be \"Bearer\", a space and a token");
}

bool read_form_body(const struct token_call *call, struct form *form, struct refusal *refusal)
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
    return form_parse(text_string(&body), form, &refusal->error) ||
           refuse(refusal, REFUSAL_BAD_REQUEST, "%s", refusal->error.text);
}

/* Under the names of either route, as people and their libraries spell them: "Scope", "scopes[]". */
static bool looks_like_narrowing(const char *name)
{
    static const char *const names[] = { "scope",
                                         "scopes",
                                         "audience",
                                         "audiences",
                                         "resource",
                                         "resources",
                                         "ttl",
                                         "aud",
                                         "scp",
                                         "expires_in",
                                         "authorization_details" };
    name += strspn(name, " \t");
    size_t length = strcspn(name, " \t[");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncasecmp(name, names[i], length) == 0)
            return true;
    return false;
}

bool check_ignored_parameter(const char *name, const char *fix, struct refusal *refusal)
{
    return !looks_like_narrowing(name) ||
           refuse(refusal, REFUSAL_BAD_REQUEST, "%.40s would not narrow the token here; %s", name, fix);
}

bool check_query(const struct token_call *call, struct refusal *refusal)
{
    OWNED_FORM query = { 0 };
    if (!form_parse(request_query(call->call.request), &query, &refusal->error))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "the query is malformed (%s); leave it out",
                      refusal->error.text);
    for (size_t i = 0; i < query.names.count; i++)
        if (!check_ignored_parameter(query.names.items[i],
                                     "such parameters belong in the body, so leave out the query", refusal))
            return false;
    return true;
}

static struct token_call *call_of(struct requester *requester)
{
    return (struct token_call *)requester;
}

static bool read_request(struct requester *requester, struct token_request *request, struct refusal *refusal)
{
    return call_of(requester)->route->read(call_of(requester), request, refusal);
}

static bool admit_anonymous(struct requester *requester, struct refusal *refusal)
{
    const struct call *call = &call_of(requester)->call;
    if (!call->api->admits_anonymous || call->server != call->api->servers[LISTENER_MAIN] || requester->gate)
        return refuse(refusal, REFUSAL_NO_TOKEN, NO_TOKEN_SHOWN);
    return !(call->api->on_loopback && request_header(call->request, "Origin")) ||
           refuse(refusal, REFUSAL_BROWSER,
                  "a request with an Origin header comes from a web page, which gets no anonymous token");
}

static bool may_wait(struct requester *requester, enum wait wait)
{
    struct request *request = call_of(requester)->call.request;
    return wait == WAIT_FOR_DEPENDENCY ? request_park_unauthenticated(request)
           : wait == WAIT_FOR_SIGNER   ? request_park_with_grant(request)
                                       : request_may_wait(request);
}

static void granted(struct requester *requester, size_t cost)
{
    request_replace_input(call_of(requester)->call.request, cost + call_of(requester)->kept);
}

static struct http_error error_for(const struct token_call *call, enum refusal_reason reason)
{
    struct http_error own =
        call->route->error_for ? call->route->error_for(call, reason) : (struct http_error){ 0 };
    return own.status ? own : usual_errors[reason];
}

static int status_of(struct requester *requester, enum refusal_reason reason)
{
    return error_for(call_of(requester), reason).status;
}

static void format(struct requester *requester, const struct minted *minted, struct text *answer)
{
    call_of(requester)->route->write_token(call_of(requester), minted, answer);
}

/* Some clients fail on any other, and lose the error. */
static void keep_to_oauth_characters(char *description)
{
    for (char *at = description; *at; at++)
        if (*at == '"')
            *at = '\'';
        else if (*at == '\\' || (unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = '?';
}

void token_call_refuse(const struct token_call *call, const struct refusal *refusal)
{
    struct request *request = call->call.request;
    struct http_error error = error_for(call, refusal->reason);
    if (refusal->retry_after_s > 0) {
        OWNED_STRING seconds = string_format("%d", refusal->retry_after_s);
        request_add_reply_header(request, "Retry-After", seconds);
    }
    /* RFC 6750 section 3.1: no error code if no bearer token was shown. */
    const char *challenge = error.challenge                       ? error.challenge
                            : refusal->reason == REFUSAL_NO_TOKEN ? "Bearer " REALM
                            : error.status == 401 ? "Bearer " REALM ", error=\"invalid_token\""
                            : error.status == 403 ? "Bearer " REALM ", error=\"insufficient_scope\""
                                                  : "";
    if (*challenge && (error.status == 401 || error.status == 403))
        request_add_reply_header(request, "WWW-Authenticate", challenge);
    bool discreet =
        *refusal->without_addresses && (call_hides_addresses(&call->call) || call->requester.gate);
    OWNED_STRING description = string_copy(discreet ? refusal->without_addresses : refusal->error.text);
    if (call->route->oauth)
        keep_to_oauth_characters(description);
    call_reply_error(&call->call, error.status, error.code, description);
}

void token_call_free(struct token_call *call)
{
    memory_free(call->peer);
    memory_free(call->service);
    client_identity_free(&call->certificate);
    memory_free(call);
}

static void finish(struct requester *requester, const struct text *answer, const struct refusal *refusal)
{
    struct token_call *call = call_of(requester);
    if (call->route->end) {
        call->route->end(call, refusal);
        return;
    }
    if (answer && call->route->reply)
        call->route->reply(call, answer);
    else if (answer)
        call_reply(&call->call, 200, CONTENT_JSON, text_string(answer));
    else
        token_call_refuse(call, refusal);
    token_call_free(call);
}

struct token_call *token_call_new(const struct call *call, const struct token_route *route, size_t size)
{
    static const struct requester_hooks hooks = { read_request, admit_anonymous, may_wait, granted,
                                                  status_of,    format,          finish };
    struct token_call *self = memory_new(1, size);
    self->call = *call;
    self->route = route;
    /* Now: the connection may go before the audit line is written. */
    self->peer = string_copy(request_peer(call->request));
    request_client_identity(call->request, &self->certificate);
    self->requester = (struct requester){ .hooks = &hooks,
                                          .route = &call->api->counts[call->route].issuance,
                                          .inquiry = route->inquiry,
                                          .peer = self->peer,
                                          .certificate = self->certificate.name,
                                          .certificate_id = self->certificate.id };
    return self;
}

void token_call_start(const struct call *call, const struct token_route *route)
{
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    request_add_reply_header(call->request, "Pragma", "no-cache"); /* RFC 6749 section 5.1 */
    issuance_start(call->api->issuance, &token_call_new(call, route, sizeof(struct token_call))->requester);
}

bool read_guard_identity(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    return read_bearer_token(call->call.request, &request->caller_token, refusal) &&
           (request->caller_token.length > 0 || refuse(refusal, REFUSAL_NO_TOKEN, NO_TOKEN_SHOWN));
}

void guard_call_start(const struct call *call, const struct token_route *route)
{
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    if (!call->api->issuance->trust) {
        call_reply_error(call, 404, "not_found",
                         "this proxy has no trust file, and so no services; check ISSUER_URL");
        return;
    }
    struct token_call *self = token_call_new(call, route, sizeof *self);
    self->requester.service = self->service = call_service(call);
    issuance_start(call->api->issuance, &self->requester);
}
