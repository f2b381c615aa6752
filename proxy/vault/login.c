/* Vault's Kubernetes and JWT auth methods, which log in alike. One attempt is a renewal or a login. */
#include "base/clock.h"
#include "base/json_write.h"
#include "base/log.h"
#include "vault/token.h"

enum {
    CALL_TIMEOUT_MS = 5000,
    /* Only a new token gets the policies that were added to its role, but each login leaves a token behind.
     */
    RELOGIN_ON_DENIAL_MS = 10000,
};

struct login {
    struct vault_token source;
    struct vault_http *http;
    struct vault_login_options options;
    char *path;
    struct text request_body; /* of the login under way */
    struct text token;
    bool renewable;
    int64_t first_lease_ms;
    int64_t logged_in_at;
    int64_t asked_at; /* a lease is counted from before we asked for it */
    int64_t expires_at;
    struct dependency_waiter hurry; /* brings the next attempt forward */
    bool hurrying;
};

static void finish_with_lease(struct login *self, int64_t lease_ms)
{
    self->expires_at = lease_ms > 0 ? self->asked_at + lease_ms : DEPENDENCY_NEVER;
    struct attempt_result result = { .outcome = OUTCOME_OK,
                                     .refresh_ms = lease_ms > 0 ? lease_ms / 2 : DEPENDENCY_NEVER };
    dependency_finish(self->source.dependency, &result);
}

static void finish_with_failure(struct login *self, const struct vault_reply *reply)
{
    struct attempt_result result = vault_reply_result(reply);
    dependency_finish(self->source.dependency, &result);
}

static void on_login(const struct vault_reply *reply, void *arg)
{
    struct login *self = arg;
    text_free(&self->request_body);
    struct vault_lease lease;
    if (vault_reply_lease(reply, &lease) && lease.token) {
        text_free(&self->token);
        text_add(&self->token, lease.token);
        self->renewable = lease.renewable;
        self->first_lease_ms = lease.duration_ms;
        self->logged_in_at = clock_monotonic_ms();
        LOG(LOG_LEVEL_INFO, "logged in to Vault", LOG_STRING("role", self->options.role),
            LOG_STRING("lease", duration_format(lease.duration_ms).text));
        finish_with_lease(self, lease.duration_ms);
        return;
    }
    struct vault_reply failure = *reply;
    if (reply->problem == VAULT_FINE) {
        failure.outcome = OUTCOME_FIXABLE;
        error_set(&failure.error, "Vault's login reply has no token or no lease; check VAULT_AUTH_MOUNT");
    } else if (!vault_problem_passes(reply->problem) && reply->problem != VAULT_BARRED &&
               reply->status >= 400) {
        error_set(
            &failure.error,
            "Vault refused the login as role %s at auth/%s (HTTP %ld, %s); check VAULT_AUTH_MOUNT, and that "
            "VAULT_AUTH_ROLE exists and is bound to our service account and audience",
            self->options.role, self->options.mount, reply->status, reply->said);
    }
    finish_with_failure(self, &failure);
}

static void post(struct login *self, const char *path, const char *body, const char *token, vault_done *done)
{
    self->asked_at = clock_monotonic_ms();
    struct vault_request request = { "POST", path, body, self->asked_at + CALL_TIMEOUT_MS };
    vault_http_send(self->http, &request, token, done, self);
}

static void log_in(struct login *self)
{
    OWNED_TEXT jwt = { 0 };
    struct vault_reply why;
    if (!vault_read_credential(self->options.jwt_file, &jwt, &why)) { /* afresh: the kubelet rotates it */
        error_set(&why.error, "cannot log in to Vault: %s; check VAULT_AUTH_JWT_FILE", why.error.text);
        finish_with_failure(self, &why);
        return;
    }
    struct text *body = &self->request_body;
    text_add(body, "{");
    json_write_member(body, "role", self->options.role);
    json_write_member(body, "jwt", jwt.data);
    text_add(body, "}");
    vault_http_keep_secret(self->http, jwt.data);
    post(self, self->path, body->data, NULL, on_login);
}

static void on_renewal(const struct vault_reply *reply, void *arg)
{
    struct login *self = arg;
    struct vault_lease lease;
    if (reply->outcome == OUTCOME_TRANSIENT && vault_problem_passes(reply->problem)) {
        finish_with_failure(self, reply);
    } else if (vault_reply_lease(reply, &lease) && lease.duration_ms >= self->first_lease_ms &&
               self->renewable) {
        finish_with_lease(self, lease.duration_ms);
    } else { /* refused, or shortened because the token nears its maximum lifetime */
        self->renewable = false;
        log_in(self);
    }
}

static bool has_token(const struct login *self)
{
    return self->token.length > 0 && clock_monotonic_ms() < self->expires_at;
}

static void attempt(void *arg)
{
    struct login *self = arg;
    if (has_token(self) && self->renewable)
        post(self, "auth/token/renew-self", "{}", self->token.data, on_renewal);
    else
        log_in(self);
}

static const char *get(struct vault_token *source, struct vault_reply *why)
{
    struct login *self = (struct login *)source;
    if (has_token(self))
        return self->token.data;
    /* Transient whatever the cause: the login's own machine has judged and logged it. */
    *why = (struct vault_reply){ .problem = VAULT_UNAVAILABLE, .outcome = OUTCOME_TRANSIENT };
    error_set(&why->error, "not logged in: %s", dependency_cause(source->dependency));
    return NULL;
}

static void on_hurried(void *arg)
{
    struct login *self = arg;
    self->hurrying = false;
}

static bool refused(struct vault_token *source, const char *token, bool dead)
{
    struct login *self = (struct login *)source;
    if (!same_string(token, self->token.data))
        return true; /* it has been replaced since */
    int64_t now = clock_monotonic_ms();
    if (!dead && now - self->logged_in_at < RELOGIN_ON_DENIAL_MS)
        return false;
    self->renewable = false;
    if (dead) /* one that was only denied stays until the next is here: it may be good for other paths */
        text_free(&self->token);
    if (!self->hurrying) {
        self->hurry =
            (struct dependency_waiter){ .wake = on_hurried, .arg = self, .deadline = now + CALL_TIMEOUT_MS };
        self->hurrying = dependency_await(source->dependency, &self->hurry);
    }
    return true;
}

static void free_source(struct vault_token *source)
{
    struct login *self = (struct login *)source;
    dependency_free(source->dependency);
    if (has_token(self))
        text_add(self->options.last_token, self->token.data);
    text_free(&self->token);
    memory_free(self->path);
    memory_free(self);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)arg, (void)notes;
    text_add(found, "logged in");
}

struct vault_token *vault_login_new(struct loop *loop, struct vault_http *http,
                                    const struct vault_login_options *options)
{
    struct login *self = memory_new(1, sizeof *self);
    self->http = http;
    self->options = *options;
    self->path = string_format("auth/%s/login", options->mount);
    struct dependency_options dependency_options = { .kind = KIND_SIGNER,
                                                     .name = "vault-login",
                                                     .policy = policy_for_signer(options->backoff, 0),
                                                     .attempt = attempt,
                                                     .describe = describe,
                                                     .arg = self };
    self->source =
        (struct vault_token){ get, refused, free_source, dependency_new(loop, &dependency_options) };
    return &self->source;
}
