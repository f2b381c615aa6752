#include "jose/jws.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

#include "base/json_write.h"
#include "jose/base64url.h"

void jws_free(struct jws *jws)
{
    text_free(&jws->signed_part);
    text_free(&jws->header);
    text_free(&jws->payload);
    text_free(&jws->signature);
}

bool jws_parse(const char *token, struct jws *out, struct error *error)
{
    if (strnlen(token, JWS_MAX_SIZE + 1) > JWS_MAX_SIZE)
        return fail(error, "the token is larger than %d KiB", JWS_MAX_SIZE / 1024);
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    if (!second_dot || strchr(second_dot + 1, '.'))
        return fail(error, "the token is not a signed JWT: it needs three parts joined by dots");
    if (!base64url_decode(token, (size_t)(first_dot - token), &out->header) ||
        !base64url_decode(first_dot + 1, (size_t)(second_dot - first_dot - 1), &out->payload) ||
        !base64url_decode(second_dot + 1, strlen(second_dot + 1), &out->signature))
        return fail(error, "a part of the token is not unpadded base64url");
    text_add_bytes(&out->signed_part, token, (size_t)(second_dot - token));
    return true;
}

enum { MAX_SIGNATURE_SIZE = 1024 }; /* RSA with 8192 bits */

/* RFC 7518 section 3.5: the salt is as long as the digest. */
static bool use_pss(EVP_PKEY_CTX *context)
{
    return EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) == 1 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST) == 1;
}

/* For an algorithm that has a digest. `init` is EVP_PKEY_sign_init or EVP_PKEY_verify_init. */
static bool prepare(struct key_context *context, EVP_PKEY *key, const struct algorithm *algorithm,
                    int (*init)(EVP_PKEY_CTX *))
{
    if (context->algorithm == algorithm)
        return true;
    key_context_free(context);
    context->digest = EVP_MD_fetch(NULL, algorithm->digest, NULL);
    context->operation = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    bool ok = context->digest && context->operation && init(context->operation) == 1 &&
              EVP_PKEY_CTX_set_signature_md(context->operation, context->digest) == 1 &&
              (!algorithm->pss || use_pss(context->operation));
    context->algorithm = ok ? algorithm : NULL;
    return ok;
}

struct jws_signer {
    struct jwk jwk;
    struct text header;
    struct key_context context; /* unused for EdDSA */
};

void jws_write_header(const struct jwk *jwk, const char *typ, struct text *out)
{
    OWNED_TEXT header = { 0 };
    text_add(&header, "{");
    json_write_member(&header, "alg", jwk->algorithm->name);
    json_write_member(&header, "kid", jwk->kid);
    json_write_member(&header, "typ", typ);
    text_add(&header, "}");
    base64url_encode(header.data, header.length, out);
    text_add(out, ".");
}

void jws_signer_free(struct jws_signer *signer)
{
    if (!signer)
        return;
    key_context_free(&signer->context);
    jwk_free(&signer->jwk);
    text_free(&signer->header);
    memory_free(signer);
}

struct jws_signer *jws_signer_new(const struct jwk *jwk, const char *typ, struct error *error)
{
    struct jws_signer *signer = memory_new(1, sizeof *signer);
    signer->jwk = jwk_copy(jwk);
    jws_write_header(jwk, typ, &signer->header);

    /* OpenSSL loads a key whose halves do not match, and nobody could verify what that signs. */
    EVP_PKEY_CTX *context = must_have(EVP_PKEY_CTX_new_from_pkey(NULL, jwk->key, NULL));
    bool ok = jwk->kind == KEY_RSA || EVP_PKEY_pairwise_check(context) == 1;
    EVP_PKEY_CTX_free(context);
    if (ok &&
        (!jwk->algorithm->digest || prepare(&signer->context, jwk->key, jwk->algorithm, EVP_PKEY_sign_init)))
        return signer;
    ERR_clear_error();
    error_set(error, "the key cannot sign %s: its private and public halves may differ",
              jwk->algorithm->name);
    jws_signer_free(signer);
    return NULL;
}

