#include "sign/signer.h"

#include "base/clock.h"

void signer_free(struct signer *signer)
{
    if (!signer)
        return;
    if (signer->dependency)
        dependency_stop(signer->dependency);
    signer->type->destroy(signer);
    dependency_free(signer->dependency);
    jwks_free(&signer->keys);
    text_free(&signer->keys_json);
    memory_free(signer);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    const struct signer *signer = arg;
    text_add(found, signer->type->name);
    if (signer->type->describe)
        signer->type->describe(signer, found);
    if (signer->unproven)
        text_add(found,
                 ", but unproven: Vault does not answer sys/capabilities-self for this token, so only a "
                 "mint can tell whether it is alive and may sign; give it Vault's default policy");
}

void signer_start(struct signer *signer, struct loop *loop, const struct signer_options *common)
{
    signer_start_with(signer, loop, common->peer, policy_for_signer(common->backoff, common->grace_ms));
}

void signer_start_with(struct signer *signer, struct loop *loop, const char *peer,
                       struct dependency_policy policy)
{
    struct dependency_options options = {
        .kind = KIND_SIGNER,
        .name = "signer",
        .peer = peer,
        .gates_readiness = true,
        .policy = policy,
        .attempt = signer->type->check,
        .describe = describe,
        .arg = signer,
    };
    signer->dependency = dependency_new(loop, &options);
}

void signer_publish(struct signer *signer, struct jwks *keys)
{
    bool differs = keys->count != signer->keys.count;
    for (size_t i = 0; !differs && i < keys->count; i++)
        differs = !same_string(keys->keys[i].kid, signer->keys.keys[i].kid) &&
                  !jwks_find(keys, signer->keys.keys[i].kid);
    if (differs && signer->dependency)
        loop_announce(signer->dependency->loop, CHANGE_TRUST);
    jwks_replace(&signer->keys, keys);
    text_truncate(&signer->keys_json, 0);
    jwks_write(&signer->keys, &signer->keys_json);
    text_add(&signer->keys_json, "\n");
}

bool signer_keys_are_current(const struct signer *signer)
{
    return signer->keys.count > 0 && (!signer->type->keys_expire ||
                                      clock_monotonic_ms() + machine_lost_ms(&signer->dependency->machine) <
                                          signer->keys_trusted_until);
}

int64_t signer_time_ms(int64_t its_s, int64_t unix_ms)
{
    int64_t lead_ms = unix_ms - its_s * 1000;
    return lead_ms > -1000 && lead_ms < 2000 ? unix_ms : its_s * 1000 + 999;
}

void mint_succeed(const struct mint *mint, const char *token)
{
    mint->done(
        &(struct minted){
            .status = MINT_OK, .token = token, .id = mint->claims->jti, .claims = mint->claims },
        mint->arg);
}

void mint_fail(const struct mint *mint, enum mint_status status, const char *error)
{
    mint->done(&(struct minted){ .status = status, .error = error }, mint->arg);
}
