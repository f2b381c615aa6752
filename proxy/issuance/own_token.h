/* What a gate makes of a token that has our `iss`. No rule applies to it. It is pure, as decide() is. */
#pragma once

#include "issuance/decision.h"

/* Of the input it uses the gate, the policy, the usual audiences and the time. `out->claims` then has the
 * token's subject, scopes and expiry. `key_unknown` is set if that is why not. */
MUST_CHECK bool own_token_admit(const struct decision_input *input, const struct jwks *keys, struct jwt *jwt,
                                struct decision *out, bool *key_unknown, struct refusal *refusal);
