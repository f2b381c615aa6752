#include "issuance/decision.h"

#include "trust/rules.h"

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
    [REFUSAL_RATE_LIMITED] = "rate_limited",
    [REFUSAL_SIGNER_UNAVAILABLE] = "signer_unavailable",
    [REFUSAL_SIGNER_ERROR] = "signer_error",
    [REFUSAL_SIGNER_REFUSED] = "signer_refused",
};

void token_request_free(struct token_request *request)
{
    text_free(&request->caller_token);
    strings_free(&request->scopes);
    strings_free(&request->audiences);
    *request = (struct token_request){ 0 };
}

void decision_free(struct decision *decision)
{
    memory_free(decision->caller);
    memory_free(decision->idp);
    memory_free(decision->rule);
    memory_free(decision->role);
    strings_free(&decision->scopes);
    strings_free(&decision->audiences);
    *decision = (struct decision){ 0 };
}

/* Adds each item that is asked for to `out` once, or all of `granted` if none is. Returns the first that is
 * not granted, or NULL. */
static const char *narrow(const struct strings *asked, const struct strings *granted, struct strings *out)
{
    if (asked->count == 0)
        strings_add_all(out, granted);
    for (size_t i = 0; i < asked->count; i++) {
        if (!strings_contain(granted, asked->items[i]))
            return asked->items[i];
        if (!strings_contain(out, asked->items[i]))
            strings_add(out, asked->items[i]);
    }
    return NULL;
}

static bool apply_grant(const struct decision_input *input, const struct grant *grant, struct decision *out,
                        struct refusal *refusal)
{
    const struct token_request *request = input->request;
    out->has_grant = true;
    out->role = string_copy(grant->role);
    if (!input->defaults->sets_claims)
        return (request->scopes.count == 0 && request->audiences.count == 0 && request->ttl_s == 0) ||
               refuse(refusal,
                      request->scopes.count ? REFUSAL_SCOPE
                      : request->ttl_s      ? REFUSAL_LIFETIME
                                            : REFUSAL_AUDIENCE,
                      "this signer cannot narrow a token; leave out scope, audience and resource");
    const char *excess = narrow(&request->scopes, &grant->scopes, &out->scopes);
    if (excess)
        return refuse(refusal, REFUSAL_SCOPE,
                      "the scope \"%.80s\" is not granted to this caller; ask for less", excess);
    excess = narrow(&request->audiences,
                    grant->audiences.count > 0 ? &grant->audiences : input->usual_audiences, &out->audiences);
    if (excess)
        return refuse(refusal, REFUSAL_AUDIENCE,
                      "the audience \"%.80s\" is not granted to this caller; ask for less", excess);
    int64_t longest = grant->ttl_s > 0 ? grant->ttl_s : input->defaults->anonymous_grant.ttl_s;
    if (request->ttl_s > longest)
        return refuse(refusal, REFUSAL_LIFETIME,
                      "that ttl is longer than is granted to this caller; ask for less");

    int64_t expires_at = input->now + (request->ttl_s ? request->ttl_s : longest);
    if (input->caller && input->caller->expires_at < expires_at)
        expires_at = input->caller->expires_at;
    if (expires_at <= input->now) /* accepted within the leeway, but ours may not outlive it */
        return refuse(refusal, REFUSAL_INVALID_TOKEN,
                      "the token has expired, with no time left to pass on; get a new one");
    out->claims = (struct claims){ .issuer = input->defaults->issuer,
                                   .subject = out->caller,
                                   .idp = out->idp,
                                   .audiences = &out->audiences,
                                   .scopes = &out->scopes,
                                   .issued_at = input->now,
                                   .expires_at = expires_at };
    return true;
}

/* A reply never tells of the rules. */
static bool grant_nothing(struct refusal *refusal)
{
    return refuse(refusal, REFUSAL_NO_RULE,
                  "the token is valid, but nothing is granted to this caller; ask the operator");
}

bool decide(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    const struct token_defaults *defaults = input->defaults;
    const struct caller *caller = input->caller;
    if (!caller) {
        out->caller = string_copy(defaults->anonymous_subject);
        return apply_grant(input, &defaults->anonymous_grant, out, refusal);
    }
    const char *prefix = caller->issuer->subject_prefix;
    out->caller = string_join(prefix ? prefix : "", caller->subject);
    out->idp = string_copy(caller->issuer->source.url);
    if (defaults->subject_is_reserved && same_string(out->caller, defaults->anonymous_subject)) {
        out->why_no_rule =
            "its subject would be TOKEN_SUBJECT, which anonymous callers get; set the issuer's "
            "subject_prefix, or another TOKEN_SUBJECT";
        return grant_nothing(refusal);
    }
    const struct rule *rule = rules_match(input->policy, caller->issuer, caller->claims);
    out->rules_tried = rule ? (size_t)(rule - input->policy->rules) : input->policy->rule_count;
    if (!rule)
        return grant_nothing(refusal);
    out->rule = string_copy(rule->name);
    return apply_grant(input, &rule->grant, out, refusal);
}
