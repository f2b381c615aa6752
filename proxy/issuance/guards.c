#include "issuance/guards.h"

#include "base/clock.h"
#include "issuance/callers.h"

/* One kind of request, with buckets of its own. So many of them count as one token for an identity. A
 * namespace has twice that, so no identity can use it up. */
struct share {
    const char *of_identity;
    const char *of_namespace;
    int per_token;
};

/* With the default limit an identity has 1,000 requests a second, and 2,000 guards that share one need 400.
 */
static const struct share all_requests = { "guards of ", "guards", 10 };
static const struct share certificates = { "certificates of ", "certificates", 1 };

/* Only the service's guards are charged, so no stranger can spend their share. */
static bool within_rate(const struct inquiry *inquiry, const struct share *share, struct refusal *refusal)
{
    struct rate_limit *limit = inquiry->issuance->rate_limit;
    if (!limit)
        return true;
    const char *service = inquiry->input.service->name;
    OWNED_STRING namespace = must_have(strndup(service, strcspn(service, "/")));
    OWNED_STRING guards = string_join(share->of_identity, inquiry->decision->idp);
    int64_t now = clock_monotonic_us();
    refusal->retry_after_s =
        rate_limit_take_part(limit, guards, inquiry->decision->caller, share->per_token, now);
    if (refusal->retry_after_s == 0)
        refusal->retry_after_s =
            rate_limit_take_part(limit, share->of_namespace, namespace, 2 * share->per_token, now);
    return refusal->retry_after_s == 0 || refuse(refusal, REFUSAL_RATE_LIMITED,
                                                 "the guards of this namespace ask too often; try again, or "
                                                 "have the operator raise RATE_LIMIT");
}

/* A view that lacked the CA would tell the guard that it needs no certificate. */
static bool has_read_any_ca(struct inquiry *inquiry, struct refusal *refusal)
{
    const struct ca *ca = inquiry->issuance->ca;
    if (!ca || ca_current(ca))
        return true;
    inquiry->may_help = ca_dependency(ca);
    refusal->retry_after_s = dependency_retry_after(inquiry->may_help);
    return refuse(refusal, REFUSAL_NOT_READY, WAITING_FOR_CA);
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
    return has_read_any_ca(inquiry, refusal) && decide_guard(&input, inquiry->decision, refusal) &&
           within_rate(inquiry, &all_requests, refusal);
}

const struct inquiry_type guard_inquiry = { .refused = "guard refused", .judge = judge };

/* The request is parsed last, so only the service's guards reach that code, and only so often. */
static bool judge_and_certify(struct inquiry *inquiry, struct refusal *refusal)
{
    if (!judge(inquiry, refusal) || !within_rate(inquiry, &certificates, refusal))
        return false;
    const struct issuance *issuance = inquiry->issuance;
    OWNED_STRING host = service_host(inquiry->input.service->name);
    if (issuance->secure_names && certificate_names_cover(issuance->secure_names, host))
        return refuse(refusal, REFUSAL_NAME_NOT_ALLOWED,
                      "%s is one of the issuer's own names, in SECURE_NAMES; give the service another name",
                      host);
    const struct text *request = &inquiry->input.request->certificate_request;
    EVP_PKEY *key = certificate_request_read(text_string(request), request->length, &refusal->error);
    if (!key)
        return refuse(refusal, REFUSAL_BAD_REQUEST, "%s", refusal->error.text);
    strings_add(&inquiry->certificate->names, host);
    certify(ca_current(issuance->ca), key, inquiry->certificate, inquiry->answer);
    EVP_PKEY_free(key);
    return true;
}

const struct inquiry_type certificate_inquiry = { .refused = "certificate refused",
                                                  .certifies = true,
                                                  .judge = judge_and_certify };
