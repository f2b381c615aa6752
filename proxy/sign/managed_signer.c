/* Each attempt reads the store, and writes it if a step is due or something was undone. There is no leader: a
 * write that loses a race reads again. No key is used or published before it has been stored. */
#include "sign/managed_signer.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "loop/worker.h"
#include "sign/key_signer.h"

enum { LEAST_PAUSE_MS = 50 };

struct managed_signer {
    struct local_signer local;
    struct key_store *store;
    struct jwks imported; /* keys in use, to fill an empty store with */
    struct key_ring held;
    int64_t read_at_unix;
    int64_t watched_ms;   /* for how long the store has been known to work */
    int64_t read_started; /* of the last read */
    bool read_succeeded;
    bool lost_race; /* in this attempt */
    struct key_plan plan;
    struct key_ring planned;
    struct worker worker;
    atomic_bool stopping;
    struct jwk fresh[RING_MOST_NEW_KEYS]; /* the worker's while it runs, like the next */
    bool made;
};

static void log_revocation(int64_t revoked_at)
{
    LOG(LOG_LEVEL_WARN, "all earlier keys are revoked",
        LOG_STRING("revoked_at", timestamp_format(revoked_at).text));
}

static bool adopt(struct managed_signer *self, const struct key_ring *ring, struct error *error)
{
    int64_t period = self->store->period_s;
    OWNED_JWKS keys = { 0 };
    key_ring_list(ring, &keys);
    if (!same_string(ring->current.jwk.kid, self->held.current.jwk.kid)) {
        if (!local_signer_load(&self->local, &keys, timestamp_format(ring->signs_until).text, error))
            return fail(error, "%s is damaged: %s", self->store->name, error->text);
        if (ring->signs_until > clock_unix_seconds() + 2 * period)
            log_write(
                LOG_LEVEL_WARN,
                "the next rotation is further off than KEY_ROTATION; that was lowered, or a clock is wrong",
                NULL);
    }
    /* A revocation may come in the very second in which the ring was made. */
    self->local.signer.keys_since = MAX(ring->created_at, ring->revoked_at + 1);
    signer_publish(&self->local.signer, &keys);
    self->local.signer.keys_read_us = self->local.signer.dependency->started_us;
    self->local.signer.last_expiry = key_ring_last_expiry(ring, period);
    self->local.signer.keys_trusted_until = self->read_started + ring_trusted_ms(period);
    if (self->held.generation > 0 && ring->revoked_at > self->held.revoked_at)
        log_revocation(ring->revoked_at);
    jwks_free(&self->imported);
    key_ring_copy(ring, &self->held);
    self->read_at_unix = clock_unix_seconds();
    return true;
}

/* The end of an attempt */

static struct attempt_result failure(enum outcome outcome, const char *error)
{
    return (struct attempt_result){ .outcome = outcome, .error = error };
}

#define TOO_SLOW "reading the store or making a key takes too long for so short a KEY_ROTATION"

static void finish(struct managed_signer *self, struct attempt_result result)
{
    key_ring_free(&self->planned);
    self->lost_race = false;
    result.invalidates = result.outcome != OUTCOME_OK && self->held.generation == 0;
    dependency_finish(self->local.signer.dependency, &result);
}

/* For how long the held key may still sign. */
static int64_t life_ms(const struct managed_signer *self)
{
    int64_t trusted = self->local.signer.keys_trusted_until - clock_monotonic_ms();
    int64_t published = self->local.signer.last_expiry * 1000 - clock_unix_ms();
    return trusted < published ? trusted : published;
}

/* With what was read or written in hand. If that cannot sign, the attempt ends as `otherwise` says. */
static void finish_with_keys(struct managed_signer *self, struct attempt_result otherwise)
{
    int64_t pause_ms = with_jitter(ring_read_interval_ms(self->store->period_s));
    int64_t due_ms = self->held.signs_until * 1000 - clock_unix_ms();
    if (due_ms > 0 && due_ms < pause_ms)
        pause_ms = due_ms + with_jitter(LEAST_PAUSE_MS);
    struct attempt_result ok = { .outcome = OUTCOME_OK, .refresh_ms = pause_ms, .valid_ms = life_ms(self) };
    finish(self, ok.valid_ms > 0 ? ok : otherwise);
}

