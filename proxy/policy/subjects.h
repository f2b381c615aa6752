/* Whose a subject is, and which subjects a revocation names. A token does not say what subject_prefix it was
 * given, nor an entry which one it was written under: so where in doubt, the entry matches. */
#pragma once

#include "policy/policy.h"

void subjects_prepare(struct trust_policy *policy);

bool subject_is_literal(const struct trust_policy *policy, const char *subject); /* of some rule */

/* The issuer whose subject_prefix starts `subject`, or NULL. */
const struct trusted_issuer *subject_prefix_owner(const struct trust_policy *policy, const char *subject);

/* What a token of ours calls its caller. It borrows from the policy and the claims. */
struct subject_names {
    const struct trust_policy *policy;
    const struct trusted_issuer *issuer; /* NULL if the caller is anonymous, or its issuer was removed */
    const char *prefix;                  /* the issuer's today, or "" */
    const char *actor;                   /* the real caller behind a rule's "subject", or NULL */
    char *prefixed_actor;
    const char *name; /* the subject after today's prefix; NULL unless it comes from the caller */
    bool name_may_have_prefix;
    char *own_issuer; /* for a service token, the TOKEN_ISSUER in its `iss`; else NULL */
    bool issuer_is_us;
};

struct subject_names subject_names_of(const struct trust_policy *policy, json_object *claims);
void subject_names_free(struct subject_names *names);

/* Whether the pattern fits the token's subject under another prefix, or none. */
bool pattern_names_subject(const struct pattern *pattern, const struct subject_names *names);
bool pattern_names_actor(const struct pattern *pattern, const struct subject_names *names);

/* An entry that revokes all of TOKEN_ISSUER's tokens means its service tokens too. */
bool pattern_names_own_issuer(const struct pattern *pattern, const struct subject_names *names);
