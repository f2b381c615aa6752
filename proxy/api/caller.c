#include "api/caller.h"

#include "base/clock.h"

void caller_free(struct caller *caller)
{
    jwt_free(&caller->jwt);
    memory_free(caller->name);
    memory_free(caller->certificate);
    memory_free(caller->rule);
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

static void note_verified(struct caller *caller, const struct judgement *judgement)
{
    caller->verified = true;
    caller->name = trusted_issuer_subject(judgement->issuer, caller->jwt.subject);
    caller->rule = judgement->rule ? string_copy(judgement->rule->name) : NULL;
}

const struct grant *caller_identify(struct caller *caller, const struct call *call, const struct text *token,
                                    struct driver **may_help, struct denial *denial)
{
    if (!caller->certificate)
        caller->certificate = request_client_subject(call->request);
    if (token->length == 0)
        return admit_anonymous(caller, call, denial) ? call->api->anonymous_grant : NULL;

    denial->refusal = REFUSAL_INVALID_TOKEN;
    if (!jwt_parse(token->data, &caller->jwt, &denial->error))
        return NULL;
    struct judgement judgement =
        trust_judge(call->api->trust, &caller->jwt, clock_unix_seconds(), &denial->error);
    switch (judgement.verdict) {
    case VERDICT_GRANTED:
        note_verified(caller, &judgement);
        return &judgement.rule->grant;
    case VERDICT_NO_RULE:
        note_verified(caller, &judgement);
        denial->refusal = REFUSAL_NO_RULE;
        break;
    case VERDICT_UNRESOLVED:
        *may_help = issuer_driver(judgement.issuer->issuer);
        denial->refusal = judgement.issuer->source.resolve == RESOLVE_BACKGROUND ? REFUSAL_ISSUER_UNRESOLVED
                                                                                 : REFUSAL_ISSUER_AWAITED;
        denial->retry_after_s = driver_retry_after(*may_help);
        break;
    case VERDICT_KEY_UNKNOWN:
        *may_help = issuer_driver(judgement.issuer->issuer);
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
    const char *issuer = caller->verified ? caller->jwt.issuer : NULL;
    const char *name = caller->verified      ? caller->jwt.subject
                       : caller->certificate ? caller->certificate
                                             : request_peer(call->request);
    denial->retry_after_s = rate_limit_take(call->api->rate_limit, issuer, name, clock_monotonic_us());
    return denial->retry_after_s == 0 ||
           deny(denial, REFUSAL_RATE_LIMITED,
                "this caller asks for tokens too fast; reuse one until it expires");
}
