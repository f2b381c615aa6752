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

/* What a token must say, and where. A name that is NULL stands for the usual one. */
struct jwt_profile {
    struct strings audiences;
    char *audience_claim;
    char *subject_claim;
};

MUST_CHECK bool jwt_check_claims(struct jwt *jwt, const struct jwt_profile *profile, int64_t now,
                                 struct error *error);

/* All of that but the audience. */
MUST_CHECK bool jwt_check_validity(struct jwt *jwt, const struct jwt_profile *profile, int64_t now,
                                   struct error *error);

/* A name that starts with '/' is a JSON pointer. The first tells a null from an absent claim. */
bool claim_find(json_object *claims, const char *name, json_object **value);
json_object *claim_named(json_object *claims, const char *name);

/* Whether the token may have the claim where claim_find() cannot see it: behind a value of another type on
 * the pointer's way, or with another party. */
bool claim_is_hidden(json_object *claims, const char *name);

char *claim_top_name(const char *name);        /* the member of the token that holds it, as a new string */
bool same_claim(const char *a, const char *b); /* as "/sub" and "sub" are */

/* Why no claim can be named so, or NULL. */
const char *claim_name_error(const char *name);
