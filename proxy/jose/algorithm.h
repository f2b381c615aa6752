/* Every kind of key and every signature algorithm that we accept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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
