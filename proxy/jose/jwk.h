/* One key, and its form as a JSON Web Key (RFC 7517). */
#pragma once

#include <openssl/evp.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/text.h"

/* Every kind of key and every signature algorithm that we accept. */

enum key_kind { KEY_RSA, KEY_P256, KEY_P384, KEY_P521, KEY_ED25519, KEY_KIND_COUNT };

struct key_traits {
    const char *kty;
    const char *crv;        /* NULL for RSA */
    const char *group;      /* OpenSSL's name; NULL unless ECDSA */
    size_t coordinate_size; /* in bytes; also of r and of s in a signature */
    const char *signs_with; /* the algorithm that we choose for it */
};

extern const struct key_traits key_traits[KEY_KIND_COUNT];

struct algorithm {
    const char *name;
    const char *digest; /* NULL for EdDSA, which hashes by itself */
    enum key_kind key;
    bool pss;
};

/* NULL for anything else, such as "none" and the HMAC family. */
const struct algorithm *algorithm_named(const char *name);

/* What signing or verifying keeps from one token to the next: to set it up takes a quarter of an RSA
 * verification. */
struct key_context {
    const struct algorithm *algorithm; /* NULL until it is set up */
    EVP_MD *digest;
    EVP_PKEY_CTX *operation;
};

struct jwk {
    EVP_PKEY *key;
    struct key_context verifier;
    enum key_kind kind;
    char *kid;                         /* NULL if an issuer gave it none */
    const struct algorithm *algorithm; /* NULL if any that fits its kind will do */
};

void key_context_free(struct key_context *context);
void jwk_free(struct jwk *jwk);
struct jwk jwk_copy(const struct jwk *jwk);

/* Fails for a key that is weak or of a kind that we do not accept. */
MUST_CHECK bool key_classify(const EVP_PKEY *key, enum key_kind *kind, struct error *error);

/* For a key of our own: takes a reference, chooses the algorithm, and sets kid to the RFC 7638 thumbprint. */
MUST_CHECK bool jwk_from_key(EVP_PKEY *key, struct jwk *out, struct error *error);

/* Appends the public part of a key made by jwk_from_key(), as a JSON object. */
void jwk_write(const struct jwk *jwk, struct text *out);

bool jwk_fits(const struct jwk *jwk, const struct algorithm *algorithm);
