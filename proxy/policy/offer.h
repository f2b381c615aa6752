/* What one rule has for one caller, whatever is asked for: its grant, with the templates filled. */
#pragma once

#include "policy/overlaps.h"

/* A caller whose token is genuine. All is borrowed. */
struct caller {
    const struct trusted_issuer *issuer; /* NULL for a token of ours at a gate, to which no rule applies */
    json_object *claims;
    const char *subject;
    int64_t expires_at;
};

const char *caller_prefix(const struct caller *caller); /* "" for none */

struct offer {
    const struct grant *grant;
    const struct strings *scopes; /* each the grant's own, or the next */
    const struct strings *audiences;
    struct filled_list {
        struct strings texts;
        struct strings shapes; /* for each, that of its template; empty if the rule spells it out */
    } filled[NAMES_SUBJECT];
    struct text subject; /* empty for the caller's own */
    struct text added;
    const char *idp; /* these two as the token will have them; each may be NULL */
    const char *actor;
    size_t filled_size;
    size_t overlap_steps; /* past DECISION_MAX_STEPS the search was cut short, and the offer is void */
};

/* Fails if a template cannot be filled, or yields what is another caller's. `reserved` is a subject that no
 * caller may have, or NULL. The error is for the operator alone. `out` starts zeroed but for `idp`;
 * free it whatever the result. */
MUST_CHECK bool offer_make(const struct trust_policy *policy, const struct rule *rule,
                           const struct caller *caller, const char *reserved, struct offer *out,
                           struct error *error);
void offer_free(struct offer *offer);
