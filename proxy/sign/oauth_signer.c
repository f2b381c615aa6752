#include "sign/oauth_signer.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "sign/oauth_credentials.h"
#include "sign/oauth_introspection.h"
#include "sign/oauth_seen.h"

enum { MAX_ON_DEMAND = 64, LEAST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 3600 * 1000 };

/* A caller who waits for a token. */
struct pending {
    struct held *held;
    const struct mint *mint;
    struct dependency_waiter waiter;
    STAILQ_ENTRY(pending) link;
};

/* The one token for some scopes and audiences. */
struct held {
    struct oauth_signer *signer;
    struct strings scopes;
    struct strings audiences;
    struct dependency *dependency; /* which renews it; NULL if it is fetched on demand */
    bool has_optional_user;        /* who goes on without it, and must know a refusal from an outage */

    struct oauth_token token;
    struct instant got_at;               /* its life is counted from before we asked for it */
    bool outdated;                       /* a credential has changed since it was last asked for */
    int64_t fresh_ms;                    /* its age when it is due, if on demand */
    struct introspection *introspection; /* NULL unless the issuer is our own */
    bool inactive; /* so the issuer says; the token stays only until the next attempt ends */

    struct oauth_request request;
    struct fetch *fetch;
    struct instant asked_at;
    bool failed;      /* the last time that it was asked for */
    int64_t retry_at; /* if on demand */
    struct oauth_failure failure;
    STAILQ_HEAD(, pending) waiting; /* if on demand */
    struct event *patience;         /* theirs; the fetch goes on, for the next caller */
    TAILQ_ENTRY(held) link;
};

struct oauth_signer {
    struct signer signer;
    struct loop *loop;
    struct oauth_options options;
    struct url url;
    struct url introspection_url;
    struct fetcher *fetcher;
    struct watch *watches[2];
    TAILQ_HEAD(, held) tokens; /* the longest unused first */
    bool has_optional;         /* user of any token */
    bool has_succeeded;        /* with any token */
    struct oauth_seen seen;
};

/* Answering */

static int64_t life_left_ms(const struct held *held, struct instant now)
{
    return held->token.value ? held->token.life_ms - instant_elapsed_ms(held->got_at, now) : 0;
}

static bool is_valid(const struct held *held)
{
    return life_left_ms(held, instant_now()) > 0;
}

/* A token that the server has stopped granting is not passed on for longer than it has to be. */
static bool may_serve(const struct held *held)
{
    return is_valid(held) && (held->dependency || !held->failed || !held->failure.refused);
}

static enum mint_status failure_status(const struct held *held)
{
    if (!held->failed)
        return MINT_UNAVAILABLE;
    bool is_denial = held->has_optional_user && held->failure.refused;
    return is_denial && held->failure.status == MINT_UNAVAILABLE ? MINT_REFUSED : held->failure.status;
}

static void answer(const struct held *held, const struct mint *mint)
{
    struct instant now = instant_now();
    int64_t left_ms = life_left_ms(held, now);
    if (left_ms <= 0 || !may_serve(held)) {
        mint_fail(mint, failure_status(held),
                  held->failed ? held->failure.error.text : "the OAuth server has not answered yet");
        return;
    }
    const struct oauth_token *token = &held->token;
    const struct strings *scopes = token->scopes.count > 0 ? &token->scopes : &held->scopes;
    struct claims claims = { .subject = token->subject,
                             .jti = token->jti,
                             .scopes = scopes->count > 0 ? scopes : NULL,
                             .audiences = held->audiences.count > 0 ? &held->audiences : NULL,
                             .issued_at = (now.unix_ms + left_ms - token->life_ms) / 1000,
                             .expires_at = (now.unix_ms + left_ms) / 1000 };
    mint->done(&(struct minted){ .status = MINT_OK,
                                 .token = token->value,
                                 .id = token->jti ? token->jti : "unknown",
                                 .life_ms = left_ms,
                                 .claims = &claims },
               mint->arg);
}

static void wake(void *arg)
{
    struct pending *pending = arg;
    answer(pending->held, pending->mint);
    memory_free(pending);
}

static void wake_waiting(struct held *held)
{
    event_del(held->patience);
    for (struct pending *pending; (pending = STAILQ_FIRST(&held->waiting));) {
        STAILQ_REMOVE_HEAD(&held->waiting, link);
        wake(pending);
    }
}

static void on_patience_over(evutil_socket_t fd, short events, void *held)
{
    (void)fd, (void)events;
    wake_waiting(held);
}

