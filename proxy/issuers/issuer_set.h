/* The running issuers of one policy. */
#pragma once

#include "issuers/issuer.h"

/* In the order of the policy's entries. It starts zeroed. */
struct issuer_set {
    struct issuer *issuers[MAX_ISSUERS];
    size_t count;
};

/* Fills the empty `set` for `policy`, which must outlast it. An issuer of `old` whose keys come from the same
 * place is taken over, with its keys. On failure nothing changes. */
MUST_CHECK bool issuer_set_start(struct issuer_set *set, const struct issuer_set *old,
                                 const struct trust_policy *policy, const struct issuer_options *options,
                                 struct error *error);

/* Frees the issuers that `kept` does not have, which wakes the requests that wait for them. */
void issuer_set_stop(const struct issuer_set *set, const struct issuer_set *kept);
