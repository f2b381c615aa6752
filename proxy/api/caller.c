#include "api/caller.h"

#include "base/clock.h"

void caller_init(struct caller *caller, const struct request *request)
{
    caller->peer =
        string_copy(request_peer(request)); /* now: the connection may go before the line is written */
    request_client_identity(request, &caller->certificate);
}

void caller_free(struct caller *caller)
{
    memory_free(caller->peer);
    client_identity_free(&caller->certificate);
    memory_free(caller->name);
    memory_free(caller->idp);
    memory_free(caller->rule);
}

const char *caller_label(const struct caller *caller)
{
    return caller->idp ? caller->name : caller->showed_token ? "unverified" : "anonymous";
}

static bool admit_anonymous(struct caller *caller, const struct call *call, struct denial *denial)
{
    if (!call->api->admits_anonymous)
        return deny(denial, REFUSAL_NO_TOKEN,
                    "no token was shown; send one as \"Authorization: Bearer ...\"");
    if (call->api->on_loopback && request_header(call->request, "Origin"))
        return deny(denial, REFUSAL_BROWSER,
                    "a request with an Origin header comes from a web page, which gets "
                    "no anonymous token");
    caller->name = string_copy(call->api->anonymous_subject);
    return true;
}

static void note_verified(struct caller *caller, const struct jwt *jwt, const struct judgement *judgement)
{
    caller->name = trusted_issuer_subject(judgement->issuer, jwt->subject);
    caller->idp = string_copy(jwt->issuer);
    caller->expires_at = jwt->expires_at;
    caller->rule = judgement->rule ? string_copy(judgement->rule->name) : NULL;
}

const struct grant *caller_identify(struct caller *caller, const struct call *call, const struct text *token,
                                    struct dependency **may_help, struct denial *denial)
{
    if (token->length == 0)
        return admit_anonymous(caller, call, denial) ? call->api->anonymous_grant : NULL;

    denial->refusal = REFUSAL_INVALID_TOKEN;
    OWNED_JWT jwt = { 0 };
    if (!jwt_parse(token->data, &jwt, &denial->error))
        return NULL;
    struct judgement judgement = trust_judge(call->api->trust, &jwt, clock_unix_seconds(), &denial->error);
    switch (judgement.verdict) {
    case VERDICT_GRANTED:
        note_verified(caller, &jwt, &judgement);
        return &judgement.rule->grant;
    case VERDICT_NO_RULE:
        note_verified(caller, &jwt, &judgement);
        denial->refusal = REFUSAL_NO_RULE;
        break;
    case VERDICT_UNRESOLVED:
        *may_help = issuer_dependency(judgement.issuer->issuer);
        denial->refusal = judgement.issuer->source.resolve == RESOLVE_BACKGROUND ? REFUSAL_ISSUER_UNRESOLVED
                                                                                 : REFUSAL_ISSUER_AWAITED;
        denial->retry_after_s = dependency_retry_after(*may_help);
        denial->without_addresses = "the token's issuer is configured but not resolved yet; try again later";
        break;
    case VERDICT_KEY_DIFFERS:
    case VERDICT_KEY_UNKNOWN:
        *may_help = issuer_dependency(judgement.issuer->issuer);
        break;
    case VERDICT_INVALID:
        break;
    }
    return NULL;
}

bool caller_within_rate(const struct caller *caller, const struct call *call, struct denial *denial)
{
    if (!call->api->rate_limit)
        return true;
    const char *name = caller->idp              ? caller->name
                       : caller->certificate.id ? caller->certificate.id
                                                : caller->peer;
    denial->retry_after_s = rate_limit_take(call->api->rate_limit, caller->idp, name, clock_monotonic_us());
    return denial->retry_after_s == 0 ||
           deny(denial, REFUSAL_RATE_LIMITED,
                "this caller asks for tokens too fast; reuse one until it expires");
}
