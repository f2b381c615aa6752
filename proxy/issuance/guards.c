#include "issuance/guards.h"

#include "base/clock.h"
#include "issuance/callers.h"

/* So many of a guard's requests count as one token. With the default limit that is 1,000 a second for an
 * identity, and 2,000 guards that share one need 400. A namespace has twice that, so no identity can use it
 * up. */
enum { PER_TOKEN_FOR_IDENTITY = 10, PER_TOKEN_FOR_NAMESPACE = 20 };

/* Only the service's guards are charged, so no stranger can spend their share. */
static bool within_rate(const struct inquiry *inquiry, struct refusal *refusal)
{
    struct rate_limit *limit = inquiry->issuance->rate_limit;
    if (!limit)
        return true;
    const char *service = inquiry->input.service->name;
    OWNED_STRING namespace = must_have(strndup(service, strcspn(service, "/")));
    OWNED_STRING guards = string_join("guards of ", inquiry->decision->idp);
    int64_t now = clock_monotonic_us();
    refusal->retry_after_s =
        rate_limit_take_part(limit, guards, inquiry->decision->caller, PER_TOKEN_FOR_IDENTITY, now);
    if (refusal->retry_after_s == 0)
        refusal->retry_after_s =
            rate_limit_take_part(limit, "guards", namespace, PER_TOKEN_FOR_NAMESPACE, now);
    return refusal->retry_after_s == 0 || refuse(refusal, REFUSAL_RATE_LIMITED,
                                                 "the guards of this namespace ask too often; try again, or "
                                                 "have the operator raise RATE_LIMIT");
}

/* A guard drops its view on a refusal of decide_guard(). So that comes last, when nothing is in doubt. */
static bool judge(struct inquiry *inquiry, struct refusal *refusal)
{
    const struct signer *signer = inquiry->issuance->signer;
    OWNED_JWT jwt = { 0 };
    struct caller caller;
    if (!caller_verify(signer, inquiry->issuance->trust, &inquiry->input, &jwt, &caller, &inquiry->may_help,
                       refusal))
        return false;
    if (!signer_keys_are_current(signer))
        return refuse_without_signers_keys(signer, REFUSAL_NOT_READY, &inquiry->may_help, refusal);
    struct decision_input input = inquiry->input;
    input.caller = &caller;
    return decide_guard(&input, inquiry->decision, refusal) && within_rate(inquiry, refusal);
}

const struct inquiry_type guard_inquiry = { .refused = "guard refused", .judge = judge };