static void finish_unwritten(struct managed_signer *self, struct attempt_result result)
{
    if (!self->plan.uses_found || life_ms(self) <= 0) {
        finish(self, result);
        return;
    }
    LOG(result.outcome == OUTCOME_TRANSIENT ? LOG_LEVEL_WARN : LOG_LEVEL_ERROR,
        "keys not rotated; the current one signs on", LOG_STRING("error", result.error));
    finish_with_keys(self, result);
}

/* Writing */

static void attempt(void *arg);

static void on_written(const struct store_result *result, void *arg)
{
    struct managed_signer *self = arg;
    struct error error;
    if (result->conflict && !self->lost_race) { /* that is no failure: the winner's keys will do */
        self->lost_race = true;
        attempt(self);
    } else if (result->conflict) {
        error_set(&error, "%s keeps changing while we try to write it", self->store->name);
        finish_unwritten(self, failure(OUTCOME_TRANSIENT, error.text));
    } else if (result->attempt.outcome != OUTCOME_OK) {
        finish_unwritten(self, result->attempt);
    } else if (!adopt(self, &self->planned, &error)) {
        finish(self, failure(OUTCOME_FIXABLE, error.text));
    } else {
        if (self->plan.redates)
            log_write(LOG_LEVEL_WARN, "key store dated anew; a clock is wrong, or was", NULL);
        LOG(self->plan.repairs ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
            self->plan.repairs ? "key store repaired, as it had lost keys" : "key store written",
            LOG_STRING("store", self->store->name), LOG_NUMBER("generation", self->held.generation));
        finish_with_keys(self, failure(OUTCOME_TRANSIENT, TOO_SLOW));
    }
}

static void make_keys(void *arg)
{
    struct managed_signer *self = arg;
    self->made = key_store_make_keys(self->store, self->fresh, self->plan.new_keys, &self->stopping);
}

static void free_fresh_keys(struct managed_signer *self)
{
    for (size_t i = 0; i < COUNT_OF(self->fresh); i++)
        jwk_free(&self->fresh[i]);
}

/* They serve one write alone: it may take effect though its reply is lost. */
static void on_keys_made(void *arg)
{
    struct managed_signer *self = arg;
    if (!self->made) {
        finish_unwritten(self, failure(OUTCOME_FIXABLE, "OpenSSL could not make a key"));
        return;
    }
    if (self->planned.generation == 0 && self->imported.count > 0)
        key_ring_import(&self->planned, &self->imported, self->fresh, self->store->period_s,
                        clock_unix_seconds());
    else
        key_ring_advance(&self->planned, self->fresh, self->store->period_s, clock_unix_seconds());
    free_fresh_keys(self);
    key_store_write(self->store, &self->planned, on_written);
}

static void write_planned(struct managed_signer *self)
{
    struct error error;
    self->worker = (struct worker){ .run = make_keys, .done = on_keys_made, .arg = self };
    if (self->plan.new_keys == 0)
        key_store_write(self->store, &self->planned, on_written);
    else if (!worker_start(&self->worker, self->local.signer.dependency->loop->base, &error))
        finish_unwritten(self, failure(OUTCOME_TRANSIENT, error.text));
}

static void on_write_tried(const struct store_result *result, void *arg)
{
    finish(arg, result->attempt);
}

/* Reading */

/* A ring from before the revocation on record has come back from a backup or an import, or is ours because
 * the store was restored before we read it. Either counts as no ring. Every ring that is written after the
 * record repeats its time, so no `created_at`, which a wrong clock may have written, can vouch for one. */
