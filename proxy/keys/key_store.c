#include "keys/key_store.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>

#include "keys/key_ring_json.h"

enum { RSA_BITS = 2048 };

void key_store_read(struct key_store *store, store_done *done)
{
    store->done = done;
    store->read(store);
}

void key_store_write(struct key_store *store, const struct key_ring *ring, store_done *done)
{
    OWNED_TEXT contents = { 0 };
    if (ring)
        key_ring_write(ring, &contents);
    store->done = done;
    store->write(store, contents.data, ring ? ring->revoked_at : 0);
}

void store_report(struct key_store *store, enum outcome outcome, const char *error)
{
    store->done(&(struct store_result){ .attempt = { .outcome = outcome, .error = error } }, store->arg);
}

void store_report_read(struct key_store *store, const struct text *contents, int64_t revoked_at,
                       enum restore_risk risk)
{
    OWNED_KEY_RING found = { 0 };
    struct error error;
    if (key_ring_parse(contents, &found, &error)) {
        store->done(
            &(struct store_result){
                .attempt.outcome = OUTCOME_OK, .found = &found, .revoked_at = revoked_at, .risk = risk },
            store->arg);
        return;
    }
    error_set(&error, "%s %s", store->name, error.text);
    store_report(store, OUTCOME_FIXABLE, error.text);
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

bool key_store_make_keys(const struct key_store *store, struct jwk *fresh, size_t count, atomic_bool *stop)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct error unused;
        EVP_PKEY *key = store->makes_rsa ? make_rsa_key(stop) : EVP_EC_gen("P-256");
        ok = key && jwk_from_key(key, &fresh[i], &unused);
        EVP_PKEY_free(key);
    }
    for (size_t i = 0; !ok && i < count; i++)
        jwk_free(&fresh[i]);
    return ok;
}
