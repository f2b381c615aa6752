/* Verifies a caller's token by the keys in hand. Where a fetch could change a refusal, `may_help` is set to
 * the dependency that would make it. */
#pragma once

#include "policy/decision.h"
#include "sign/signer.h"
#include "sources/in_force.h"

/* The request's token, whoever issued it. `caller` borrows from `jwt`, which starts zeroed. */
MUST_CHECK bool caller_verify(const struct signer *signer, const struct trust *trust,
                              const struct decision_input *input, struct jwt *jwt, struct caller *caller,
                              struct dependency **may_help, struct refusal *refusal);

/* A parsed token that has our `iss`, by the signer's keys: a fetched copy would outlast a revoked key. */
MUST_CHECK bool caller_verify_own(const struct signer *signer, const struct trust *trust,
                                  const struct decision_input *input, struct jwt *jwt, struct caller *caller,
                                  struct dependency **may_help, struct refusal *refusal);

/* Returns false. */
bool refuse_without_signers_keys(const struct signer *signer, enum refusal_reason reason,
                                 struct dependency **may_help, struct refusal *refusal);
