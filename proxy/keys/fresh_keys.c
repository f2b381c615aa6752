#include "keys/fresh_keys.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>

enum { RSA_BITS = 2048 };

static int may_go_on(EVP_PKEY_CTX *context)
{
    return !atomic_load((atomic_bool *)EVP_PKEY_CTX_get_app_data(context));
}

static EVP_PKEY *make_rsa_key(atomic_bool *stop)
{
    EVP_PKEY_CTX *context = must_have(EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL));
    EVP_PKEY_CTX_set_app_data(context, stop);
    EVP_PKEY_CTX_set_cb(context, may_go_on);
    EVP_PKEY *key = NULL;
    if (EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_CTX_set_rsa_keygen_bits(context, RSA_BITS) == 1)
        EVP_PKEY_generate(context, &key);
    EVP_PKEY_CTX_free(context);
    return key;
}

bool fresh_keys_make(bool rsa, struct jwk *fresh, size_t count, atomic_bool *stop)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct error unused;
        EVP_PKEY *key = rsa ? make_rsa_key(stop) : EVP_EC_gen("P-256");
        ok = key && jwk_from_key(key, &fresh[i], &unused);
        EVP_PKEY_free(key);
    }
    for (size_t i = 0; !ok && i < count; i++)
        jwk_free(&fresh[i]);
    return ok;
}
