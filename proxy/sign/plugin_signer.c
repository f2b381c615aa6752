#include "sign/plugin_signer.h"

#include "base/clock.h"
#include "base/log.h"
#include "sign/plugin_token.h"
#include "sign/vault_capabilities.h"

struct plugin_signer {
    struct signer signer;
    struct plugin_options options;
    char *sign_path; /* without stray slashes */
    struct vault *vault;
    size_t roles_asked;
};

struct plugin_mint {
    struct signer *signer;
    const struct mint *mint;
    char *path;
};

static void deliver(struct plugin_mint *job, json_object *answer)
{
    const char *token = json_string_member(json_member(answer, "data"), "token");
    const char *request_id = json_string_member(answer, "request_id");
    CLEANUP(plugin_token_free) struct plugin_token decoded = { 0 };
    struct error error;
    bool ok = token ? plugin_token_read(token, &decoded, &error)
                    : fail(&error, "Vault's reply to %s has no data.token; check SIGN_PATH", job->path);
    struct attempt_result result = { .outcome = ok ? OUTCOME_OK : OUTCOME_MENDABLE, .error = error.text };
    driver_observe(job->signer->driver, &result);
    if (!ok) {
        mint_fail(job->mint, MINT_BAD_ANSWER, error.text);
        return;
    }
    struct minted minted = { .token = token,
                             .id = request_id && *request_id ? request_id : "unknown",
                             .claims = &decoded.claims };
    job->mint->done(&minted, job->mint->arg);
}

static void on_minted(const struct vault_reply *reply, void *arg)
{
    struct plugin_mint *job = arg;
    if (reply->problem == VAULT_FINE) {
        deliver(job, reply->json);
    } else {
        struct attempt_result result = vault_reply_result(reply);
        driver_observe(job->signer->driver, &result);
        bool answered = reply->problem == VAULT_NOT_FOUND || reply->problem == VAULT_REJECTED ||
                        reply->problem == VAULT_GARBLED;
        mint_fail(job->mint, answered ? MINT_BAD_ANSWER : MINT_UNAVAILABLE, reply->error.text);
    }
    memory_free(job->path);
    memory_free(job);
}

static void mint_token(struct signer *signer, const struct mint *mint)
{
    struct plugin_signer *self = (struct plugin_signer *)signer;
    struct plugin_mint *job = memory_new(1, sizeof *job);
    *job = (struct plugin_mint){ signer, mint, url_join(self->sign_path, mint->role) };
    struct vault_request request = { "PUT", job->path, "null", clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_call(self->vault, &request, on_minted, job);
}

static void on_checked(const struct vault_reply *reply, const struct strings *denied, void *arg)
{
    struct plugin_signer *self = arg;
    struct attempt_result result = vault_reply_result(reply);
    struct error error;
    /* One rule's missing policy must not take the pod from every other caller; `check` still fails on it. */
    bool blocks = denied->count == self->roles_asked || self->signer.driver->supervisor->single_attempt;
    for (size_t i = 0; i < denied->count; i++) {
        vault_explain_denial(denied->items[i], &error);
        if (blocks)
            result = (struct attempt_result){ .outcome = OUTCOME_MENDABLE, .error = error.text };
        else
            LOG(LOG_LEVEL_ERROR, "a role cannot be used", LOG_STRING("error", error.text));
    }
    driver_finish(self->signer.driver, &result);
}

static void add_role_path(const struct plugin_signer *self, const char *role, struct strings *paths)
{
    OWNED_STRING path = url_join(self->sign_path, role);
    if (!strings_contain(paths, path))
        strings_add(paths, path);
}

/* Every request to the plugin mints, so all that we can ask is whether we would be allowed to. */
static void check(void *arg)
{
    struct plugin_signer *self = arg;
    OWNED_STRINGS paths = { 0 };
    if (self->options.anonymous_role)
        add_role_path(self, self->options.anonymous_role, &paths);
    for (size_t i = 0; self->options.rule_roles && i < self->options.rule_roles->count; i++)
        add_role_path(self, self->options.rule_roles->items[i], &paths);
    self->roles_asked = paths.count;
    if (paths.count == 0) /* a trust file without rules: Vault must still answer, and wants a path */
        strings_add(&paths, "sys/capabilities-self");
    struct vault_question question = { .paths = &paths, .deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_ask_capabilities(self->vault, &question, on_checked, self);
}

static void destroy(struct signer *signer)
{
    struct plugin_signer *self = (struct plugin_signer *)signer;
    vault_free(self->vault);
    memory_free(self->sign_path);
}

struct signer *plugin_signer_new(struct supervisor *supervisor, const struct plugin_options *options,
                                 struct error *error)
{
    struct vault *vault = vault_new(supervisor, &options->vault, error);
    if (!vault)
        return NULL;
    struct plugin_signer *self = memory_new(1, sizeof *self);
    self->signer = (struct signer){ .kind = SIGNER_PLUGIN, .mint = mint_token, .destroy = destroy };
    self->options = *options;
    self->sign_path = url_join("", options->sign_path);
    self->vault = vault;
    signer_start(&self->signer, supervisor, &options->timing, check);
    return &self->signer;
}
