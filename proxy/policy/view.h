/* All that a guard needs to judge requests by itself: its service's policy, our keys and the revocations.
 *
 * Issuers and guards are upgraded apart. A guard ignores a member at the top that it does not know, so none
 * may ever restrict: that takes a new "version", which an older guard does not read. If the policy or a
 * revocation has something that a guard does not know, its view admits nobody. */
#pragma once

#include "policy/policy.h"
#include "policy/services.h"

/* Room for the largest trust file and what was salvaged from later ones, with every character escaped. */
enum { VIEW_MAX_SIZE = 16 * 1024 * 1024 };

/* A view is its own part, followed by a part that all services share. The same arguments give the same bytes
 * on every replica. `own_issuer` is TOKEN_ISSUER. */
void view_write_own(const struct service_policy *service, struct text *out);
void view_write_shared(const struct trust_policy *trust, const char *own_issuer, const struct jwks *keys,
                       int64_t keys_since, const char *ca, struct text *out);

struct view {
    struct service_policy *service;
    char *issuer; /* the `iss` of service tokens */
    char *audience;
    struct jwks keys;
    int64_t keys_since; /* while it stays the same, and is not 0, a key that has gone was not revoked */
    char *ca;           /* the key identifier of the issuer's CA, in hex; NULL if it has none */
    struct trust_policy *trust; /* only the revocations, and what it takes to match them */
    char *problem;              /* what was not understood, so that it admits nobody; usually NULL */
};

/* NULL unless `text` is a view of the service `name`, in our version. */
struct view *view_parse(const struct text *text, const char *name, struct error *error);
void view_free(struct view *view);

enum service_token {
    SERVICE_TOKEN_GOOD,
    SERVICE_TOKEN_FOREIGN,     /* it is no JWT with the services' `iss` */
    SERVICE_TOKEN_KEY_UNKNOWN, /* a newer view may have the key */
    SERVICE_TOKEN_BAD,
};

/* Fills the zeroed `caller` for a good token, and else the error, which is fit for the client. The result
 * holds for this view until caller->expires_at. To judge a stream anew, pass the time at which it began. */
MUST_CHECK enum service_token view_verify(const struct view *view, const char *token, int64_t now,
                                          struct service_caller *caller, struct error *error);

/* The same without the signature. Only for a token that was good `then`, by a view with the same
 * `keys_since`, and is SERVICE_TOKEN_KEY_UNKNOWN in this one. */
MUST_CHECK bool view_verify_retired(const struct view *view, const char *token, int64_t then,
                                    struct service_caller *caller, struct error *error);
