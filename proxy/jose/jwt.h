/* Checking a caller's token (RFC 7519 section 7.2, RFC 8725 section 3). */
#pragma once

#include "jose/jwks.h"
#include "jose/jws.h"

enum { JWT_LEEWAY_S = 60 };

/* It starts zeroed. The strings point into the two documents. */
struct jwt {
    struct jws jws;
    json_object *header;
    json_object *claims;
    const struct algorithm *algorithm;
    const char *kid; /* may be NULL */
    const char *issuer;
    const char *subject; /* these two are set by jwt_check_claims() */
    int64_t expires_at;
};

#define OWNED_JWT CLEANUP(jwt_free) struct jwt

void jwt_free(struct jwt *jwt);

/* Checks the form alone. Free `out` whatever the result. */
MUST_CHECK bool jwt_parse(const char *token, struct jwt *out, struct error *error);

enum signature_check { SIGNATURE_BAD, SIGNATURE_KEY_UNKNOWN, SIGNATURE_GOOD };

/* Only ever uses `keys`: the header's jku, jwk, x5u and x5c are not looked at. */
MUST_CHECK enum signature_check jwt_check_signature(const struct jwt *jwt, const struct jwks *keys,
                                                    struct error *error);

MUST_CHECK bool jwt_check_claims(struct jwt *jwt, const struct strings *audiences, int64_t now,
                                 struct error *error);
