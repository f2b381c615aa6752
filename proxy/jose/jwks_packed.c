#include "jose/jwks_packed.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/sha.h>

enum { MAX_COORDINATE_SIZE = 66 };

struct packed_keys {
    size_t unpacked;
    size_t size;
    unsigned char
        bytes[]; /* for each key: the lengths of its numbers, the numbers, and its kid if it has one */
};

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

EVP_PKEY *key_import(enum key_kind kind, const struct key_numbers *numbers)
{
    OSSL_PARAM_BLD *builder = must_have(OSSL_PARAM_BLD_new());
    BIGNUM *first = must_have(BN_bin2bn(numbers->bytes[0], numbers->length[0], NULL));
    BIGNUM *second = must_have(BN_bin2bn(numbers->bytes[1], numbers->length[1], NULL));
    EVP_PKEY *key = NULL;
    if (kind == KEY_RSA)
        key = import_rsa(first, second, builder);
    else if (kind == KEY_ED25519)
        key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, numbers->bytes[0], numbers->length[0]);
    else
        key = import_ec(first, second, &key_traits[kind], builder);
    BN_free(first);
    BN_free(second);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    return key;
}

const char *kid_shorten(const char *kid, struct short_kid *room)
{
    enum { LENGTH = sizeof room->text - 1, KEPT = LENGTH - 2 * SHA256_DIGEST_LENGTH };
    if (!kid || strnlen(kid, LENGTH) < LENGTH)
        return kid;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    must_have(SHA256((const unsigned char *)kid, strlen(kid), digest));
    memcpy(room->text, kid, KEPT);
    OPENSSL_buf2hexstr_ex(room->text + KEPT, sizeof room->text - KEPT, NULL, digest, sizeof digest, '\0');
    return room->text;
}

void jwks_pack_key(struct jwks *set, struct text *pending, const struct jwk *jwk,
                   const struct key_numbers *numbers)
{
    jwks_add(set, (struct jwk){ .kind = jwk->kind,
                                .algorithm = jwk->algorithm,
                                .packed_at = (uint32_t)pending->length });
    text_add_bytes(pending, numbers->length, sizeof numbers->length);
    for (size_t i = 0; i < COUNT_OF(numbers->bytes); i++)
        text_add_bytes(pending, numbers->bytes[i], numbers->length[i]);
    struct short_kid room;
    const char *kid = kid_shorten(jwk->kid, &room);
    if (kid)
        text_add_bytes(pending, kid, strlen(kid) + 1);
}

/* Returns where they end. */
static size_t find_numbers(const struct packed_keys *packed, size_t at, struct key_numbers *out)
{
    memcpy(out->length, packed->bytes + at, sizeof out->length);
    at += sizeof out->length;
    for (size_t i = 0; i < COUNT_OF(out->bytes); i++) {
        out->bytes[i] = packed->bytes + at;
        at += out->length[i];
    }
    return at;
}

void jwks_pack_end(struct jwks *set, const struct text *pending)
{
    set->keys = memory_resize(set->keys, set->count * sizeof *set->keys);
    set->packed = memory_new(1, sizeof *set->packed + pending->length);
    set->packed->size = pending->length;
    memcpy(set->packed->bytes, text_string(pending), pending->length);
    for (size_t i = 0; i < set->count; i++) {
        struct key_numbers numbers;
        size_t kid_at = find_numbers(set->packed, set->keys[i].packed_at, &numbers);
        size_t end = i + 1 < set->count ? set->keys[i + 1].packed_at : pending->length;
        set->keys[i].kid = kid_at < end ? (char *)set->packed->bytes + kid_at : NULL;
    }
}

bool jwks_unpack(const struct jwks *set, struct jwk *jwk)
{
    if (jwk->key)
        return true;
    struct key_numbers numbers;
    find_numbers(set->packed, jwk->packed_at, &numbers);
    jwk->key = key_import(jwk->kind, &numbers);
    set->packed->unpacked += jwk->key != NULL;
    return jwk->key != NULL;
}

size_t jwks_unpacked_count(const struct jwks *set)
{
    return set->packed ? set->packed->unpacked : 0;
}

void jwks_repack(struct jwks *set)
{
    for (struct jwk *jwk = set->keys; jwks_unpacked_count(set) > 0; jwk++) {
        set->packed->unpacked -= jwk->key != NULL;
        EVP_PKEY_free(jwk->key);
        jwk->key = NULL;
    }
}

size_t jwks_size(const struct jwks *set)
{
    return set->packed ? set->count * sizeof *set->keys + set->packed->size : 0;
}
