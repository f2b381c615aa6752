/* One key, and its form as a JSON Web Key (RFC 7517). */
#pragma once

#include <openssl/evp.h>

#include "base/error.h"
#include "base/text.h"
#include "jose/algorithm.h"

struct jwk {
    EVP_PKEY *key; /* in a packed set, NULL until jwks_unpack() */
    enum key_kind kind;
    uint32_t packed_at;
    char *kid;                         /* NULL if an issuer gave it none */
    const struct algorithm *algorithm; /* NULL if any that fits its kind will do */
};

void jwk_free(struct jwk *jwk);
struct jwk jwk_copy(const struct jwk *jwk);

/* Fails for a key that is weak or of a kind that we do not accept. */
MUST_CHECK bool key_classify(const EVP_PKEY *key, enum key_kind *kind, struct error *error);

/* For a key of our own: takes a reference, chooses the algorithm, and sets kid to the RFC 7638 thumbprint. */
MUST_CHECK bool jwk_from_key(EVP_PKEY *key, struct jwk *out, struct error *error);

/* Appends the public part of a key made by jwk_from_key(), as a JSON object. */
void jwk_write(const struct jwk *jwk, struct text *out);

bool jwk_fits(const struct jwk *jwk, const struct algorithm *algorithm);
