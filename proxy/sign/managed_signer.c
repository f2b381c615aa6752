/* Each attempt reads the store, and writes it if a step is due or something was undone. There is no leader: a
 * write that loses a race reads again. No key is used or published before it has been stored. */
#include "sign/managed_signer.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "jose/jws.h"
#include "keys/key_ring_json.h"
#include "loop/worker.h"

enum { MAX_READS = 5, RSA_BITS = 2048, LEAST_PAUSE_MS = 50 };

/* A revocation is watched for one and a half of the replicas' read intervals. */
enum { LOOKS_AN_INTERVAL = 10, LOOKS = 15, LOOKS_A_LINE = 3, MAX_REVOCATIONS = 3 };

struct managed_signer {
    struct signer signer;
    struct managed_options options;
    struct jwks in_use;
    struct loop *loop;

    struct key_ring held;
    struct jws_signer *current;
    int64_t read_at_unix;
    int64_t watched_ms;   /* for how long the store has been known to work */
    int64_t good_read_at; /* when the last read began, if it succeeded; else 0 */

    struct {
        unsigned count, looks;
        int64_t pause_ms;
        int64_t look_started;
        int64_t lost_ms; /* to looks that failed */
        struct event *timer;
    } revocation;

    /* Of the attempt under way. */
    unsigned reads;
    int64_t read_started;
    struct key_plan plan;
    struct key_ring planned;
    struct worker worker;
    size_t keys_wanted;
    atomic_bool stopping;
    EVP_PKEY *made[RING_MOST_NEW_KEYS]; /* the worker's while it runs */
};

/* Using a ring */

static void log_revocation(int64_t revoked_at)
{
    LOG(LOG_LEVEL_WARN, "all earlier keys are revoked",
        LOG_STRING("revoked_at", timestamp_format(revoked_at).text));
}

static bool adopt(struct managed_signer *self, const struct key_ring *ring, struct error *error)
{
    const struct jwk *jwk = &ring->current.jwk;
    if (!same_string(jwk->kid, self->held.current.jwk.kid)) {
        struct jws_signer *current = jws_signer_new(jwk, self->options.common.typ, error);
        if (!current)
            return fail(error, "%s is damaged: %s", self->options.store->name, error->text);
        jws_signer_free(self->current);
        self->current = current;
        LOG(LOG_LEVEL_INFO, "signing key loaded", LOG_STRING("kid", jwk->kid),
            LOG_STRING("alg", jwk->algorithm->name), LOG_NUMBER("published", 2 + ring->previous_count),
            LOG_STRING("signs_until", timestamp_format(ring->signs_until).text));
        if (ring->signs_until > clock_unix_seconds() + 2 * self->options.period_s)
            log_write(
                LOG_LEVEL_WARN,
                "the next rotation is further off than KEY_ROTATION; that was lowered, or a clock is wrong",
                NULL);
    }
    if (self->held.generation > 0 && ring->revoked_at > self->held.revoked_at)
        log_revocation(ring->revoked_at);
    jwks_free(&self->in_use);
    key_ring_copy(ring, &self->held);
    OWNED_JWKS keys = { 0 };
    key_ring_list(ring, &keys);
    signer_publish(&self->signer, &keys);
    self->signer.last_expiry = key_ring_last_expiry(ring, self->options.period_s);
    self->signer.keys_trusted_until = self->read_started + ring_trusted_ms(self->options.period_s);
    self->read_at_unix = clock_unix_seconds();
    return true;
}

static void mint_token(struct signer *signer, const struct mint *mint)
{
    struct managed_signer *self = (struct managed_signer *)signer;
    OWNED_TEXT token = { 0 };
    if (self->current && jws_sign(self->current, mint->payload, &token))
        mint_succeed(mint, token.data);
    else
        mint_fail(mint, MINT_BAD_ANSWER, "OpenSSL could not sign with the key");
}

/* The end of an attempt */

static void finish(struct managed_signer *self, const struct attempt_result *result)
{
    key_ring_free(&self->planned);
    struct attempt_result ended = *result;
    ended.invalidates = result->outcome != OUTCOME_OK && self->held.generation == 0;
    dependency_finish(self->signer.dependency, &ended);
}

