#include "probes/policies.h"

enum { SECOND = 1000, HOUR = 3600 * SECOND, DAY = 24 * HOUR };

struct dependency_policy policy_for_metadata(struct backoff backoff, int64_t refresh_ms)
{
    return (struct dependency_policy){
        .backoff = backoff,
        .refresh_ms = refresh_ms,
        .grace_ms = DEPENDENCY_NEVER,
        .permanent_is_fatal = true,
        .force_interval_ms = SECOND,
        .refetch_interval_ms = SECOND,
    };
}

struct dependency_policy policy_for_key_store(struct backoff backoff, int64_t read_interval_ms)
{
    /* A failure never slows the reads down. */
    backoff.max_ms = backoff.max_ms < read_interval_ms ? backoff.max_ms : read_interval_ms;
    return policy_for_metadata(backoff, read_interval_ms);
}

struct dependency_policy policy_for_lease(struct backoff backoff)
{
    struct dependency_policy policy = policy_for_metadata(backoff, DEPENDENCY_NEVER);
    policy.defer_forced = true;
    return policy;
}

struct dependency_policy policy_for_signer(struct backoff backoff, int64_t grace_ms)
{
    struct dependency_policy policy = policy_for_metadata(backoff, SIGNER_CHECK_INTERVAL_MS);
    policy.grace_ms = grace_ms;
    /* Every caller gets its try, but a crowd shares four a second. */
    policy.force_interval_ms = policy.refetch_interval_ms = SECOND / 4;
    policy.defer_forced = true;
    return policy;
}

struct dependency_policy policy_for_issuer(enum resolve_mode mode, struct backoff backoff, unsigned attempts)
{
    bool required = mode == RESOLVE_REQUIRED;
    return (struct dependency_policy){
        .backoff = backoff,
        .refresh_ms = HOUR,
        .grace_ms = DAY,
        .max_attempts = required ? attempts : 0,
        .permanent_is_fatal = required,
        .on_demand = mode == RESOLVE_ON_DEMAND,
        .force_interval_ms = required ? SECOND : backoff.initial_ms,
        .refetch_interval_ms = (int64_t)10 * SECOND,
    };
}
