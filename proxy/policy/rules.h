/* Matching a verified token's claims against the deny entries, the rules and the revocations. */
#pragma once

#include "policy/policy.h"

/* Once, when the policy has been read without an error. Until then no rule matches. */
void rules_prepare(struct trust_policy *policy);

/* One token on its way through a policy. Only this module changes the fields. */
struct matcher {
    const struct trust_policy *policy;
    const struct trusted_issuer *issuer;
    json_object *json;
    const struct subject_names *names; /* NULL unless it is ours, and matched against the revocations */
    json_object *callers_claims;       /* NULL unless it is also about to be issued */
    struct claim *known;               /* by their number in the policy */
    bool *candidates;
    size_t next;
    size_t steps;
};

#define OWNED_MATCHER CLEANUP(matcher_free) struct matcher

struct matcher matcher_new(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                           json_object *claims);
void matcher_free(struct matcher *matcher);

/* The first deny entry that matches, or NULL. A claim that an entry cannot compare or that the token hides
 * counts as a match, and so does the entry at which the steps run out. */
const struct rule *matcher_denial(struct matcher *matcher);

/* The next of the issuer's rules whose conditions all hold, and not by an unverified address; or NULL. */
const struct rule *matcher_next_rule(struct matcher *matcher);

/* The first revocation that the claims of a token of ours match, or NULL. It fails closed as a deny entry
 * does. Its work is added to `steps`. For a token that is about to be issued, the caller's token answers for
 * the claims that it lacks; else `callers_claims` is NULL. */
const struct rule *rules_find_revocation(const struct trust_policy *policy, json_object *claims,
                                         json_object *callers_claims, size_t *steps);

/* One piece of a rule's match, for explaining it. */
bool condition_holds(const struct condition *condition, json_object *value);
