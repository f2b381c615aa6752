#include "jose/jwks.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "base/json_write.h"
#include "jose/base64url.h"

enum { MAX_COORDINATE_SIZE = 66, MAX_NUMBER_SIZE = 1025 };

void jwks_free(struct jwks *set)
{
    for (size_t i = 0; i < set->count; i++)
        jwk_free(&set->keys[i]);
    memory_free(set->keys);
    *set = (struct jwks){ 0 };
}

void jwks_add(struct jwks *set, struct jwk jwk)
{
    set->keys = memory_grow(set->keys, set->count, sizeof jwk);
    set->keys[set->count++] = jwk;
}

void jwks_replace(struct jwks *set, struct jwks *replacement)
{
    jwks_free(set);
    *set = *replacement;
    *replacement = (struct jwks){ 0 };
}

const struct jwk *jwks_find(const struct jwks *set, const char *kid)
{
    for (size_t i = 0; i < set->count; i++)
        if (same_string(set->keys[i].kid, kid))
            return &set->keys[i];
    return NULL;
}

void jwks_write(const struct jwks *set, struct text *out)
{
    text_add(out, "{\"keys\":[");
    for (size_t i = 0; i < set->count; i++) {
        json_write_element(out);
        jwk_write(&set->keys[i], out);
    }
    text_add(out, "]}");
}

bool jwks_equal(const struct jwks *a, const struct jwks *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = same_string(a->keys[i].kid, b->keys[i].kid) && a->keys[i].kind == b->keys[i].kind &&
                a->keys[i].algorithm == b->keys[i].algorithm &&
                EVP_PKEY_eq(a->keys[i].key, b->keys[i].key) == 1;
    return equal;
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

static EVP_PKEY *import_rsa(const BIGNUM *n, const BIGNUM *e, OSSL_PARAM_BLD *builder)
{
    bool ok = BN_is_odd(n) && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e);
    return ok ? key_from_parameters("RSA", builder) : NULL;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *import_ec(const BIGNUM *x, const BIGNUM *y, const struct key_traits *traits,
                           OSSL_PARAM_BLD *builder)
{
    size_t size = traits->coordinate_size;
    unsigned char point[1 + 2 * MAX_COORDINATE_SIZE] = { 0x04 }; /* uncompressed */
    bool ok = BN_bn2binpad(x, point + 1, (int)size) > 0 && BN_bn2binpad(y, point + 1 + size, (int)size) > 0 &&
              OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, traits->group, 0) &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size);
    return ok ? key_from_parameters("EC", builder) : NULL;
}

static bool read_bytes(json_object *entry, const char *name, struct text *out)
{
    const char *encoded = json_string_member(entry, name);
    return encoded && base64_decode_any(encoded, out) && out->length > 0 && out->length <= MAX_NUMBER_SIZE;
}

/* Of any length, since providers add a leading zero, or leave one out. */
static BIGNUM *read_number(json_object *entry, const char *name)
{
    OWNED_TEXT bytes = { 0 };
    return read_bytes(entry, name, &bytes) ? BN_bin2bn((unsigned char *)bytes.data, (int)bytes.length, NULL)
                                           : NULL;
}

/* NULL if it is no key of that kind. */
static EVP_PKEY *import_key(json_object *entry, enum key_kind kind)
{
    OWNED_TEXT x = { 0 };
    if (kind == KEY_ED25519)
        return read_bytes(entry, "x", &x)
                   ? EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (unsigned char *)x.data, x.length)
                   : NULL;
    OSSL_PARAM_BLD *builder = must_have(OSSL_PARAM_BLD_new());
    BIGNUM *first = read_number(entry, kind == KEY_RSA ? "n" : "x");
    BIGNUM *second = read_number(entry, kind == KEY_RSA ? "e" : "y");
    EVP_PKEY *key = NULL;
    if (first && second)
        key = kind == KEY_RSA ? import_rsa(first, second, builder)
                              : import_ec(first, second, &key_traits[kind], builder);
    BN_free(first);
    BN_free(second);
    OSSL_PARAM_BLD_free(builder);
    return key;
}

static bool read_kind(json_object *entry, enum key_kind *kind)
{
    for (*kind = 0; *kind < KEY_KIND_COUNT; ++*kind) {
        const struct key_traits *traits = &key_traits[*kind];
        if (same_string(traits->kty, json_string_member(entry, "kty")) &&
            (!traits->crv || same_string(traits->crv, json_string_member(entry, "crv"))))
            return true;
    }
    return false;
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

bool jwk_parse(json_object *entry, struct jwk *jwk, struct error *error)
{
    if (!is_for_signatures(entry))
        return fail(error, "a key that is not for signatures");
    if (read_kind(entry, &jwk->kind))
        jwk->key = import_key(entry, jwk->kind);
    ERR_clear_error();
    if (!jwk->key && json_has(entry, "x5c") && !json_has(entry, "n") && !json_has(entry, "x"))
        return fail(error,
                    "a key that is given only as a certificate in x5c, without its n and e, or x and y");
    if (!jwk->key)
        return fail(error, "a key that is malformed, or of a type or curve that we do not accept");
    if (!key_classify(jwk->key, &jwk->kind, error))
        return false;
    jwk->algorithm = algorithm_named(json_string_member(entry, "alg"));
    if (json_member(entry, "alg") && (!jwk->algorithm || jwk->algorithm->key != jwk->kind))
        return fail(error, "a key whose alg is not a signature algorithm for its type");
    jwk->kid = string_copy(json_string_member(entry, "kid"));
    return true;
}

bool jwks_parse(json_object *document, struct jwks *out, struct strings *skipped, struct error *error)
{
    json_object *keys = json_member(document, "keys");
    size_t count = json_array_length(keys);
    if (count == 0)
        return fail(error, "it lists no \"keys\"");
    if (count > JWKS_MAX_KEYS)
        return fail(error, "it lists more than %d keys", JWKS_MAX_KEYS);
    for (size_t i = 0; i < count; i++) {
        struct jwk jwk = { 0 };
        json_object *entry = json_object_array_get_idx(keys, i);
        const char *kid = json_string_member(entry, "kid");
        if (jwk_parse(entry, &jwk, error)) {
            jwks_add(out, jwk);
            continue;
        }
        jwk_free(&jwk);
        if (kid)
            error_set(error, "%s (kid \"%.128s\")", error->text, kid);
        else
            error_set(error, "%s (keys[%zu], with no kid)", error->text, i);
        if (skipped)
            strings_add(skipped, error->text);
    }
    return out->count > 0 || fail(error, "it has no usable key; the last is %s", error->text);
}

bool jwks_is_well_formed(json_object *document)
{
    json_object *keys = json_member(document, "keys");
    bool whole = json_object_is_type(keys, json_type_array) && json_array_length(keys) <= JWKS_MAX_KEYS;
    for (size_t i = 0; whole && i < json_array_length(keys); i++) /* RFC 7517 section 4.1 */
        whole = json_string_member(json_object_array_get_idx(keys, i), "kty") != NULL;
    return whole;
}