/* Asking the server */

/* The age at which a token is due. */
static int64_t due_ms(const struct oauth_token *token)
{
    return MIN(token->life_ms / 2, LONGEST_PAUSE_MS);
}

static void end_fetch(struct held *held, bool ok, int64_t retry_after_ms)
{
    struct oauth_signer *self = held->signer;
    struct instant now = instant_now();
    oauth_request_free(&held->request);
    held->failed = !ok;
    self->has_succeeded |= ok;
    if (held->inactive && !ok)
        oauth_token_free(&held->token);
    held->inactive = false;
    if (ok && held->introspection)
        introspection_follow(held->introspection, held->token.value);
    if (!held->dependency) {
        int64_t asked_ms = MIN(retry_after_ms, self->options.common.backoff.max_ms);
        held->retry_at = now.monotonic_ms + MAX(asked_ms, LEAST_PAUSE_MS);
        wake_waiting(held);
        return;
    }
    int64_t left_ms = life_left_ms(held, now);
    int64_t renewal_ms = with_jitter(due_ms(&held->token)) - (held->token.life_ms - left_ms);
    struct attempt_result result = { .outcome = ok ? OUTCOME_OK : held->failure.outcome,
                                     .error = held->failure.error.text,
                                     .retry_after_ms = retry_after_ms,
                                     .refresh_ms = MAX(renewal_ms, LEAST_PAUSE_MS),
                                     .valid_ms = MAX(left_ms, 1),
                                     .invalidates = !ok && !held->token.value };
    /* An exit would cut off those who have a token, or can do without this one. */
    if (result.outcome == OUTCOME_PERMANENT &&
        (self->has_succeeded || self->has_optional || held->introspection))
        result.outcome = OUTCOME_FIXABLE;
    dependency_finish(held->dependency, &result);
}

static void on_reply(struct fetch_result *result, void *arg)
{
    struct held *held = arg;
    held->fetch = NULL;
    /* An error may repeat any token. Searching every good reply for all of them would cost too much. */
    const char *body = text_string(&result->body);
    bool looks_good = result->status == 200 && strstr(body, "access_token") && !strstr(body, "error");
    const struct held *each;
    TAILQ_FOREACH(each, &held->signer->tokens, link)
        if (each->token.value && (each == held || !looks_good))
            strings_add(&held->request.secrets, each->token.value);
    struct oauth_token token = { 0 };
    bool ok =
        oauth_reply_read(result, &held->request.secrets, held->asked_at.unix_ms, &token, &held->failure);
    bool cut_short = ok && oauth_limit_life(&held->signer->seen, held->asked_at, &token);
    if (!ok && held->failure.about_credentials)
        oauth_credentials_name(&held->signer->options, &held->failure.error);
    if (ok && instant_elapsed_ms(held->asked_at, instant_now()) >= token.life_ms) {
        held->failure = (struct oauth_failure){ .outcome = OUTCOME_FIXABLE, .status = MINT_UNAVAILABLE };
        ok =
            fail(&held->failure.error, "the token from %s %s", held->signer->url.shown,
                 cut_short
                     ? "is an earlier one that has expired: a repeated token keeps the end that was first "
                       "stated, whatever expires_in says later; have the server issue a new token each time, "
                       "or state no life for a static one"
                     : "expired on its way here; have the server give it a longer life");
        if (is_valid(held) && same_string(token.value, held->token.value))
            oauth_token_free(&held->token);
        oauth_token_free(&token);
    }
    if (ok) {
        oauth_token_free(&held->token);
        held->token = token;
        held->got_at = held->asked_at;
        held->fresh_ms = held->outdated ? 0 : due_ms(&token);
    }
    end_fetch(held, ok, result->retry_after_ms);
}

static void start_fetch(void *arg)
{
    struct held *held = arg;
    const struct oauth_options *options = &held->signer->options;
    OWNED_TEXT identity = { 0 };
    OWNED_TEXT secret = { 0 };
    held->asked_at = instant_now();
    held->outdated = false;
    if (!oauth_credentials_read(options, &identity, &secret, &held->failure)) {
        end_fetch(held, false, 0);
        return;
    }
    struct oauth_client client = { options->grant, options->client_id, secret.data,
                                   identity.data,  options->params,    options->auth };
    oauth_request_write(&client, &held->scopes, &held->audiences, &held->request);
    oauth_request_note_query(options->url, &held->request);
    struct fetch_request request = { .url = &held->signer->url,
                                     .body = text_string(&held->request.body),
                                     .headers = { "Accept: application/json", held->request.authorization },
                                     .timeout_ms = ATTEMPT_TIMEOUT_MS };
    held->fetch = fetch_start(held->signer->fetcher, &request, on_reply, held);
}

