/* How each kind of dependency is retried. */
#pragma once

#include "probes/dependency_machine.h"

enum resolve_mode { RESOLVE_BACKGROUND, RESOLVE_REQUIRED, RESOLVE_ON_DEMAND };

struct dependency_policy policy_for_metadata(struct backoff backoff, int64_t refresh_ms);
struct dependency_policy policy_for_signer(struct backoff backoff, int64_t grace_ms);
struct dependency_policy policy_for_key_store(struct backoff backoff, int64_t read_interval_ms);

/* For what is renewed when its result says, and holds until it expires: a token, or a service's first answer.
 */
struct dependency_policy policy_for_lease(struct backoff backoff);

/* `attempts` limits RESOLVE_REQUIRED only; 0 waits for ever. */
struct dependency_policy policy_for_issuer(enum resolve_mode mode, struct backoff backoff, unsigned attempts);

enum { SIGNER_CHECK_INTERVAL_MS = 30000 };
