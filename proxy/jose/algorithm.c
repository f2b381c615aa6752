#include "jose/algorithm.h"

#include "base/text.h"

const struct key_traits key_traits[KEY_KIND_COUNT] = {
    [KEY_RSA] = { "RSA", NULL, NULL, 0, "RS256" },
    [KEY_P256] = { "EC", "P-256", "prime256v1", 32, "ES256" },
    [KEY_P384] = { "EC", "P-384", "secp384r1", 48, "ES384" },
    [KEY_P521] = { "EC", "P-521", "secp521r1", 66, "ES512" },
    [KEY_ED25519] = { "OKP", "Ed25519", NULL, 32, "EdDSA" },
};

/* RFC 7518 section 3.1, RFC 8037 section 3.1, and RFC 9864's name for the latter. */
static const struct algorithm algorithms[] = {
    { "RS256", "SHA256", KEY_RSA, false },   { "RS384", "SHA384", KEY_RSA, false },
    { "RS512", "SHA512", KEY_RSA, false },   { "PS256", "SHA256", KEY_RSA, true },
    { "PS384", "SHA384", KEY_RSA, true },    { "PS512", "SHA512", KEY_RSA, true },
    { "ES256", "SHA256", KEY_P256, false },  { "ES384", "SHA384", KEY_P384, false },
    { "ES512", "SHA512", KEY_P521, false },  { "EdDSA", NULL, KEY_ED25519, false },
    { "Ed25519", NULL, KEY_ED25519, false },
};

const struct algorithm *algorithm_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if (same_string(algorithms[i].name, name))
            return &algorithms[i];
    return NULL;
}
