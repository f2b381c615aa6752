#include "sign/key_signer.h"

#include <openssl/ec.h>

#include "base/log.h"
#include "base/pem.h"

struct key_signer {
    struct local_signer local;
    const char *path;
    struct watch *watch;
};

bool local_signer_load(struct local_signer *self, const struct jwks *keys, const char *signs_until,
                       struct error *error)
{
    const struct jwk *key = &keys->keys[0];
    struct jws_signer *current = jws_signer_new(key, self->typ, error);
    if (!current)
        return false;
    jws_signer_free(self->current);
    self->current = current;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the first key is never a duplicate */
    LOG(LOG_LEVEL_INFO, "signing key loaded", LOG_STRING("kid", key->kid),
        LOG_STRING("alg", key->algorithm->name), LOG_NUMBER("published", keys->count),
        LOG_STRING("signs_until", signs_until));
    return true;
}

void local_signer_mint(struct signer *signer, const struct mint *mint)
{
    struct local_signer *self = (struct local_signer *)signer;
    OWNED_TEXT token = { 0 };
    if (self->current && jws_sign(self->current, mint->payload, &token))
        mint_succeed(mint, token.data);
    else
        mint_fail(mint, MINT_BAD_ANSWER, "OpenSSL could not sign with the key");
}

static bool list_keys(const struct pem_contents *pem, struct jwks *keys, struct error *error)
{
    if (pem->key_count == 0 || !pem->is_private[0])
        return fail(error, "the first key must be a private key; make one with "
                           "`openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256`");
    for (size_t i = 0; i < pem->key_count; i++) {
        struct jwk jwk;
        if (!jwk_from_key(pem->keys[i], &jwk, error))
            return fail(error, "key %zu is %s", i + 1, error->text);
        if (jwks_find(keys, jwk.kid))
            jwk_free(&jwk);
        else
            jwks_add(keys, jwk);
    }
    struct jws_signer *trial = jws_signer_new(&keys->keys[0], "JWT", error);
    bool can_sign = trial != NULL;
    jws_signer_free(trial);
    return can_sign;
}

bool key_file_read(const char *path, struct jwks *keys, struct error *error)
{
    OWNED_PEM pem = { 0 };
    return pem_read_file(path, &pem, error) &&
           (list_keys(&pem, keys, error) || fail(error, "%s: %s", path, error->text));
}

static bool make_throwaway_key(struct jwks *keys, struct error *error)
{
    OWNED_PEM pem = { .keys = { must_have(EVP_EC_gen("P-256")) }, .is_private = { true }, .key_count = 1 };
    return list_keys(&pem, keys, error);
}

static bool load(void *arg, struct error *error)
{
    struct key_signer *self = arg;
    OWNED_JWKS keys = { 0 };
    if (!(self->path ? key_file_read(self->path, &keys, error) : make_throwaway_key(&keys, error)) ||
        !local_signer_load(&self->local, &keys, NULL, error))
        return false;
    signer_publish(&self->local.signer, &keys);
    return true;
}

static void check(void *arg)
{
    struct signer *signer = arg;
    dependency_finish(signer->dependency,
                      &(struct attempt_result){ .outcome = OUTCOME_OK }); /* the key is in hand */
}

static void destroy(struct signer *signer)
{
    struct key_signer *self = (struct key_signer *)signer;
    watch_free(self->watch);
    jws_signer_free(self->local.current);
}

const struct signer_type key_signer_type = { .name = "key",
                                             .takes_claims = true,
                                             .publishes_keys = true,
                                             .mint = local_signer_mint,
                                             .check = check,
                                             .destroy = destroy };

struct signer *key_signer_new(struct loop *loop, const char *path, const struct signer_options *common,
                              struct error *error)
{
    struct key_signer *self = memory_new(1, sizeof *self);
    self->local.signer.type = &key_signer_type;
    self->path = path;
    self->local.typ = common->typ;
    self->watch = path ? watch_new(loop->watcher, path, load, self) : NULL;
    if (!load(self, error)) {
        signer_free(&self->local.signer);
        return NULL;
    }
    signer_start(&self->local.signer, loop, common);
    return &self->local.signer;
}
