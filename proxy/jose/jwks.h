/* A set of keys (RFC 7517 section 5). It starts zeroed. */
#pragma once

#include "jose/jwk.h"

struct jwks {
    struct jwk *keys;
    size_t count;
    struct packed_keys *packed; /* NULL unless it is an issuer's; see jwks_packed.h */
};

#define OWNED_JWKS CLEANUP(jwks_free) struct jwks

void jwks_free(struct jwks *set);

/* Takes over what `jwk` owns. */
void jwks_add(struct jwks *set, struct jwk jwk);

/* Frees `set`, moves `replacement` into it and leaves that empty. */
void jwks_replace(struct jwks *set, struct jwks *replacement);

const struct jwk *jwks_find(const struct jwks *set, const char *kid);
void jwks_write(const struct jwks *set, struct text *out);
