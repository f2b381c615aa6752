#include "policy/decision_steps.h"

#include "policy/ancestors.h"

enum {
    LEAST_WRAPPING = 192, /* a token's header, dots and signature, with the smallest key */
    BACKEND_ROOM = 2048,  /* for what a gate adds to the largest token of ours */
};

bool grant_nothing(struct refusal *refusal)
{
    return refuse(refusal, REFUSAL_NO_RULE,
                  "the token is valid, but nothing is granted to this caller; ask the operator");
}

/* For the operator, who would look for the claim's value in vain. */
static char *why_it_matches(const struct decision_input *input, const char *what, const struct rule *entry)
{
    for (size_t i = 0; input->caller && i < entry->condition_count; i++) {
        const char *name = entry->conditions[i].name;
        if (claim_is_hidden(input->caller->claims, name))
            return string_format("the %s %.200s matches, since the token hides the claim %.200s behind "
                                 "another type, or says that it is held elsewhere",
                                 what, entry->name, name);
    }
    return string_format("the %s %.200s matches", what, entry->name);
}

bool check_not_revoked(const struct decision_input *input, json_object *claims, json_object *callers_claims,
                       struct decision *out, struct refusal *refusal)
{
    const struct rule *entry = callers_claims
                                   ? rules_find_revocation(input->policy, claims, callers_claims, &out->steps)
                                   : ancestors_find_revocation(input->policy, claims, &out->steps);
    if (!entry)
        return true;
    out->has_grant = false;
    out->revoked_by = string_copy(entry->name);
    out->why_nothing = why_it_matches(input, "revocation", entry);
    return refuse(refusal, REFUSAL_REVOKED, "the token has been revoked; ask the operator");
}

const char *narrow(const struct strings *asked, const struct strings *granted, bool trim, struct strings *out)
{
    strings_free(out);
    if (asked->count == 0) {
        strings_add_all(out, granted);
        return NULL;
    }
    OWNED_STRING_INDEX index = { 0 };
    OWNED_STRING_INDEX taken = { 0 };
    for (size_t i = 0; i < granted->count; i++)
        string_index_add(&index, granted->items, i);
    for (size_t i = 0; i < asked->count; i++) {
        bool is_granted = string_index_find(&index, granted->items, asked->items[i]) != SIZE_MAX;
        if (!is_granted && !trim)
            return asked->items[i];
        if (is_granted && string_index_add(&taken, asked->items, i) == i)
            strings_add(out, asked->items[i]);
    }
    return out->count == 0 ? asked->items[0] : NULL;
}

static int64_t longest_life(const struct decision_input *input, const struct grant *grant)
{
    return grant->ttl_s > 0 ? grant->ttl_s : input->defaults->anonymous_grant.ttl_s;
}

bool fit_request(const struct decision_input *input, const struct offer *offer, struct decision *out,
                 struct refusal *refusal)
{
    const struct token_request *request = input->request;
    if (!input->defaults->takes_claims)
        return (request->scopes.count == 0 && request->audiences.count == 0 && request->ttl_s == 0) ||
               refuse(refusal,
                      request->scopes.count ? REFUSAL_SCOPE
                      : request->ttl_s      ? REFUSAL_LIFETIME
                                            : REFUSAL_AUDIENCE,
                      CANNOT_NARROW);
    bool trims = offer->grant->trims_scopes && !input->gate;
    const char *excess = narrow(&request->scopes, offer->scopes, trims, &out->scopes);
    if (excess)
        return refuse(refusal, REFUSAL_SCOPE,
                      "the scope \"%.80s\" is not granted to this caller; ask for less", excess);
    bool usual = offer->audiences->count == 0;
    if (input->usual_audiences->count == 0)
        out->lacked_usual_audiences |=
            usual ? request->audiences.count > 0 : input->gate && request->audiences.count == 0;
    excess = narrow(&request->audiences, usual ? input->usual_audiences : offer->audiences, false,
                    &out->audiences);
    if (excess)
        return refuse(refusal, REFUSAL_AUDIENCE,
                      "the audience \"%.80s\" is not granted to this caller; ask for less", excess);
    return request->ttl_s <= longest_life(input, offer->grant) ||
           refuse(refusal, REFUSAL_LIFETIME,
                  "that ttl is longer than is granted to this caller; ask for less");
}

