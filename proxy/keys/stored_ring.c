#include "keys/stored_ring.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>

#include "keys/key_ring_json.h"

enum { RSA_BITS = 2048 };

struct attempt_result stored_ring_parse(const struct stored_ring *stored, const struct store_result *result,
                                        struct key_ring *found, struct error *error)
{
    if (result->attempt.outcome != OUTCOME_OK || key_ring_parse(result->contents, found, error))
        return result->attempt;
    error_set(error, "%s %s", stored->store->name, error->text);
    return (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error->text };
}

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

bool stored_ring_make_keys(const struct stored_ring *stored, struct jwk *fresh, size_t count,
                           atomic_bool *stop)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct error unused;
        EVP_PKEY *key = stored->makes_rsa ? make_rsa_key(stop) : EVP_EC_gen("P-256");
        ok = key && jwk_from_key(key, &fresh[i], &unused);
        EVP_PKEY_free(key);
    }
    for (size_t i = 0; !ok && i < count; i++)
        jwk_free(&fresh[i]);
    return ok;
}

void stored_ring_read(const struct stored_ring *stored, store_done *done)
{
    stored->store->done = done;
    stored->store->read(stored->store);
}

void stored_ring_write(const struct stored_ring *stored, const struct key_ring *ring, store_done *done)
{
    OWNED_TEXT contents = { 0 };
    key_ring_write(ring, &contents);
    stored->store->done = done;
    stored->store->write(stored->store, &contents, ring->revoked_at);
}