static void finish_failed(struct managed_signer *self, enum outcome outcome, const char *error)
{
    finish(self, &(struct attempt_result){ .outcome = outcome, .error = error });
}

/* For how long the held key may still sign. */
static int64_t life_ms(const struct managed_signer *self)
{
    int64_t trusted = self->signer.keys_trusted_until - clock_monotonic_ms();
    int64_t published = self->signer.last_expiry * 1000 - clock_unix_ms();
    return trusted < published ? trusted : published;
}

/* With what was read or written in hand. If that cannot sign, the attempt ends as `otherwise` says. */
static void finish_with_keys(struct managed_signer *self, const struct attempt_result *otherwise)
{
    int64_t valid_ms = life_ms(self);
    int64_t pause_ms = with_jitter(ring_read_interval_ms(self->options.period_s));
    int64_t due_ms = self->held.signs_until * 1000 - clock_unix_ms();
    if (due_ms > 0 && due_ms < pause_ms)
        pause_ms = due_ms + with_jitter(LEAST_PAUSE_MS);
    if (valid_ms > 0)
        finish(self, &(struct attempt_result){
                         .outcome = OUTCOME_OK, .refresh_ms = pause_ms, .valid_ms = valid_ms });
    else
        finish(self, otherwise);
}

static void finish_unwritten(struct managed_signer *self, const struct attempt_result *failure)
{
    if (self->plan.uses_found && life_ms(self) > 0)
        LOG(failure->outcome == OUTCOME_TRANSIENT ? LOG_LEVEL_WARN : LOG_LEVEL_ERROR,
            "keys not rotated; the current one signs on", LOG_STRING("error", failure->error));
    if (self->plan.uses_found)
        finish_with_keys(self, failure);
    else
        finish(self, failure);
}

static const struct attempt_result too_slow = {
    .outcome = OUTCOME_TRANSIENT,
    .error = "reading the store or making a key takes too long for so short a KEY_ROTATION"
};

/* Writing */

static void read_store(struct managed_signer *self);
static void await_replicas(struct managed_signer *self);

static void on_written(const struct store_result *result, void *arg)
{
    struct managed_signer *self = arg;
    struct error error;
    if (result->conflict && self->reads < MAX_READS) {
        read_store(self);
    } else if (result->conflict) {
        error_set(&error, "%s keeps changing while we try to write it", self->options.store->name);
        finish_unwritten(self, &(struct attempt_result){ .outcome = OUTCOME_TRANSIENT, .error = error.text });
    } else if (result->attempt.outcome != OUTCOME_OK) {
        finish_unwritten(self, &result->attempt);
    } else if (!adopt(self, &self->planned, &error)) {
        finish_failed(self, OUTCOME_FIXABLE, error.text);
    } else if (self->options.revokes) {
        self->revocation.count++;
        self->revocation.looks = 0;
        await_replicas(self);
    } else {
        if (self->plan.redates)
            log_write(LOG_LEVEL_WARN, "key store dated anew; a clock is wrong, or was", NULL);
        LOG(self->plan.repairs ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
            self->plan.repairs ? "key store repaired, as it had lost keys" : "key store written",
            LOG_STRING("store", self->options.store->name), LOG_NUMBER("generation", self->held.generation));
        finish_with_keys(self, &too_slow);
    }
}

static void write_planned(struct managed_signer *self)
{
    OWNED_TEXT contents = { 0 };
    key_ring_write(&self->planned, &contents);
    self->options.store->done = on_written;
    self->options.store->write(self->options.store, &contents, self->planned.revoked_at);
}

static int may_go_on(EVP_PKEY_CTX *context)
{
    struct managed_signer *self = EVP_PKEY_CTX_get_app_data(context);
    return !atomic_load(&self->stopping);
}

/* With little CPU it takes many seconds, which a stop must not wait for. */
static EVP_PKEY *make_rsa_key(struct managed_signer *self)
{
    EVP_PKEY_CTX *context = must_have(EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL));
    EVP_PKEY_CTX_set_app_data(context, self);
    EVP_PKEY_CTX_set_cb(context, may_go_on);
    EVP_PKEY *key = NULL;
    if (EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_CTX_set_rsa_keygen_bits(context, RSA_BITS) == 1)
        EVP_PKEY_generate(context, &key);
    EVP_PKEY_CTX_free(context);
    return key;
}

