#include "issuance/callers.h"

bool refuse_without_signers_keys(const struct signer *signer, enum refusal_reason reason,
                                 struct dependency **may_help, struct refusal *refusal)
{
    *may_help = signer->dependency;
    refusal->retry_after_s = dependency_retry_after(signer->dependency);
    return refuse(refusal, reason,
                  "waiting for the signer's keys; try again, and see /readyz?verbose for why");
}

bool caller_verify_own(const struct signer *signer, const struct trust *trust,
                       const struct decision_input *input, struct jwt *jwt, struct caller *caller,
                       struct dependency **may_help, struct refusal *refusal)
{
    refusal->reason = REFUSAL_INVALID_TOKEN;
    const struct trusted_issuer *issuer =
        input->gate ? NULL : trust_policy_find_issuer(input->policy, jwt->issuer);
    if (!input->gate && (!issuer || trust_is_cut_off(trust, issuer)))
        return fail(&refusal->error, "the token's issuer \"%.200s\" is not configured here", jwt->issuer);
    if (!signer_keys_are_current(signer))
        return refuse_without_signers_keys(signer, REFUSAL_NOT_READY, may_help, refusal);
    enum signature_check signature = jwt_check_signature(jwt, &signer->keys, &refusal->error);
    if (signature == SIGNATURE_KEY_UNKNOWN && signer->type->keys_may_lag &&
        !signer->dependency->machine.failing)
        *may_help = signer->dependency;
    if (signature != SIGNATURE_GOOD ||
        !(issuer ? jwt_check_claims(jwt, &issuer->profile, input->now, &refusal->error)
                 : jwt_check_validity(jwt, &(struct jwt_profile){ 0 }, input->now, &refusal->error)))
        return false;
    *caller = (struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at };
    return true;
}

bool caller_verify(const struct signer *signer, const struct trust *trust, const struct decision_input *input,
                   struct jwt *jwt, struct caller *caller, struct dependency **may_help,
                   struct refusal *refusal)
{
    refusal->reason = REFUSAL_INVALID_TOKEN;
    if (!trust) /* the routes refuse this sooner */
        return fail(&refusal->error, NO_ISSUERS);
    if (!jwt_parse(input->request->caller_token.data, jwt, &refusal->error))
        return false;
    if (signer->type->publishes_keys && same_string(jwt->issuer, input->defaults->issuer))
        return caller_verify_own(signer, trust, input, jwt, caller, may_help, refusal);
    if (input->has_services) { /* sooner than the decision, or we would only say "not configured" */
        OWNED_STRING of_services = services_issuer(input->defaults->issuer);
        if (same_string(jwt->issuer, of_services))
            return fail(&refusal->error,
                        "a service token is good only at its service's guard; show your own identity");
    }
    const struct trusted_issuer *issuer = NULL;
    enum verification verification = trust_verify(trust, jwt, input->now, &issuer, &refusal->error);
    if (verification == TOKEN_GENUINE) {
        *caller = (struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at };
        return true;
    }
    if (verification != TOKEN_INVALID)
        *may_help = issuer_dependency(trust_running_issuer(trust, issuer));
    if (verification == TOKEN_ISSUER_UNRESOLVED) {
        bool background = issuer->source.resolve == RESOLVE_BACKGROUND;
        *refusal =
            (struct refusal){ background ? REFUSAL_ISSUER_UNRESOLVED : REFUSAL_ISSUER_AWAITED, refusal->error,
                              "the token's issuer is configured but not resolved yet; try again later",
                              dependency_retry_after(*may_help) };
    }
    return false;
}
