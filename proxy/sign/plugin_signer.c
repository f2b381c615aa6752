#include "sign/plugin_signer.h"

#include "base/clock.h"
#include "jose/base64url.h"
#include "sign/vault_check.h"

void plugin_token_free(struct plugin_token *token)
{
    json_release(&token->payload);
    strings_free(&token->scopes);
}

static bool read_claims(struct plugin_token *out)
{
    json_object *subject = json_member(out->payload, "sub");
    json_object *issued_at = json_member(out->payload, "iat");
    json_object *expires_at = json_member(out->payload, "exp");
    json_object *scopes = json_member(out->payload, "scopes");
    out->claims.subject = json_string(subject);
    out->claims.jti = json_string_member(out->payload, "jti");
    out->claims.scopes = scopes ? &out->scopes : NULL;
    return (!subject || out->claims.subject) &&
           (!issued_at || json_integer(issued_at, &out->claims.issued_at)) &&
           (!expires_at || json_integer(expires_at, &out->claims.expires_at)) &&
           (!scopes || json_strings(scopes, &out->scopes));
}

bool plugin_token_read(const char *token, struct plugin_token *out, struct error *error)
{
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    OWNED_TEXT payload = { 0 };
    if (!second_dot || strchr(second_dot + 1, '.') || !is_visible_word(token) ||
        !base64url_decode(first_dot + 1, (size_t)(second_dot - first_dot - 1), &payload))
        return fail(error, "the token that Vault minted is not a JWT; check SIGN_PATH");
    out->payload = json_parse_object(&payload, NULL, error);
    return (out->payload && read_claims(out)) ||
           fail(error, "the claims of the token that Vault minted do not decode; check the role's claims");
}

struct plugin_signer {
    struct signer signer;
    struct plugin_options options;
    char *sign_path; /* without stray slashes */
    struct vault *vault;
    struct vault_check check;
};

struct plugin_mint {
    struct plugin_signer *signer;
    const struct mint *mint; /* NULL for a trial */
    char *path;
};

static void finish_mint(struct plugin_mint *job, const struct attempt_result *result,
                        const struct minted *minted)
{
    if (job->mint) {
        vault_check_observe(&job->signer->check, job->path, result);
        job->mint->done(minted, job->mint->arg);
    } else {
        vault_check_trial_ended(&job->signer->check, result, minted);
    }
    memory_free(job->path);
    memory_free(job);
}

static void deliver(struct plugin_mint *job, const struct vault_reply *reply)
{
    const char *token = json_string_member(json_member(reply->json, "data"), "token");
    const char *request_id = json_string_member(reply->json, "request_id");
    CLEANUP(plugin_token_free) struct plugin_token decoded = { 0 };
    struct error error;
    bool ok = token ? plugin_token_read(token, &decoded, &error)
                    : fail(&error, "Vault's reply to %s has no data.token; check SIGN_PATH", job->path);
    if (!ok) {
        finish_mint(job, &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text },
                    &(struct minted){ .status = MINT_BAD_ANSWER, .error = error.text });
        return;
    }
    OWNED_STRING id = vault_reply_quote(reply, request_id && *request_id ? request_id : "unknown");
    struct minted minted = { .status = MINT_OK, .token = token, .id = id, .claims = &decoded.claims };
    finish_mint(job, &(struct attempt_result){ .outcome = OUTCOME_OK }, &minted);
}

static void on_minted(const struct vault_reply *reply, void *arg)
{
    if (reply->problem == VAULT_FINE) {
        deliver(arg, reply);
        return;
    }
    struct attempt_result result = vault_reply_result(reply);
    bool answered = reply->problem == VAULT_NOT_FOUND || vault_reply_is_rejection(reply) ||
                    reply->problem == VAULT_GARBLED;
    struct minted minted = { .status = answered && result.outcome != OUTCOME_TRANSIENT ? MINT_BAD_ANSWER
                                                                                       : MINT_UNAVAILABLE,
                             .error = reply->error.text };
    finish_mint(arg, &result, &minted);
}

/* Takes `path`. */
static void start_mint(struct plugin_signer *self, const struct mint *mint, char *path)
{
    struct plugin_mint *job = memory_new(1, sizeof *job);
    *job = (struct plugin_mint){ .signer = self, .mint = mint };
    job->path = path;
    struct vault_request request = { "PUT", job->path, "null", clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_call(self->vault, &request, on_minted, job);
}

static void mint_token(struct signer *signer, const struct mint *mint)
{
    struct plugin_signer *self = (struct plugin_signer *)signer;
    start_mint(self, mint, url_join(self->sign_path, mint->role));
}

/* Every request to the plugin mints, so this makes a real token, and a lease. */
static void start_trial(struct signer *signer, const char *path)
{
    start_mint((struct plugin_signer *)signer, NULL, string_copy(path));
}

static void add_role_path(const struct plugin_signer *self, const char *role, struct strings *paths)
{
    OWNED_STRING path = url_join(self->sign_path, role);
    strings_add(paths, path);
}

static void list_paths(const struct signer *signer, struct strings *out)
{
    const struct plugin_signer *self = (const struct plugin_signer *)signer;
    const struct plugin_options *options = &self->options;
    if (options->anonymous_role)
        add_role_path(self, options->anonymous_role, out);
    for (size_t i = 0; options->rule_roles && i < options->rule_roles->count; i++)
        if (!same_string(options->rule_roles->items[i], options->anonymous_role))
            add_role_path(self, options->rule_roles->items[i], out);
}

static void check(void *arg)
{
    struct plugin_signer *self = arg;
    vault_check_run(&self->check);
}

static void destroy(struct signer *signer)
{
    struct plugin_signer *self = (struct plugin_signer *)signer;
    vault_free(self->vault);
    vault_check_free(&self->check);
    memory_free(self->sign_path);
}

const struct signer_type plugin_signer_type = { .name = "plugin",
                                                .takes_role = true,
                                                .answers_later = true,
                                                .mint = mint_token,
                                                .check = check,
                                                .destroy = destroy };

struct signer *plugin_signer_new(struct loop *loop, const struct plugin_options *options, struct error *error)
{
    struct vault *vault = vault_new(loop, &options->vault, error);
    if (!vault)
        return NULL;
    struct plugin_signer *self = memory_new(1, sizeof *self);
    self->signer.type = &plugin_signer_type;
    self->options = *options;
    self->sign_path = url_join("", options->sign_path);
    self->vault = vault;
    self->check = (struct vault_check){
        .signer = &self->signer, .vault = vault, .list_paths = list_paths, .start_trial = start_trial
    };
    signer_start(&self->signer, loop, &options->common);
    return &self->signer;
}
