#include "issuance/introspection.h"

#include "base/json_write.h"
#include "issuance/callers.h"
#include "policy/ancestors.h"

static bool answer_inactive(struct inquiry *inquiry)
{
    text_add(inquiry->answer, "{\"active\":false}\n");
    return true;
}

static bool answer_active(struct inquiry *inquiry, json_object *claims)
{
    static const char *const told[] = {
        "iss", "sub", "aud", "scope", "client_id", "iat", "nbf", "exp", "jti"
    };
    text_add(inquiry->answer, "{\"active\":true,\"token_type\":\"Bearer\"");
    for (size_t i = 0; i < COUNT_OF(told); i++) {
        if (!json_member(claims, told[i]))
            continue;
        json_write_name(inquiry->answer, told[i]);
        text_add(inquiry->answer, json_as_text(json_member(claims, told[i])));
    }
    text_add(inquiry->answer, "}\n");
    return true;
}

/* What needs no key comes first, since it holds whoever signed the token. */
static bool claims_are_ours_and_in_date(const struct decision_input *input, struct jwt *jwt)
{
    struct error unused;
    OWNED_STRING of_services = services_issuer(input->defaults->issuer);
    return (same_string(jwt->issuer, input->defaults->issuer) || same_string(jwt->issuer, of_services)) &&
           jwt_check_validity(jwt, &(struct jwt_profile){ 0 }, input->now, &unused) &&
           jwt->expires_at > input->now;
}

static bool judge(struct inquiry *inquiry, struct refusal *refusal)
{
    const struct decision_input *input = &inquiry->input;
    const struct signer *signer = inquiry->issuance->signer;
    struct error unused;
    OWNED_JWT jwt = { 0 };
    if (!jwt_parse(input->request->caller_token.data, &jwt, &unused) ||
        !claims_are_ours_and_in_date(input, &jwt))
        return answer_inactive(inquiry);
    if (!signer_keys_are_current(signer))
        return refuse_without_signers_keys(signer, REFUSAL_NOT_READY, &inquiry->may_help, refusal);

    /* An unknown key was revoked, or is newer than our last read. Only a read that began after the request
     * tells which. */
    enum signature_check signature = jwt_check_signature(&jwt, &signer->keys, &unused);
    if (signature == SIGNATURE_KEY_UNKNOWN && signer->type->keys_may_lag &&
        signer->keys_read_us < inquiry->started_us)
        return refuse_without_signers_keys(signer, REFUSAL_NOT_READY, &inquiry->may_help, refusal);
    size_t steps = 0;
    if (signature != SIGNATURE_GOOD ||
        (input->policy && ancestors_find_revocation(input->policy, jwt.claims, &steps)))
        return answer_inactive(inquiry);
    return answer_active(inquiry, jwt.claims);
}

const struct inquiry_type introspection_inquiry = { .refused = "introspection refused",
                                                    .needs_fresh_attempt = true,
                                                    .judge = judge };
