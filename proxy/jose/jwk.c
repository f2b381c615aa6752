#include "jose/jwk.h"

#include <openssl/core_names.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/json_write.h"
#include "base/text.h"
#include "jose/base64url.h"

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

/* RFC 7518 section 3.3 sets the least size. The greatest bounds what an unauthenticated caller's token can
 * cost us. */
enum { RSA_MIN_BITS = 2048, RSA_MAX_BITS = 8192, RSA_MAX_EXPONENT_BITS = 64 };

void key_context_free(struct key_context *context)
{
    EVP_MD_free(context->digest);
    EVP_PKEY_CTX_free(context->operation);
    *context = (struct key_context){ 0 };
}

void jwk_free(struct jwk *jwk)
{
    key_context_free(&jwk->verifier);
    EVP_PKEY_free(jwk->key);
    memory_free(jwk->kid);
    *jwk = (struct jwk){ 0 };
}

struct jwk jwk_copy(const struct jwk *jwk)
{
    struct jwk copy = *jwk;
    EVP_PKEY_up_ref(copy.key);
    copy.verifier = (struct key_context){ 0 };
    copy.kid = string_copy(jwk->kid);
    return copy;
}

static bool rsa_is_sound(const EVP_PKEY *key, struct error *error)
{
    int bits = EVP_PKEY_get_bits(key);
    if (bits < RSA_MIN_BITS || bits > RSA_MAX_BITS)
        return fail(error, "an RSA key of %d bits; use %d to %d", bits, RSA_MIN_BITS, RSA_MAX_BITS);
    BIGNUM *exponent = NULL;
    bool sound = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) && BN_is_odd(exponent) &&
                 !BN_is_one(exponent) && BN_num_bits(exponent) <= RSA_MAX_EXPONENT_BITS;
    BN_free(exponent);
    return sound || fail(error, "an RSA key with an unsafe exponent");
}

bool key_classify(const EVP_PKEY *key, enum key_kind *kind, struct error *error)
{
    if (EVP_PKEY_is_a(key, "RSA")) {
        *kind = KEY_RSA;
        return rsa_is_sound(key, error);
    }
    if (EVP_PKEY_is_a(key, "ED25519")) {
        *kind = KEY_ED25519;
        return true;
    }
    char group[64] = "";
    if (EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, group, sizeof group, NULL)) {
        for (enum key_kind each = 0; each < KEY_KIND_COUNT; each++) {
            if (same_string(key_traits[each].group, group)) {
                *kind = each;
                return true;
            }
        }
    }
    return fail(error, "a key of type %s; use P-256, P-384, P-521, Ed25519 or RSA",
                *group ? group : EVP_PKEY_get0_type_name(key));
}

static void write_bytes(struct text *out, const char *name, const unsigned char *bytes, size_t count)
{
    json_write_name(out, name);
    text_add(out, "\"");
    base64url_encode(bytes, count, out);
    text_add(out, "\"");
}

/* A `size` of 0 means as short as possible. */
static void write_number(struct text *out, const char *name, const EVP_PKEY *key, const char *parameter,
                         size_t size)
{
    BIGNUM *number = NULL;
    EVP_PKEY_get_bn_param(key, parameter, &number);
    unsigned char bytes[RSA_MAX_BITS / 8];
    int length = BN_bn2binpad(must_have(number), bytes, size ? (int)size : BN_num_bytes(number));
    write_bytes(out, name, bytes, (size_t)length);
    BN_free(number);
}

/* RFC 7638 section 3.2: the required members, in lexicographic order. */
static void write_required_members(const struct jwk *jwk, struct text *out)
{
    const struct key_traits *traits = &key_traits[jwk->kind];
    if (jwk->kind == KEY_RSA) {
        write_number(out, "e", jwk->key, OSSL_PKEY_PARAM_RSA_E, 0);
        json_write_member(out, "kty", traits->kty);
        write_number(out, "n", jwk->key, OSSL_PKEY_PARAM_RSA_N, 0);
        return;
    }
    json_write_member(out, "crv", traits->crv);
    json_write_member(out, "kty", traits->kty);
    if (traits->group) {
        write_number(out, "x", jwk->key, OSSL_PKEY_PARAM_EC_PUB_X, traits->coordinate_size);
        write_number(out, "y", jwk->key, OSSL_PKEY_PARAM_EC_PUB_Y, traits->coordinate_size);
        return;
    }
    unsigned char raw[32];
    size_t length = sizeof raw;
    if (EVP_PKEY_get_raw_public_key(jwk->key, raw, &length) != 1)
        abort(); /* key_classify() saw an Ed25519 key, and each has one */
    write_bytes(out, "x", raw, length);
}

static char *thumbprint(const struct jwk *jwk)
{
    OWNED_TEXT canonical = { 0 };
    text_add(&canonical, "{");
    write_required_members(jwk, &canonical);
    text_add(&canonical, "}");
    unsigned char digest[SHA256_DIGEST_LENGTH];
    must_have(SHA256((const unsigned char *)canonical.data, canonical.length, digest));
    OWNED_TEXT encoded = { 0 };
    base64url_encode(digest, sizeof digest, &encoded);
    return string_copy(encoded.data);
}

bool jwk_from_key(EVP_PKEY *key, struct jwk *out, struct error *error)
{
    enum key_kind kind;
    if (!key_classify(key, &kind, error))
        return false;
    EVP_PKEY_up_ref(key);
    *out =
        (struct jwk){ .key = key, .kind = kind, .algorithm = algorithm_named(key_traits[kind].signs_with) };
    out->kid = thumbprint(out);
    return true;
}

void jwk_write(const struct jwk *jwk, struct text *out)
{
    text_add(out, "{");
    json_write_member(out, "kid", jwk->kid);
    json_write_member(out, "use", "sig");
    json_write_member(out, "alg", jwk->algorithm->name);
    write_required_members(jwk, out);
    text_add(out, "}");
}

bool jwk_fits(const struct jwk *jwk, const struct algorithm *algorithm)
{
    /* By what they do, not by name: EdDSA has two. */
    const struct algorithm *only = jwk->algorithm;
    return jwk->kind == algorithm->key &&
           (!only || (same_string(only->digest, algorithm->digest) && only->pss == algorithm->pss));
}