static bool on_credential_changed(void *arg, struct error *error)
{
    (void)error; /* the attempt says what is wrong with the file */
    struct oauth_signer *self = arg;
    struct held *held;
    TAILQ_FOREACH(held, &self->tokens, link) {
        held->fresh_ms = 0;
        held->outdated = true;
        if (held->dependency)
            dependency_hurry(held->dependency, LEAST_PAUSE_MS);
    }
    return true;
}

static void on_inactive(void *arg)
{
    struct held *held = arg;
    if (is_valid(held))
        LOG(LOG_LEVEL_WARN, "the issuer no longer accepts a held token", LOG_STRING("jti", held->token.jti),
            LOG_LIST("audiences", &held->audiences));
    if (held->dependency) {
        held->inactive = true;
        dependency_hurry(held->dependency, 0);
    } else {
        oauth_token_free(&held->token);
        held->fresh_ms = 0;
    }
}

/* The tokens in hand */

static void held_free(struct held *held)
{
    TAILQ_REMOVE(&held->signer->tokens, held, link);
    fetch_cancel(held->fetch);
    introspection_free(held->introspection);
    wake_waiting(held);
    event_free(held->patience);
    if (held->dependency != held->signer->signer.dependency)
        dependency_free(held->dependency);
    oauth_request_free(&held->request);
    oauth_token_free(&held->token);
    strings_free(&held->scopes);
    strings_free(&held->audiences);
    memory_free(held);
}

static struct held *find(const struct oauth_signer *self, const struct claims *claims)
{
    struct held *held = TAILQ_FIRST(&self->tokens);
    while (held && !(strings_same_set(&held->scopes, claims->scopes) &&
                     strings_same_set(&held->audiences, claims->audiences)))
        held = TAILQ_NEXT(held, link);
    return held;
}

static struct held *add(struct oauth_signer *self, const struct claims *claims)
{
    struct held *held = memory_new(1, sizeof *held);
    held->signer = self;
    strings_add_all(&held->scopes, claims->scopes);
    strings_add_all(&held->audiences, claims->audiences);
    STAILQ_INIT(&held->waiting);
    held->patience = must_have(evtimer_new(self->loop->base, on_patience_over, held));
    if (self->options.introspection_url)
        held->introspection = introspection_new(
            self->loop,
            &(struct introspection_options){ self->fetcher, &self->introspection_url,
                                             self->options.check_interval_ms, on_inactive, held });
    TAILQ_INSERT_TAIL(&self->tokens, held, link);
    return held;
}

/* One that has nothing to serve goes first, so that many refused requests push out one token at most. */
static bool make_room(struct oauth_signer *self)
{
    size_t on_demand = 0;
    struct held *victim = NULL;
    struct held *held;
    TAILQ_FOREACH(held, &self->tokens, link) {
        on_demand += !held->dependency;
        if (!held->dependency && !held->fetch && (!victim || (may_serve(victim) && !may_serve(held))))
            victim = held;
    }
    if (on_demand < MAX_ON_DEMAND)
        return true;
    if (victim)
        held_free(victim);
    return victim != NULL;
}

static struct pending *pending_new(struct held *held, const struct mint *mint)
{
    struct pending *pending = memory_new(1, sizeof *pending);
    *pending = (struct pending){ .held = held, .mint = mint };
    pending->waiter = (struct dependency_waiter){ .wake = wake,
                                                  .arg = pending,
                                                  .deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS };
    return pending;
}

static void mint_on_demand(struct held *held, const struct mint *mint)
{
    struct instant now = instant_now();
    bool fresh = held->fresh_ms > 0 && instant_elapsed_ms(held->got_at, now) < held->fresh_ms;
    bool too_soon = held->failed && now.monotonic_ms < held->retry_at;
    bool starts = !fresh && !too_soon && !held->fetch;
    /* Nobody waits for a server that is known to be down while there is a token to serve. */
    const struct dependency *first = held->signer->signer.dependency;
    bool known_down = held->failed || (first && first->machine.failing) ||
                      (held->fetch && now.monotonic_ms - held->asked_at.monotonic_ms >= MINT_TIMEOUT_MS);
    if (fresh || (!starts && !held->fetch) || (known_down && may_serve(held))) {
        answer(held, mint);
    } else {
        struct pending *pending = pending_new(held, mint);
        if (STAILQ_EMPTY(&held->waiting))
            timer_start(held->patience, MINT_TIMEOUT_MS);
        STAILQ_INSERT_TAIL(&held->waiting, pending, link);
    }
    if (starts)
        start_fetch(held);
}

