#include "policy/decision.h"

#include <strings.h>

#include "base/json_write.h"
#include "base/utf8.h"
#include "policy/ancestors.h"
#include "policy/rules.h"
#include "policy/service_callers.h"

enum {
    LEAST_WRAPPING = 192, /* a token's header, dots and signature, with the smallest key */
    BACKEND_TTL_S = 120,
    BACKEND_ROOM = 2048, /* for what a gate adds to the largest token of ours */
    MAX_EXCHANGES = 8,   /* in a row, of tokens of ours */
    MAX_GATEWAYS = 2,    /* that the last of those can still pass in a row */
};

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
};

void token_request_free(struct token_request *request)
{
    text_free(&request->caller_token);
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

/* A reply never tells of the rules. */
static bool grant_nothing(struct refusal *refusal)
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

/* `callers_claims` are those of another issuer's token, for which the one with `claims` is to be issued. */
static bool check_not_revoked(const struct decision_input *input, json_object *claims,
                              json_object *callers_claims, struct decision *out, struct refusal *refusal)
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

/* Leaves in `out` each item that is asked for and granted, once; or all of `granted` if none is asked for.
 * Returns the first that is not granted, or NULL. */
static const char *narrow(const struct strings *asked, const struct strings *granted, bool trim,
                          struct strings *out)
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

/* False if the request asks for more than the offer has. */
static bool fit_request(const struct decision_input *input, const struct offer *offer, struct decision *out,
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

static bool write_token(const struct decision_input *input, const struct offer *offer, struct decision *out,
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

static bool refuse_too_costly(struct decision *out, struct refusal *refusal, const char *what)
{
    out->has_grant = false;
    out->why_nothing = string_format(
        "trying the %s takes too many steps for its claims and request; have fewer of them apply to it",
        what);
    return grant_nothing(refusal);
}

/* About what it costs to fill an offer and to narrow it, in the matcher's steps. */
static size_t steps_of(const struct offer *offer, const struct token_request *request)
{
    const struct grant *grant = offer->grant;
    size_t items = grant->scopes.items.count + grant->audiences.items.count + grant->added_count +
                   request->scopes.count + request->audiences.count;
    return 8 * items + offer->filled_size + offer->added.length;
}

static const char *reserved_subject(const struct decision_input *input)
{
    return input->defaults->subject_is_reserved ? input->defaults->anonymous_subject : NULL;
}

static bool check_not_denied(const struct decision_input *input, struct matcher *matcher,
                             struct decision *out, struct refusal *refusal)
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

static bool decide_by_rules(const struct decision_input *input, struct matcher *matcher, struct decision *out,
                            struct refusal *refusal)
{
    for (const struct rule *rule; (rule = matcher_next_rule(matcher));) {
        out->rules_passed = (size_t)(rule - input->policy->rules);
        memory_free(out->rule);
        out->rule = string_copy(rule->name);
        CLEANUP(offer_free) struct offer offer = { .idp = out->idp };
        struct error error;
        out->has_grant =
            offer_make(input->policy, rule, input->caller, reserved_subject(input), &offer, &error);
        out->steps += steps_of(&offer, input->request);
        if (out->has_grant && offer.overlap_steps > DECISION_MAX_STEPS)
            return refuse_too_costly(out, refusal, "templates");
        out->steps += offer.overlap_steps;
        if (!out->has_grant) {
            out->why_nothing = string_copy(error.text);
            return grant_nothing(refusal);
        }
        if (fit_request(input, &offer, out, refusal))
            return write_token(input, &offer, out, refusal);
        if (!rule->grant.continues)
            return false;
        if (out->steps > DECISION_MAX_STEPS)
            return refuse_too_costly(out, refusal, "rules with \"continue\"");
    }
    if (out->has_grant) /* the refusal is that of the last rule that matched */
        return false;
    out->rules_passed = input->policy->rule_count;
    return grant_nothing(refusal);
}

static bool asks_for_service(const struct decision_input *input)
{
    return input->has_services && !input->gate && token_request_service(input->request);
}

/* No answer here depends on whether the service exists. */
static bool check_service_request(const struct decision_input *input, struct refusal *refusal)
{
    const struct token_request *request = input->request;
    const char *first = request->audiences.items[0];
    for (size_t i = 1; i < request->audiences.count; i++)
        if (!same_string(request->audiences.items[i], first))
            return refuse(refusal, REFUSAL_AUDIENCE,
                          "a service token has one audience; ask for each service apart");
    if (!starts_with(first, SERVICE_SCHEME) || !is_service_name(first + strlen(SERVICE_SCHEME)))
        return refuse(refusal, REFUSAL_AUDIENCE,
                      "\"%.140s\" names no service; write " SERVICE_SCHEME SERVICE_NAME_FORM, first);
    return request->scopes.count == 0 ||
           refuse(refusal, REFUSAL_SCOPE, "a service token has no scopes; leave out scope");
}

/* The token that a rule which grants nothing but the request's audience would give, under another `iss`. */
static bool write_service_token(const struct decision_input *input, struct decision *out,
                                struct refusal *refusal)
{
    const struct rule bare = { .issuer = input->caller->issuer };
    CLEANUP(offer_free) struct offer offer = { .idp = out->idp };
    struct error error;
    out->has_grant = offer_make(input->policy, &bare, input->caller, reserved_subject(input), &offer, &error);
    if (!out->has_grant) {
        out->why_nothing = string_copy(error.text);
        return grant_nothing(refusal);
    }
    if (offer.overlap_steps > DECISION_MAX_STEPS)
        return refuse_too_costly(out, refusal, "templates");
    out->steps += offer.overlap_steps;
    offer.audiences = &input->request->audiences;
    service_caller_write(&out->named, &offer.added);
    out->service_issuer = services_issuer(input->defaults->issuer);
    return fit_request(input, &offer, out, refusal) && write_token(input, &offer, out, refusal);
}

static char *why_unnamed(const struct service_policy *service, const struct service_caller *caller,
                         const char *what)
{
    return string_format(
        "%s of the service %s names the caller%s", what, service->name,
        caller->is_let_in
            ? ""
            : "; no pattern on subjects can, unless its issuer has a for_services that it meets");
}

static bool decide_by_service(const struct decision_input *input, struct decision *out,
                              struct refusal *refusal)
{
    const struct service_policy *service = input->service;
    service_caller_identify(input->policy, input->caller, &out->named);
    const struct allow_entry *entry = service ? service_find_entry(service, &out->named) : NULL;
    if (entry || (service && service->audits && (out->named.account || out->named.is_let_in))) {
        out->rule = entry ? string_format("%s allow[%td]", service->name, entry - service->entries)
                          : string_join(service->name, " audit");
        return write_service_token(input, out, refusal);
    }
    out->why_nothing = service
                           ? why_unnamed(service, &out->named, "no entry")
                           : string_format("there is no service %s", token_request_service(input->request));
    return grant_nothing(refusal);
}

/* Leaves in `out` what the signer is to ask its server for. */
static bool pass_list(const struct strings *asked, const struct strings *limit, const struct strings *fixed,
                      enum refusal_reason reason, struct strings *out, struct refusal *refusal)
{
    enum { MAX_ITEMS = 64, MAX_SIZE = 4096 };
    const char *what = reason == REFUSAL_SCOPE ? "scope" : "audience";
    size_t size = 0;
    for (size_t i = 0; i < asked->count; i++) {
        if (i == MAX_ITEMS || (size += strlen(asked->items[i])) > MAX_SIZE)
            return refuse(refusal, reason, "ask for at most %d of each %s, and %d bytes", MAX_ITEMS, what,
                          MAX_SIZE);
        if (reason == REFUSAL_SCOPE ? !is_scope_token(asked->items[i])
                                    : !*asked->items[i] || !utf8_is_inert(asked->items[i]))
            return refuse(refusal, reason, "\"%.80s\" is not one %s", asked->items[i], what);
    }
    const char *excess = narrow(asked, limit->count > 0 && !fixed ? limit : asked, false, out);
    if (excess)
        return refuse(refusal, reason, "the %s \"%.80s\" is not granted to this caller; ask for less", what,
                      excess);
    if (!fixed)
        return true;
    if (asked->count > 0 && !strings_same_set(out, fixed))
        return refuse(refusal, reason, "OAUTH_PARAMS fixes the %s, so it cannot be narrowed; leave it out",
                      what);
    return !narrow(&(struct strings){ 0 }, limit, false, out);
}

static bool pass_request(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    const struct token_defaults *defaults = input->defaults;
    const struct token_request *request = input->request;
    out->claims = (struct claims){ .scopes = &out->scopes, .audiences = &out->audiences };
    if (request->is_kept_service_token) {
        strings_add_all(&out->scopes, &request->scopes);
        strings_add_all(&out->audiences, &request->audiences);
        return true;
    }
    return pass_list(&request->scopes, &defaults->anonymous_grant.scopes.items, defaults->fixed_scopes,
                     REFUSAL_SCOPE, &out->scopes, refusal) &&
           pass_list(&request->audiences, &defaults->anonymous_grant.audiences.items,
                     defaults->fixed_audiences, REFUSAL_AUDIENCE, &out->audiences, refusal) &&
           (request->ttl_s == 0 ||
            refuse(refusal, REFUSAL_LIFETIME, "the OAuth server decides the lifetime; leave out ttl"));
}

static void copy_added_claims(json_object *claims, struct text *out)
{
    JSON_FOREACH(member, claims) {
        if (claim_is_reserved(json_object_iter_peek_name(&member)))
            continue;
        text_add(out, ",");
        json_write_string(out, json_object_iter_peek_name(&member));
        text_add_format(out, ":%s", json_as_text(json_object_iter_peek_value(&member)));
    }
}

/* No rule applies: a token of ours offers a gate just what it holds. */
static bool decide_by_own_token(const struct decision_input *input, struct decision *out,
                                struct refusal *refusal)
{
    static const struct grant grant = { .ttl_s = BACKEND_TTL_S };
    json_object *claims = input->caller->claims;
    OWNED_STRINGS scopes = { 0 };
    OWNED_STRINGS audiences = { 0 };
    const char *scope = json_string_member(claims, "scope");
    strings_add_split(&scopes, scope ? scope : "", " ");
    if (json_string_member(claims, "aud"))
        strings_add(&audiences, json_string_member(claims, "aud"));
    else if (!json_strings(json_member(claims, "aud"), &audiences) || audiences.count == 0)
        return refuse(refusal, REFUSAL_INVALID_TOKEN, "the token needs its audiences in \"aud\"");
    CLEANUP(offer_free) struct offer offer = { .grant = &grant, .scopes = &scopes, .audiences = &audiences };
    offer.idp = json_string_member(claims, "idp");
    offer.actor = json_string_member(json_member(claims, "act"), "sub");
    copy_added_claims(claims, &offer.added);
    return fit_request(input, &offer, out, refusal) && write_token(input, &offer, out, refusal);
}

/* A backend's token opens nothing else, whichever proxy made it. A second gateway may ask the same gate. */
static bool check_not_a_backends(const struct decision_input *input, struct refusal *refusal)
{
    json_object *claims = input->caller->claims;
    if (!json_has(claims, GATE_CLAIM))
        return true;
    return (input->gate && !input->caller->issuer &&
            same_string(json_string_member(claims, GATE_CLAIM), input->gate->name)) ||
           refuse(refusal, input->gate ? REFUSAL_AUDIENCE : REFUSAL_INVALID_TOKEN,
                  "a gate made this token for its own service alone; to call another, use your own identity");
}

static bool check_own_token(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    json_object *claims = input->caller->claims;
    out->shown_jti = string_copy(json_string_member(claims, "jti"));
    if (ancestors_count(claims) >= MAX_EXCHANGES + (input->gate ? MAX_GATEWAYS : 0))
        return refuse(refusal, REFUSAL_INVALID_TOKEN,
                      "the token comes from too many exchanges in a row; start again from your own identity");
    return check_not_revoked(input, claims, NULL, out, refusal);
}

/* All that can stand against a caller, whatever it asks for. */
static bool check_caller(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    const struct caller *caller = input->caller;
    out->caller = string_join(caller_prefix(caller), caller->subject);
    const char *iss = json_string_member(caller->claims, "iss"); /* since the cluster has several names */
    out->idp = string_copy(!caller->issuer ? input->defaults->issuer
                           : iss           ? iss
                                           : caller->issuer->source.url);
    if (caller->expires_at <= input->now) /* verified within the leeway */
        return refuse(refusal, REFUSAL_INVALID_TOKEN, "the token has expired; get a new one");
    if (json_has(caller->claims, CALLER_CLAIM)) /* even if its `iss` is among the trusted */
        return refuse(refusal, REFUSAL_INVALID_TOKEN,
                      "a service token opens only its own service; show your own identity");
    return (!same_string(out->idp, input->defaults->issuer) || check_own_token(input, out, refusal)) &&
           check_not_a_backends(input, refusal);
}

static bool decide_for_caller(const struct decision_input *input, struct decision *out,
                              struct refusal *refusal)
{
    const struct caller *caller = input->caller;
    bool for_service = asks_for_service(input);
    if (!check_caller(input, out, refusal) || (for_service && !check_service_request(input, refusal)))
        return false;
    if (!caller->issuer)
        return decide_by_own_token(input, out, refusal);
    OWNED_MATCHER matcher = matcher_new(input->policy, caller->issuer, caller->claims);
    bool granted = check_not_denied(input, &matcher, out, refusal) &&
                   (for_service ? decide_by_service(input, out, refusal)
                                : decide_by_rules(input, &matcher, out, refusal));
    out->steps += matcher.steps;
    return granted;
}

static bool decide_at_gate(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    const struct gate *gate = input->gate;
    struct token_request request = { .scopes = gate->scopes,
                                     .audiences =
                                         gate->audiences.count ? gate->audiences : *input->usual_audiences };
    struct decision_input asked = *input;
    asked.request = &request;
    return input->caller ? decide_for_caller(&asked, out, refusal)
                         : refuse(refusal, REFUSAL_NO_TOKEN, "a gate admits no anonymous caller");
}

bool decide(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    if (input->gate)
        return decide_at_gate(input, out, refusal);
    if (input->caller)
        return decide_for_caller(input, out, refusal);
    out->caller = string_copy(input->defaults->anonymous_subject);
    if (asks_for_service(input))
        return refuse(refusal, REFUSAL_AUDIENCE,
                      "an anonymous caller gets no service token; show your own token");
    out->has_grant = true;
    if (input->defaults->takes_request)
        return pass_request(input, out, refusal);
    const struct grant *grant = &input->defaults->anonymous_grant;
    struct offer offer = { .grant = grant,
                           .scopes = &grant->scopes.items,
                           .audiences = &grant->audiences.items };
    return fit_request(input, &offer, out, refusal) && write_token(input, &offer, out, refusal);
}

/* A revocation names tokens of ours, so it is tried on one that the guard could be given. */
static bool is_in_good_standing(const struct decision_input *input, struct decision *out,
                                struct refusal *refusal)
{
    struct decision_input trial = *input;
    trial.request = &(struct token_request){ 0 };
    trial.usual_audiences = &trial.request->audiences;
    trial.jti = SAMPLE_JTI;
    OWNED_MATCHER matcher = matcher_new(input->policy, input->caller->issuer, input->caller->claims);
    return check_not_denied(input, &matcher, out, refusal) && write_service_token(&trial, out, refusal);
}

bool decide_guard(const struct decision_input *input, struct decision *out, struct refusal *refusal)
{
    if (!input->caller || !input->caller->issuer)
        return refuse(refusal, REFUSAL_NO_TOKEN, "a guard must show its own token");
    if (!check_caller(input, out, refusal))
        return out->revoked_by && refuse(refusal, REFUSAL_NOT_A_GUARD, "the guard's token has been revoked");
    service_caller_identify(input->policy, input->caller, &out->named);
    if (!input->service)
        return refuse(refusal, REFUSAL_UNKNOWN_SERVICE,
                      "the service has no policy; write one, or check GUARD_SERVICE");
    if (!service_names_guard(input->service, &out->named))
        out->why_nothing = why_unnamed(input->service, &out->named, "no guard");
    else if (is_in_good_standing(input, out, refusal))
        return true;
    return refuse(refusal, REFUSAL_NOT_A_GUARD, "%.200s may not guard %s; the issuer's log says why",
                  out->caller, input->service->name);
}