/* It is read back, so that a revocation sees the very claims that a gate would. */
static bool check_payload(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    if (out->payload.length * 4 / 3 + LEAST_WRAPPING > out->max_size)
        return refuse_too_large(refusal);
    if (!input->policy || input->policy->revocation_count == 0)
        return true;
    OWNED_JSON claims = json_parse_object(&out->payload, NULL, &refusal->error);
    if (!claims) /* too deep */
        return refuse_too_large(refusal);
    bool is_foreign = input->caller && !same_string(out->idp, input->defaults->issuer);
    return check_not_revoked(input, claims, is_foreign ? input->caller->claims : NULL, out, refusal) ||
           (!input->gate && grant_nothing(refusal));
}

bool write_token(const struct decision_input *input, const struct offer *offer, struct decision *out,
                 struct refusal *refusal)
{
    const struct caller *caller = input->caller;
    const struct token_defaults *defaults = input->defaults;
    out->role = string_copy(offer->grant->role);
    if (!defaults->takes_claims)
        return true;
    int64_t expires_at =
        input->now + (input->request->ttl_s ? input->request->ttl_s : longest_life(input, offer->grant));
    if (input->gate && input->now + BACKEND_TTL_S < expires_at)
        expires_at = input->now + BACKEND_TTL_S;
    /* A token of our own must never renew itself. */
    bool from_ours = caller && same_string(out->idp, defaults->issuer);
    bool outlives = offer->grant->outlives_caller && !input->gate && !from_ours;
    if (caller && caller->expires_at < expires_at && !outlives)
        expires_at = caller->expires_at;
    if (input->last_expiry && input->last_expiry < expires_at)
        expires_at = input->last_expiry;

    out->subject = string_copy(offer->subject.data);
    out->claims = (struct claims){ .issuer = out->service_issuer ? out->service_issuer : defaults->issuer,
                                   .subject = out->subject ? out->subject : out->caller,
                                   .idp = offer->idp,
                                   .actor = offer->actor,
                                   .gate = input->gate ? input->gate->name : NULL,
                                   .jti = input->jti,
                                   .audiences = &out->audiences,
                                   .scopes = &out->scopes,
                                   .issued_at = input->now,
                                   .expires_at = expires_at,
                                   .has_client_id = defaults->writes_client_id,
                                   .omits_scopes = out->service_issuer != NULL,
                                   .added = offer->added.data };
    out->max_size = TOKEN_MAX_SIZE + (input->gate && from_ours ? BACKEND_ROOM : 0);
    claims_write(&out->claims, &out->payload);
    out->claims.idp = out->claims.actor = out->claims.gate = out->claims.added = NULL; /* only lent */
    if (from_ours && !ancestors_add(caller->claims, &out->payload))
        return refuse_too_large(refusal);
    return check_payload(input, out, refusal);
}

bool refuse_too_costly(struct decision *out, struct refusal *refusal, const char *what)
{
    out->has_grant = false;
    out->why_nothing = string_format(
        "trying the %s takes too many steps for its claims and request; have fewer of them apply to it",
        what);
    return grant_nothing(refusal);
}

const char *reserved_subject(const struct decision_input *input)
{
    return input->defaults->subject_is_reserved ? input->defaults->anonymous_subject : NULL;
}

bool check_not_denied(const struct decision_input *input, struct matcher *matcher, struct decision *out,
                      struct refusal *refusal)
{
    const struct rule *denial = matcher_denial(matcher);
    if (denial && matcher->steps > DECISION_MAX_STEPS)
        return refuse_too_costly(out, refusal, "deny entries");
    if (denial) {
        out->denied_by = string_copy(denial->name);
        out->why_nothing = why_it_matches(input, "deny entry", denial);
        return grant_nothing(refusal);
    }
    return true;
}