static void mint_token(struct signer *signer, const struct mint *mint)
{
    struct oauth_signer *self = (struct oauth_signer *)signer;
    struct held *held = find(self, mint->claims);
    if (!held && !make_room(self)) {
        mint_fail(mint, MINT_UNAVAILABLE, "too many different tokens are being fetched at once");
        return;
    }
    if (!held)
        held = add(self, mint->claims);
    TAILQ_REMOVE(&self->tokens, held, link);
    TAILQ_INSERT_TAIL(&self->tokens, held, link);
    if (!held->dependency) {
        mint_on_demand(held, mint);
        return;
    }
    struct pending *pending = pending_new(held, mint);
    if (is_valid(held) || !dependency_await(held->dependency, &pending->waiter))
        wake(pending);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    const struct held *held = arg;
    text_add_format(found, "oauth, with a token for %s", duration_format(held->token.life_ms).text);
}

static struct dependency *dependency_of(struct held *held, bool decides_readiness)
{
    struct oauth_signer *self = held->signer;
    OWNED_TEXT scopes = { 0 };
    OWNED_TEXT audiences = { 0 };
    strings_join(&held->scopes, " ", &scopes);
    strings_join(&held->audiences, " ", &audiences);
    OWNED_STRING name = string_format("signer for scopes [%s] and audiences [%s]", text_string(&scopes),
                                      text_string(&audiences));
    struct dependency_options options = { .kind = KIND_SIGNER,
                                          .name = decides_readiness ? "signer" : name,
                                          .peer = self->url.shown,
                                          .gates_readiness = decides_readiness,
                                          .policy = policy_for_lease(self->options.common.backoff),
                                          .attempt = start_fetch,
                                          .describe = describe,
                                          .arg = held };
    return dependency_new(self->loop, &options);
}

static struct dependency *keep(struct signer *signer, const struct claims *claims, bool vital)
{
    struct oauth_signer *self = (struct oauth_signer *)signer;
    struct held *held = find(self, claims);
    if (!held) {
        bool decides_readiness = vital && !(signer->dependency && signer->dependency->gates_readiness);
        held = add(self, claims);
        held->dependency = dependency_of(held, decides_readiness);
        if (decides_readiness || !signer->dependency)
            signer->dependency = held->dependency;
    }
    held->has_optional_user |= !vital;
    self->has_optional |= !vital;
    return held->dependency;
}

static void destroy(struct signer *signer)
{
    struct oauth_signer *self = (struct oauth_signer *)signer;
    for (size_t i = 0; i < COUNT_OF(self->watches); i++)
        watch_free(self->watches[i]);
    for (struct held *held = TAILQ_FIRST(&self->tokens), *next; held; held = next) {
        next = TAILQ_NEXT(held, link);
        held_free(held);
    }
    fetcher_free(self->fetcher);
    url_free(&self->url);
    url_free(&self->introspection_url);
}

const struct signer_type oauth_signer_type = { .name = "oauth",
                                               .takes_request = true,
                                               .answers_later = true,
                                               .mint = mint_token,
                                               .destroy = destroy,
                                               .keep = keep };

struct signer *oauth_signer_new(struct loop *loop, const struct oauth_options *options, struct error *error)
{
    struct oauth_signer *self = memory_new(1, sizeof *self);
    self->signer.type = &oauth_signer_type;
    self->loop = loop;
    self->options = *options;
    TAILQ_INIT(&self->tokens);
    struct fetcher_options connection = { .tls.ca_file = options->ca_file, .ca_setting = "OAUTH_CA_FILE" };
    if (!url_parse(options->url, &self->url, error) ||
        (options->introspection_url &&
         !url_parse(options->introspection_url, &self->introspection_url, error)) ||
        !(self->fetcher = fetcher_new(loop, &connection, error))) {
        signer_free(&self->signer);
        return NULL;
    }
    const char *watched[] = { options->identity_file, options->secret_file };
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        self->watches[i] =
            watched[i] ? watch_new(loop->watcher, watched[i], on_credential_changed, self) : NULL;
    return &self->signer;
}
