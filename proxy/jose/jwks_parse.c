#include "jose/jwks_parse.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "jose/base64url.h"

enum { MAX_NUMBER_SIZE = 1025, MAX_COORDINATE_SIZE = 66 };

/* By value: providers add a leading zero, or leave one out. */
static BIGNUM *read_number(json_object *entry, const char *name)
{
    const char *encoded = json_string_member(entry, name);
    OWNED_TEXT bytes = { 0 };
    if (!encoded || !base64_decode_any(encoded, &bytes) || bytes.length == 0 ||
        bytes.length > MAX_NUMBER_SIZE)
        return NULL;
    return BN_bin2bn((unsigned char *)bytes.data, (int)bytes.length, NULL);
}

static EVP_PKEY *key_from_parameters(const char *type, OSSL_PARAM_BLD *builder)
{
    OSSL_PARAM *parameters = must_have(OSSL_PARAM_BLD_to_param(builder));
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return key;
}

static EVP_PKEY *import_rsa(json_object *entry, OSSL_PARAM_BLD *builder)
{
    BIGNUM *n = read_number(entry, "n");
    BIGNUM *e = read_number(entry, "e");
    bool ok = n && e && BN_is_odd(n) && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e);
    EVP_PKEY *key = ok ? key_from_parameters("RSA", builder) : NULL;
    BN_free(n);
    BN_free(e);
    return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *import_ec(json_object *entry, const struct key_traits *traits, OSSL_PARAM_BLD *builder)
{
    BIGNUM *x = read_number(entry, "x");
    BIGNUM *y = read_number(entry, "y");
    size_t size = traits->coordinate_size;
    unsigned char point[1 + 2 * MAX_COORDINATE_SIZE] = { 0x04 }; /* uncompressed */
    bool ok = x && y && BN_bn2binpad(x, point + 1, (int)size) > 0 &&
              BN_bn2binpad(y, point + 1 + size, (int)size) > 0 &&
              OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, traits->group, 0) &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size);
    BN_free(x);
    BN_free(y);
    return ok ? key_from_parameters("EC", builder) : NULL;
}

static EVP_PKEY *import_ed25519(json_object *entry)
{
    const char *encoded = json_string_member(entry, "x");
    OWNED_TEXT raw = { 0 };
    if (!encoded || !base64_decode_any(encoded, &raw))
        return NULL;
    return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (unsigned char *)raw.data, raw.length);
}

static EVP_PKEY *import_key(json_object *entry)
{
    OSSL_PARAM_BLD *builder = must_have(OSSL_PARAM_BLD_new());
    EVP_PKEY *key = NULL;
    for (const struct key_traits *traits = key_traits; traits < key_traits + KEY_KIND_COUNT; traits++) {
        if (same_string(traits->kty, json_string_member(entry, "kty")) &&
            (!traits->crv || same_string(traits->crv, json_string_member(entry, "crv"))))
            key = traits->group ? import_ec(entry, traits, builder)
                  : traits->crv ? import_ed25519(entry)
                                : import_rsa(entry, builder);
    }
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    return key;
}

/* RFC 7517 sections 4.2 and 4.3; "jwt-svid" is SPIFFE's word for "sig". */
static bool is_for_signatures(json_object *entry)
{
    const char *use = json_string_member(entry, "use");
    if (json_member(entry, "use") && !same_string(use, "sig") && !same_string(use, "jwt-svid"))
        return false;
    json_object *listed = json_member(entry, "key_ops");
    OWNED_STRINGS operations = { 0 };
    return !listed || (json_strings(listed, &operations) && strings_contain(&operations, "verify"));
}

bool jwk_parse(json_object *entry, struct jwk *out, struct error *error)
{
    if (!is_for_signatures(entry))
        return fail(error, "a key that is not for signatures");
    CLEANUP(jwk_free) struct jwk jwk = { .key = import_key(entry) };
    if (!jwk.key)
        return fail(error, "a key that is malformed, or of a type or curve that we do not accept");
    if (!key_classify(jwk.key, &jwk.kind, error))
        return false;
    jwk.algorithm = algorithm_named(json_string_member(entry, "alg"));
    if (json_member(entry, "alg") && (!jwk.algorithm || jwk.algorithm->key != jwk.kind))
        return fail(error, "a key whose alg is not a signature algorithm for its type");
    jwk.kid = string_copy(json_string_member(entry, "kid"));
    *out = jwk_copy(&jwk);
    return true;
}

bool jwks_parse(json_object *document, struct jwks *out, struct error *error)
{
    json_object *keys = json_member(document, "keys");
    size_t count = json_array_length(keys);
    if (count == 0)
        return fail(error, "it lists no \"keys\"");
    if (count > JWKS_MAX_KEYS)
        return fail(error, "it lists more than %d keys", JWKS_MAX_KEYS);
    for (size_t i = 0; i < count; i++) {
        struct jwk jwk;
        if (jwk_parse(json_object_array_get_idx(keys, i), &jwk, error))
            jwks_add(out, jwk);
    }
    return out->count > 0 || fail(error, "it has no usable key; the last is %s", error->text);
}