static void discard_revoked(struct managed_signer *self, struct key_ring *found, int64_t revoked_at)
{
    if (found->generation > 0 && found->revoked_at < revoked_at) {
        LOG(LOG_LEVEL_WARN, "the key store holds revoked keys, which are not used",
            LOG_STRING("store", self->store->name));
        key_ring_free(found);
    }
    if (revoked_at > 0 && self->imported.count > 0) {
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning",
                       "KEY_IMPORT_FILE: it is ignored, since the store's keys were revoked; remove it"));
        jwks_free(&self->imported);
    }
    if (self->held.generation > 0 && self->held.revoked_at < revoked_at && found->generation == 0) {
        log_revocation(revoked_at);
        key_ring_free(&self->held);
        self->local.signer.keys_trusted_until = 0;
        signer_publish(&self->local.signer, &(struct jwks){ 0 });
    }
}

static void on_read(const struct store_result *result, void *arg)
{
    struct managed_signer *self = arg;
    struct key_store *store = self->store;
    struct key_ring *found = result->found;
    struct error error;
    self->read_succeeded = found != NULL;
    if (!found) {
        finish(self, result->attempt);
        return;
    }
    discard_revoked(self, found, result->revoked_at);
    if (found->generation > 0 && self->imported.count > 0)
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning", "KEY_IMPORT_FILE: it is ignored, since the store has keys; remove it"));
    /* Two reads' time, in which any running replica reads too. */
    bool has_watched = self->watched_ms >= 2 * ring_read_interval_ms(self->store->period_s);
    bool only_checking = self->local.signer.dependency->loop->single_attempt;
    self->plan = key_ring_plan(&self->held, found, has_watched || only_checking ? RISK_NONE : result->risk,
                               self->store->period_s, clock_unix_seconds(), &self->planned);
    if (self->planned.generation == 0) /* so that new keys rank with those of a running replica */
        self->planned.revoked_at = result->revoked_at;
    if (self->plan.uses_found && !adopt(self, found, &error)) {
        finish(self, failure(OUTCOME_FIXABLE, error.text));
    } else if (only_checking) {
        key_store_write(store, NULL, on_write_tried);
    } else if (self->plan.writes) {
        write_planned(self);
    } else {
        error_set(&error,
                  "%s may have been emptied or restored; waiting a moment, in case a running replica writes "
                  "its keys back",
                  store->name);
        finish_with_keys(self, failure(OUTCOME_TRANSIENT, self->plan.waits ? error.text : TOO_SLOW));
    }
}

static void attempt(void *arg)
{
    struct managed_signer *self = arg;
    int64_t now = clock_monotonic_ms();
    if (self->read_succeeded) /* a failure pauses the count, and does not start it again */
        self->watched_ms += now - self->read_started;
    self->read_started = now;
    key_store_read(self->store, on_read);
}

static void describe(const struct signer *signer, struct text *out)
{
    const struct managed_signer *self = (const struct managed_signer *)signer;
    if (self->held.generation == 0)
        text_add_format(out, "; %s is empty, and the proxy will fill it", self->store->name);
    else
        text_add_format(out, "; the key %s in %s signs until %s", self->held.current.jwk.kid,
                        self->store->name, timestamp_format(self->held.signs_until).text);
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
    free_fresh_keys(self);
    self->store->destroy(self->store);
    key_ring_free(&self->held);
    key_ring_free(&self->planned);
    jwks_free(&self->imported);
    jws_signer_free(self->local.current);
}

const struct signer_type managed_signer_type = { .name = "managed",
                                                 .takes_claims = true,
                                                 .publishes_keys = true,
                                                 .keys_may_lag = true,
                                                 .keys_expire = true,
                                                 .mint = local_signer_mint,
                                                 .check = attempt,
                                                 .destroy = destroy,
                                                 .describe = describe,
                                                 .write_metrics = write_metrics };

struct signer *managed_signer_new(struct loop *loop, struct key_store *store, struct jwks *imported,
                                  const struct signer_options *common)
{
    struct managed_signer *self = memory_new(1, sizeof *self);
    struct signer *signer = &self->local.signer;
    signer->type = &managed_signer_type;
    signer->longest_caching_s = (store->period_s + 2) / 3;
    self->local.typ = common->typ;
    signer_start_with(signer, loop, store->name,
                      policy_for_key_store(common->backoff, ring_read_interval_ms(store->period_s)));
    self->store = store;
    store->arg = self;
    jwks_replace(&self->imported, imported);
    return signer;
}
