#include "sign/signer.h"

void signer_free(struct signer *signer)
{
    if (!signer)
        return;
    if (signer->dependency)
        dependency_stop(signer->dependency);
    signer->destroy(signer);
    dependency_free(signer->dependency);
    jwks_free(&signer->keys);
    text_free(&signer->keys_json);
    memory_free(signer);
}

const char *signer_kind_name(enum signer_kind kind)
{
    static const char *const names[] = {
        [SIGNER_KEY] = "key", [SIGNER_PLUGIN] = "plugin", [SIGNER_TRANSIT] = "transit"
    };
    return names[kind];
}

void signer_start(struct signer *signer, struct loop *loop, const struct signer_timing *timing,
                  void (*check)(void *signer))
{
    struct dependency_options options = {
        .kind = KIND_SIGNER,
        .name = "signer",
        .gates_readiness = true,
        .policy = policy_for_signer(timing->backoff, timing->grace_ms),
        .attempt = check,
        .arg = signer,
    };
    signer->dependency = dependency_new(loop, &options);
}

void signer_publish(struct signer *signer, struct jwks *keys)
{
    jwks_replace(&signer->keys, keys);
    text_truncate(&signer->keys_json, 0);
    jwks_write(&signer->keys, &signer->keys_json);
    text_add(&signer->keys_json, "\n");
}

void mint_succeed(const struct mint *mint, const char *token)
{
    mint->done(&(struct minted){ .token = token, .id = mint->claims.jti, .claims = &mint->claims },
               mint->arg);
}

void mint_fail(const struct mint *mint, enum mint_status status, const char *error)
{
    mint->done(&(struct minted){ .status = status, .error = error }, mint->arg);
}
