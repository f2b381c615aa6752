/* An OIDC issuer as a dependency: resolved means that its keys are in hand. */
#pragma once

#include "http_client/fetch.h"
#include "jose/jwks.h"
#include "policy/policy.h"

struct issuer_options {
    struct loop *loop;
    struct backoff required_backoff;
    struct backoff optional_backoff;
    struct fetcher *public_fetcher; /* shared by the issuers that use the system's roots */
    bool may_end_process;           /* false for one that a reload added */
};

/* `source` is borrowed, until issuer_adopt() gives it another. */
struct issuer *issuer_new(const struct issuer_source *source, const struct issuer_options *options,
                          struct error *error);
void issuer_free(struct issuer *issuer);

/* Whether `source` gets the same keys in the same way. Only such a one may be adopted. */
bool issuer_serves(const struct issuer *issuer, const struct issuer_source *source);
void issuer_adopt(struct issuer *issuer, const struct issuer_source *source);

struct dependency *issuer_dependency(const struct issuer *issuer);

/* NULL while it is unresolved, or once refreshing has failed for a day. Empty if it has withdrawn them. */
const struct jwks *issuer_keys(const struct issuer *issuer);

/* From a reply's Cache-Control (-1 for none) to the time until the next refresh. */
int64_t issuer_refresh_delay(int64_t max_age_ms);
