#include "keys/ring_keeper.h"

#include "base/clock.h"
#include "base/log.h"

enum { LEAST_PAUSE_MS = 50 };

static void log_revocation(int64_t revoked_at)
{
    LOG(LOG_LEVEL_WARN, "all earlier keys are revoked",
        LOG_STRING("revoked_at", timestamp_format(revoked_at).text));
}

static bool adopt(struct ring_keeper *self, const struct key_ring *ring, struct error *error)
{
    int64_t trusted_until = self->read_started + ring_trusted_ms(self->stored.period_s);
    if (!self->use(self->arg, ring, trusted_until, error))
        return fail(error, "%s is damaged: %s", self->stored.store->name, error->text);
    if (self->held.generation > 0 && ring->revoked_at > self->held.revoked_at)
        log_revocation(ring->revoked_at);
    jwks_free(&self->imported);
    key_ring_copy(ring, &self->held);
    self->trusted_until = trusted_until;
    self->read_at_unix = clock_unix_seconds();
    return true;
}

/* The end of an attempt */

static struct attempt_result failure(enum outcome outcome, const char *error)
{
    return (struct attempt_result){ .outcome = outcome, .error = error };
}

#define TOO_SLOW "reading the store or making a key takes too long for so short a KEY_ROTATION"

static void finish(struct ring_keeper *self, struct attempt_result result)
{
    key_ring_free(&self->planned);
    self->lost_race = false;
    result.invalidates = result.outcome != OUTCOME_OK && self->held.generation == 0;
    dependency_finish(self->dependency, &result);
}

/* For how long the held key may still sign. */
static int64_t life_ms(const struct ring_keeper *self)
{
    int64_t trusted = self->trusted_until - clock_monotonic_ms();
    int64_t published = key_ring_last_expiry(&self->held, self->stored.period_s) * 1000 - clock_unix_ms();
    return trusted < published ? trusted : published;
}

/* With what was read or written in hand. If that cannot sign, the attempt ends as `otherwise` says. */
static void finish_with_keys(struct ring_keeper *self, struct attempt_result otherwise)
{
    int64_t pause_ms = with_jitter(ring_read_interval_ms(self->stored.period_s));
    int64_t due_ms = self->held.signs_until * 1000 - clock_unix_ms();
    if (due_ms > 0 && due_ms < pause_ms)
        pause_ms = due_ms + with_jitter(LEAST_PAUSE_MS);
    struct attempt_result ok = { .outcome = OUTCOME_OK, .refresh_ms = pause_ms, .valid_ms = life_ms(self) };
    finish(self, ok.valid_ms > 0 ? ok : otherwise);
}

static void finish_unwritten(struct ring_keeper *self, struct attempt_result result)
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

static void on_written(const struct store_result *result, void *arg)
{
    struct ring_keeper *self = arg;
    struct error error;
    if (result->conflict && !self->lost_race) { /* that is no failure: the winner's keys will do */
        self->lost_race = true;
        ring_keeper_attempt(self);
    } else if (result->conflict) {
        error_set(&error, "%s keeps changing while we try to write it", self->stored.store->name);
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
            LOG_STRING("store", self->stored.store->name), LOG_NUMBER("generation", self->held.generation));
        finish_with_keys(self, failure(OUTCOME_TRANSIENT, TOO_SLOW));
    }
}

static void make_keys(void *arg)
{
    struct ring_keeper *self = arg;
    self->made = stored_ring_make_keys(&self->stored, self->fresh, self->plan.new_keys, &self->stopping);
}

static void free_fresh_keys(struct ring_keeper *self)
{
    for (size_t i = 0; i < COUNT_OF(self->fresh); i++)
        jwk_free(&self->fresh[i]);
}

/* They serve one write alone: it may take effect though its reply is lost. */
static void on_keys_made(void *arg)
{
    struct ring_keeper *self = arg;
    if (!self->made) {
        finish_unwritten(self, failure(OUTCOME_FIXABLE, "OpenSSL could not make a key"));
        return;
    }
    if (self->planned.generation == 0 && self->imported.count > 0)
        key_ring_import(&self->planned, &self->imported, self->fresh, self->stored.period_s,
                        clock_unix_seconds());
    else
        key_ring_advance(&self->planned, self->fresh, self->stored.period_s, clock_unix_seconds());
    free_fresh_keys(self);
    stored_ring_write(&self->stored, &self->planned, on_written);
}

static void write_planned(struct ring_keeper *self)
{
    struct error error;
    self->worker = (struct worker){ .run = make_keys, .done = on_keys_made, .arg = self };
    if (self->plan.new_keys == 0)
        stored_ring_write(&self->stored, &self->planned, on_written);
    else if (!worker_start(&self->worker, self->dependency->loop->base, &error))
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
static void discard_revoked(struct ring_keeper *self, struct key_ring *found, int64_t revoked_at)
{
    if (found->generation > 0 && found->revoked_at < revoked_at) {
        LOG(LOG_LEVEL_WARN, "the key store holds revoked keys, which are not used",
            LOG_STRING("store", self->stored.store->name));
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
        self->trusted_until = 0;
        self->use(self->arg, &self->held, 0, &(struct error){ "" });
    }
}

static void on_read(const struct store_result *result, void *arg)
{
    struct ring_keeper *self = arg;
    struct key_store *store = self->stored.store;
    OWNED_KEY_RING found = { 0 };
    struct error error;
    struct attempt_result read = stored_ring_parse(&self->stored, result, &found, &error);
    self->read_succeeded = read.outcome == OUTCOME_OK;
    if (!self->read_succeeded) {
        finish(self, read);
        return;
    }
    discard_revoked(self, &found, result->revoked_at);
    if (found.generation > 0 && self->imported.count > 0)
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning", "KEY_IMPORT_FILE: it is ignored, since the store has keys; remove it"));
    /* Two reads' time, in which any running replica reads too. */
    bool has_watched = self->watched_ms >= 2 * ring_read_interval_ms(self->stored.period_s);
    bool only_checking = self->dependency->loop->single_attempt;
    self->plan = key_ring_plan(&self->held, &found, has_watched || only_checking ? RISK_NONE : result->risk,
                               self->stored.period_s, clock_unix_seconds(), &self->planned);
    if (self->planned.generation == 0) /* so that new keys rank with those of a running replica */
        self->planned.revoked_at = result->revoked_at;
    if (self->plan.uses_found && !adopt(self, &found, &error)) {
        finish(self, failure(OUTCOME_FIXABLE, error.text));
    } else if (only_checking) {
        store->done = on_write_tried;
        store->write(store, NULL, 0);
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

void ring_keeper_attempt(struct ring_keeper *self)
{
    int64_t now = clock_monotonic_ms();
    if (self->read_succeeded) /* a failure pauses the count, and does not start it again */
        self->watched_ms += now - self->read_started;
    self->read_started = now;
    self->stored.store->arg = self;
    stored_ring_read(&self->stored, on_read);
}

void ring_keeper_destroy(struct ring_keeper *self)
{
    atomic_store(&self->stopping, true);
    worker_cancel(&self->worker);
    free_fresh_keys(self);
    self->stored.store->destroy(self->stored.store);
    key_ring_free(&self->held);
    key_ring_free(&self->planned);
    jwks_free(&self->imported);
}