static void make_keys(void *arg)
{
    struct managed_signer *self = arg;
    for (size_t i = 0; i < self->keys_wanted; i++)
        self->made[i] = self->options.makes_rsa ? make_rsa_key(self) : EVP_EC_gen("P-256");
}

static void free_made_keys(struct managed_signer *self)
{
    for (size_t i = 0; i < COUNT_OF(self->made); i++) {
        EVP_PKEY_free(self->made[i]);
        self->made[i] = NULL;
    }
}

/* They serve one write alone: it may take effect though its reply is lost. */
static void on_keys_made(void *arg)
{
    struct managed_signer *self = arg;
    struct jwk fresh[RING_MOST_NEW_KEYS] = { { 0 } };
    struct error error;
    bool ok = true;
    for (size_t i = 0; ok && i < self->keys_wanted; i++)
        ok = self->made[i] && jwk_from_key(self->made[i], &fresh[i], &error);
    free_made_keys(self);
    int64_t period = self->options.period_s;
    if (ok && self->options.revokes)
        key_ring_revoke(&self->planned, fresh, period, clock_unix_seconds());
    else if (ok && self->planned.generation == 0 && self->in_use.count > 0)
        key_ring_import(&self->planned, &self->in_use, fresh, period, clock_unix_seconds());
    else if (ok)
        key_ring_advance(&self->planned, fresh, period, clock_unix_seconds());
    for (size_t i = 0; i < COUNT_OF(fresh); i++)
        jwk_free(&fresh[i]);
    if (ok)
        write_planned(self);
    else
        finish_unwritten(self, &(struct attempt_result){ .outcome = OUTCOME_FIXABLE,
                                                         .error = "OpenSSL could not make a key" });
}

static void write_with_new_keys(struct managed_signer *self, size_t count)
{
    struct error error;
    self->keys_wanted = count;
    if (count == 0)
        write_planned(self);
    else if (!worker_start(&self->worker, self->loop->base, &error))
        finish_unwritten(self, &(struct attempt_result){ .outcome = OUTCOME_TRANSIENT, .error = error.text });
}

static void on_write_tried(const struct store_result *result, void *arg)
{
    finish(arg, &result->attempt);
}

/* Reading */

/* If there is no ring in hand, `failure` says why, and may point into `error`. */
static bool take_ring(struct managed_signer *self, const struct store_result *result, struct key_ring *found,
                      struct attempt_result *failure, struct error *error)
{
    *failure = result->attempt;
    if (failure->outcome != OUTCOME_OK)
        return false;
    if (key_ring_parse(result->contents, found, error))
        return true;
    *failure = (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error->text };
    return fail(error, "%s %s", self->options.store->name, error->text);
}

/* Revoking */

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The command may lack the server's settings, and must not change the algorithm in an emergency. */
static void revoke_all(struct managed_signer *self, const struct key_ring *found, int64_t on_record)
{
    key_ring_copy(found, &self->planned);
    self->planned.generation = later(found->generation, self->held.generation);
    self->planned.revoked_at = later(later(found->revoked_at, on_record), self->held.revoked_at);
    if (found->generation > 0 && self->options.keeps_period)
        self->options.period_s = key_ring_period(found);
    if (found->generation > 0 && self->options.keeps_algorithm)
        self->options.makes_rsa = found->next.kind == KEY_RSA;
    if (found->generation > 0) /* a later read may find an older copy */
        self->options.keeps_period = self->options.keeps_algorithm = false;
    int64_t interval_ms = ring_read_interval_ms(later(self->options.period_s, key_ring_period(found)));
    self->revocation.pause_ms = later(self->revocation.pause_ms, interval_ms / LOOKS_AN_INTERVAL);
    write_with_new_keys(self, RING_MOST_NEW_KEYS);
}

static void await_replicas(struct managed_signer *self)
{
    if (self->revocation.looks % LOOKS_A_LINE == 0) {
        OWNED_STRING line =
            string_format("The new keys are stored. Waiting %s more for the replicas to read them.",
                          duration_format((LOOKS - self->revocation.looks) * self->revocation.pause_ms).text);
        self->options.tell_progress(line);
    }
    timer_start(self->revocation.timer, self->revocation.pause_ms);
}

