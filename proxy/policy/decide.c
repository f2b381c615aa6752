/* Which steps decide a request: the rules, a service's policy, a gate or the anonymous grant. */
#include "base/json_write.h"
#include "base/utf8.h"
#include "policy/ancestors.h"
#include "policy/decision_steps.h"
#include "policy/service_callers.h"

enum {
    MAX_EXCHANGES = 8, /* in a row, of tokens of ours */
    MAX_GATEWAYS = 2,  /* that the last of those can still pass in a row */
};

/* About what it costs to fill an offer and to narrow it, in the matcher's steps. */
static size_t steps_of(const struct offer *offer, const struct token_request *request)
{
    const struct grant *grant = offer->grant;
    size_t items = grant->scopes.items.count + grant->audiences.items.count + grant->added_count +
                   request->scopes.count + request->audiences.count;
    return 8 * items + offer->filled_size + offer->added.length;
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

/* A revocation names tokens of ours, so it is tried on one that the guard could be given. One by time alone
 * names no guard, and it takes the guards to enforce it. */
static bool is_in_good_standing(const struct decision_input *input, struct decision *out,
                                struct refusal *refusal)
{
    struct trust_policy policy = *input->policy;
    policy.judges_a_guard = true;
    struct decision_input trial = *input;
    trial.policy = &policy;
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
