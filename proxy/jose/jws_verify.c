#include "jose/jws_verify.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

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

/* RFC 7518 section 3.5: the salt is as long as the digest. */
static bool use_pss(EVP_PKEY_CTX *context)
{
    return EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) == 1 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST) == 1;
}

bool jws_verify(const struct jwk *jwk, const struct algorithm *algorithm, const struct text *signed_part,
                const struct text *signature)
{
    if (!jwk_fits(jwk, algorithm))
        return false;
    const struct key_traits *traits = &key_traits[jwk->kind];
    OWNED_TEXT der = { 0 };
    if (traits->group && !ecdsa_raw_to_der(signature, traits->coordinate_size, &der))
        return false;
    const struct text *checked = traits->group ? &der : signature;

    EVP_MD_CTX *context = must_have(EVP_MD_CTX_new());
    EVP_MD_CTX_set_flags(context, EVP_MD_CTX_FLAG_FINALISE); /* used once, so OpenSSL need not copy it */
    EVP_PKEY_CTX *key_context = NULL;
    bool ok =
        EVP_DigestVerifyInit_ex(context, &key_context, algorithm->digest, NULL, NULL, jwk->key, NULL) == 1 &&
        (!algorithm->pss || use_pss(key_context)) &&
        EVP_DigestVerify(context, (const unsigned char *)text_string(checked), checked->length,
                         (const unsigned char *)text_string(signed_part), signed_part->length) == 1;
    EVP_MD_CTX_free(context);
    if (!ok)
        ERR_clear_error();
    return ok;
}