static void on_looked(const struct store_result *result, void *arg)
{
    struct managed_signer *self = arg;
    OWNED_KEY_RING found = { 0 };
    struct attempt_result failure;
    struct error error;
    int64_t took_ms = clock_monotonic_ms() - self->revocation.look_started;
    int64_t pause_ms = self->revocation.pause_ms;
    if (!take_ring(self, result, &found, &failure,
                   &error)) { /* nor can the replicas read it, so it does not count */
        self->options.tell_progress(failure.error);
        if ((self->revocation.lost_ms += pause_ms + took_ms) < LOOKS * pause_ms)
            timer_start(self->revocation.timer, pause_ms);
        else
            finish(self, &failure);
    } else if (key_ring_upholds(&found, &self->held, clock_unix_seconds())) {
        key_ring_copy(&found, &self->held);
        if (++self->revocation.looks == LOOKS) {
            finish(self, &(struct attempt_result){ .outcome = OUTCOME_OK });
            return;
        }
        /* A slow read is waiting too, but the last look must begin after it. */
        int64_t looks = self->revocation.looks + took_ms / pause_ms;
        self->revocation.looks = looks < LOOKS ? (unsigned)looks : LOOKS - 1;
        await_replicas(self);
    } else if (self->revocation.count < MAX_REVOCATIONS) {
        self->options.tell_progress("The store was emptied or restored meanwhile. Revoking again.");
        self->reads = 0;
        revoke_all(self, &found, result->revoked_at);
    } else {
        error_set(&error, "%s keeps being emptied or restored; stop what does that",
                  self->options.store->name);
        finish_failed(self, OUTCOME_FIXABLE, error.text);
    }
}

static void look_again(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct managed_signer *self = arg;
    self->revocation.look_started = clock_monotonic_ms();
    self->options.store->done = on_looked;
    self->options.store->read(self->options.store);
}

/* A replica's read */

/* A ring from before the revocation on record has come back from a backup or an import, or is ours because
 * the store was restored before we read it. Either counts as no ring. Every ring that is written after the
 * record repeats its time, so no `created_at`, which a wrong clock may have written, can vouch for one. */
static void discard_revoked(struct managed_signer *self, struct key_ring *found, int64_t revoked_at)
{
    if (found->generation > 0 && found->revoked_at < revoked_at) {
        LOG(LOG_LEVEL_WARN, "the key store holds revoked keys, which are not used",
            LOG_STRING("store", self->options.store->name));
        key_ring_free(found);
    }
    if (revoked_at > 0 && self->in_use.count > 0) {
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning",
                       "KEY_IMPORT_FILE: it is ignored, since the store's keys were revoked; remove it"));
        jwks_free(&self->in_use);
    }
    if (self->held.generation > 0 && self->held.revoked_at < revoked_at && found->generation == 0) {
        log_revocation(revoked_at);
        key_ring_free(&self->held);
        self->signer.keys_trusted_until = 0;
        signer_publish(&self->signer, &(struct jwks){ 0 });
    }
}

static void on_read(const struct store_result *result, void *arg)
{
    struct managed_signer *self = arg;
    struct key_store *store = self->options.store;
    OWNED_KEY_RING found = { 0 };
    struct attempt_result failure;
    struct error error;
    if (!take_ring(self, result, &found, &failure, &error)) {
        finish(self, &failure);
        return;
    }
    self->good_read_at = self->read_started;
    if (self->options.revokes) {
        revoke_all(self, &found, result->revoked_at);
        return;
    }
    discard_revoked(self, &found, result->revoked_at);
    if (found.generation > 0 && self->in_use.count > 0)
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning", "KEY_IMPORT_FILE: it is ignored, since the store has keys; remove it"));
    /* Two reads' time, in which any running replica reads too. */
    bool has_watched = self->watched_ms >= 2 * ring_read_interval_ms(self->options.period_s);
    enum caution caution = has_watched || self->loop->single_attempt ? CAUTION_NONE : result->caution;
    self->plan = key_ring_plan(&self->held, &found, caution, self->options.period_s, clock_unix_seconds(),
                               &self->planned);
    if (self->planned.generation == 0) /* so that new keys rank with those of a running replica */
        self->planned.revoked_at = result->revoked_at;
    if (self->plan.uses_found && !adopt(self, &found, &error)) {
        finish_failed(self, OUTCOME_FIXABLE, error.text);
    } else if (self->loop->single_attempt) {
        store->done = on_write_tried;
        store->write(store, NULL, 0);
    } else if (self->plan.writes) {
        write_with_new_keys(self, self->plan.new_keys);
    } else {
        error_set(&error,
                  "%s may have been emptied or restored; waiting a moment, in case a running replica writes "
                  "its keys back",
                  store->name);
        finish_with_keys(self, self->plan.waits ? &(struct attempt_result){ .outcome = OUTCOME_TRANSIENT,
                                                                            .error = error.text }
                                                : &too_slow);
    }
}

