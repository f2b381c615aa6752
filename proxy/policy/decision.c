#include "policy/decision.h"

#include <strings.h>

const char *const refusal_names[REFUSAL_COUNT] = {
    [REFUSAL_BAD_REQUEST] = "bad_request",
    [REFUSAL_GRANT_TYPE] = "grant_type",
    [REFUSAL_NOT_READY] = "not_ready",
    [REFUSAL_OVERLOADED] = "overloaded",
    [REFUSAL_BROWSER] = "browser",
    [REFUSAL_NO_TOKEN] = "no_token",
    [REFUSAL_INVALID_TOKEN] = "invalid_token",
    [REFUSAL_ISSUER_UNRESOLVED] = "issuer_unresolved",
    [REFUSAL_ISSUER_AWAITED] = "issuer_awaited",
    [REFUSAL_NO_RULE] = "no_rule",
    [REFUSAL_SCOPE] = "scope",
    [REFUSAL_AUDIENCE] = "audience",
    [REFUSAL_LIFETIME] = "lifetime",
    [REFUSAL_TOO_LARGE] = "too_large",
    [REFUSAL_RATE_LIMITED] = "rate_limited",
    [REFUSAL_SIGNER_UNAVAILABLE] = "signer_unavailable",
    [REFUSAL_SIGNER_ERROR] = "signer_error",
    [REFUSAL_SIGNER_REFUSED] = "signer_refused",
    [REFUSAL_REVOKED] = "revoked",
    [REFUSAL_UNKNOWN_GATE] = "unknown_gate",
    [REFUSAL_UNKNOWN_SERVICE] = "unknown_service",
    [REFUSAL_NOT_A_GUARD] = "not_a_guard",
    [REFUSAL_NAME_NOT_ALLOWED] = "name_not_allowed",
};

void token_request_free(struct token_request *request)
{
    text_free(&request->caller_token);
    text_free(&request->certificate_request);
    strings_free(&request->scopes);
    strings_free(&request->audiences);
    *request = (struct token_request){ 0 };
}

const char *token_request_service(const struct token_request *request)
{
    for (size_t i = 0; i < request->audiences.count; i++)
        if (strncasecmp(request->audiences.items[i], SERVICE_SCHEME, strlen(SERVICE_SCHEME)) == 0)
            return request->audiences.items[i] + strlen(SERVICE_SCHEME);
    return NULL;
}

void decision_free(struct decision *decision)
{
    char *owned[] = { decision->caller,      decision->idp,           decision->rule,    decision->denied_by,
                      decision->why_nothing, decision->role,          decision->subject, decision->revoked_by,
                      decision->shown_jti,   decision->service_issuer };
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        memory_free(owned[i]);
    strings_free(&decision->scopes);
    strings_free(&decision->audiences);
    service_caller_free(&decision->named);
    text_free(&decision->payload);
    *decision = (struct decision){ 0 };
}

bool refuse_too_large(struct refusal *refusal)
{
    return refuse(
        refusal, REFUSAL_TOO_LARGE,
        "the token would be larger than %d KiB; ask for fewer scopes, or have the operator grant less",
        TOKEN_MAX_SIZE / 1024);
}
