/* What a service's policy may know of a caller: learnt by the issuer, and told to the guard in the token. */
#pragma once

#include "policy/offer.h"
#include "policy/services.h"

#define ACCOUNT_SUBJECT "system:serviceaccount:" /* then NAMESPACE:NAME */

/* For a caller of one of the policy's issuers. `out` starts zeroed. */
void service_caller_identify(const struct trust_policy *policy, const struct caller *caller,
                             struct service_caller *out);

/* Appends the claim that marks a service token, as a member with a comma before it. */
void service_caller_write(const struct service_caller *caller, struct text *out);

/* From a token whose claims have been checked. `out` starts zeroed. */
void service_caller_read(const struct jwt *jwt, struct service_caller *out);