static void read_store(struct managed_signer *self)
{
    self->reads++;
    self->read_started = clock_monotonic_ms();
    if (self->good_read_at) /* a failure pauses the count, and does not start it again */
        self->watched_ms += self->read_started - self->good_read_at;
    self->good_read_at = 0;
    self->plan = (struct key_plan){ 0 };
    self->options.store->done = on_read;
    self->options.store->read(self->options.store);
}

static void check(void *arg)
{
    struct managed_signer *self = arg;
    self->reads = 0;
    read_store(self);
}

/* The rest of a signer */

static void describe(const struct signer *signer, struct text *out)
{
    const struct managed_signer *self = (const struct managed_signer *)signer;
    if (self->held.generation == 0)
        text_add_format(out, "; %s is empty, and the proxy will fill it", self->options.store->name);
    else
        text_add_format(out, "; the key %s in %s signs until %s", self->held.current.jwk.kid,
                        self->options.store->name, timestamp_format(self->held.signs_until).text);
    if (self->options.revokes && self->held.generation == 1) /* a typo in KEY_STORE would look like success */
        text_add(out, ".\nThat store was EMPTY: check that it is the one that the replicas use");
}

static void write_metrics(const struct signer *signer, struct text *out)
{
    const struct managed_signer *self = (const struct managed_signer *)signer;
    if (self->held.generation == 0)
        return;
    struct metric metric = metric_begin(out, "key_store_read_timestamp_seconds", "gauge",
                                        "When the keys were last read from their store.");
    metric_sample(&metric, NULL, (uint64_t)self->read_at_unix);
    metric = metric_begin(out, "key_rotation_due_timestamp_seconds", "gauge",
                          "When the next key is due to take over.");
    metric_sample(&metric, NULL, (uint64_t)self->held.signs_until);
}

static void destroy(struct signer *signer)
{
    struct managed_signer *self = (struct managed_signer *)signer;
    atomic_store(&self->stopping, true);
    worker_cancel(&self->worker);
    event_free(self->revocation.timer);
    free_made_keys(self);
    self->options.store->destroy(self->options.store);
    key_ring_free(&self->held);
    key_ring_free(&self->planned);
    jwks_free(&self->in_use);
    jws_signer_free(self->current);
}

const struct signer_type managed_signer_type = { .name = "managed",
                                                 .takes_claims = true,
                                                 .publishes_keys = true,
                                                 .keys_may_lag = true,
                                                 .keys_expire = true,
                                                 .mint = mint_token,
                                                 .check = check,
                                                 .destroy = destroy,
                                                 .describe = describe,
                                                 .write_metrics = write_metrics };

struct signer *managed_signer_new(struct loop *loop, const struct managed_options *options)
{
    struct managed_signer *self = memory_new(1, sizeof *self);
    self->signer.type = &managed_signer_type;
    self->options = *options;
    self->options.in_use = NULL;
    self->options.store->arg = self;
    jwks_replace(&self->in_use, options->in_use);
    self->loop = loop;
    self->revocation.timer = must_have(evtimer_new(loop->base, look_again, self));
    self->signer.longest_caching_s = (options->period_s + 2) / 3;
    self->worker = (struct worker){ .run = make_keys, .done = on_keys_made, .arg = self };
    signer_start_with(
        &self->signer, loop,
        policy_for_key_store(options->common.backoff, ring_read_interval_ms(options->period_s)));
    return &self->signer;
}