static bool sign_bytes(struct jws_signer *signer, const struct text *input, unsigned char *signature,
                       size_t *length)
{
    const unsigned char *bytes = (const unsigned char *)input->data;
    if (signer->context.digest) {
        unsigned char digest[EVP_MAX_MD_SIZE];
        unsigned size = 0;
        return EVP_Digest(bytes, input->length, digest, &size, signer->context.digest, NULL) == 1 &&
               EVP_PKEY_sign(signer->context.operation, signature, length, digest, size) == 1;
    }
    EVP_MD_CTX *context = must_have(EVP_MD_CTX_new());
    bool ok = EVP_DigestSignInit(context, NULL, NULL, NULL, signer->jwk.key) == 1 &&
              EVP_DigestSign(context, signature, length, bytes, input->length) == 1;
    EVP_MD_CTX_free(context);
    return ok;
}

/* RFC 7518 section 3.4: r and s side by side at full width, where OpenSSL gives DER. */
static bool ecdsa_der_to_raw(unsigned char *signature, size_t *length, size_t width)
{
    const unsigned char *der = signature;
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)*length);
    bool ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, (int)width) > 0 &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + width, (int)width) > 0;
    ECDSA_SIG_free(pair);
    *length = 2 * width;
    return ok;
}

bool jws_sign(struct jws_signer *signer, const struct text *claims, struct text *token)
{
    text_grow(token, signer->header.length +
                         (claims->length + (size_t)EVP_PKEY_get_size(signer->jwk.key)) * 4 / 3 +
                         8); /* once */
    text_add_bytes(token, signer->header.data, signer->header.length);
    base64url_encode(claims->data, claims->length, token);
    unsigned char signature[MAX_SIGNATURE_SIZE];
    size_t length = sizeof signature;
    const struct key_traits *traits = &key_traits[signer->jwk.kind];
    if (!sign_bytes(signer, token, signature, &length) ||
        (traits->group && !ecdsa_der_to_raw(signature, &length, traits->coordinate_size))) {
        ERR_clear_error();
        text_free(token);
        return false;
    }
    text_add(token, ".");
    base64url_encode(signature, length, token);
    return true;
}

/* RFC 7518 section 3.4: r and s side by side at full width, where OpenSSL wants DER. */
static bool ecdsa_raw_to_der(const struct text *raw, size_t width, struct text *der)
{
    if (raw->length != 2 * width)
        return false;
    const unsigned char *bytes = (const unsigned char *)raw->data;
    ECDSA_SIG *pair = must_have(ECDSA_SIG_new());
    ECDSA_SIG_set0(pair, must_have(BN_bin2bn(bytes, (int)width, NULL)),
                   must_have(BN_bin2bn(bytes + width, (int)width, NULL)));
    int length = i2d_ECDSA_SIG(pair, NULL);
    if (length > 0) {
        unsigned char *out = (unsigned char *)text_extend(der, (size_t)length);
        i2d_ECDSA_SIG(pair, &out);
    }
    ECDSA_SIG_free(pair);
    return length > 0;
}

static bool verify_bytes(struct jwk *jwk, const struct algorithm *algorithm, const struct text *input,
                         const struct text *signature)
{
    const unsigned char *bytes = (const unsigned char *)text_string(input);
    const unsigned char *signature_bytes = (const unsigned char *)text_string(signature);
    if (algorithm->digest) {
        unsigned char digest[EVP_MAX_MD_SIZE];
        unsigned size = 0;
        return prepare(&jwk->verifier, jwk->key, algorithm, EVP_PKEY_verify_init) &&
               EVP_Digest(bytes, input->length, digest, &size, jwk->verifier.digest, NULL) == 1 &&
               EVP_PKEY_verify(jwk->verifier.operation, signature_bytes, signature->length, digest, size) ==
                   1;
    }
    EVP_MD_CTX *context = must_have(EVP_MD_CTX_new());
    bool ok = EVP_DigestVerifyInit(context, NULL, NULL, NULL, jwk->key) == 1 &&
              EVP_DigestVerify(context, signature_bytes, signature->length, bytes, input->length) == 1;
    EVP_MD_CTX_free(context);
    return ok;
}

bool jws_verify(struct jwk *jwk, const struct algorithm *algorithm, const struct text *signed_part,
                const struct text *signature)
{
    if (!jwk_fits(jwk, algorithm))
        return false;
    const struct key_traits *traits = &key_traits[jwk->kind];
    OWNED_TEXT der = { 0 };
    if (traits->group && !ecdsa_raw_to_der(signature, traits->coordinate_size, &der))
        return false;
    bool ok = verify_bytes(jwk, algorithm, signed_part, traits->group ? &der : signature);
    if (!ok)
        ERR_clear_error();
    return ok;
}
