/* Each attempt writes the store if a step is due or something was undone. No key is used or published before
 * it has been stored. */
#include "sign/managed_signer.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "keys/fresh_keys.h"
#include "keys/key_ring_json.h"
#include "keys/store_cycle.h"
#include "loop/worker.h"
#include "sign/key_signer.h"

enum { LEAST_PAUSE_MS = 50 };

struct managed_signer {
    struct local_signer local;
    struct store_cycle cycle;
    bool makes_rsa;
    struct jwks imported; /* keys in use, to fill an empty store with */
    struct key_ring held;
    int64_t read_at_unix;
    struct key_ring found; /* these three: in this attempt */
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
    int64_t period = self->cycle.store->period_s;
    OWNED_JWKS keys = { 0 };
    key_ring_list(ring, &keys);
    if (!same_string(ring->current.jwk.kid, self->held.current.jwk.kid)) {
        if (!local_signer_load(&self->local, &keys, timestamp_format(ring->signs_until).text, error))
            return fail(error, "%s is damaged: %s", self->cycle.store->name, error->text);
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
    self->local.signer.keys_trusted_until = self->cycle.read_started + ring_trusted_ms(period);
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
    key_ring_free(&self->found);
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
    int64_t pause_ms = with_jitter(ring_read_interval_ms(self->cycle.store->period_s));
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

static void finish_written(struct managed_signer *self)
{
    struct error error;
    if (!adopt(self, &self->planned, &error)) {
        finish(self, failure(OUTCOME_FIXABLE, error.text));
        return;
    }
    if (self->plan.redates)
        log_write(LOG_LEVEL_WARN, "key store dated anew; a clock is wrong, or was", NULL);
    LOG(self->plan.repairs ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
        self->plan.repairs ? "key store repaired, as it had lost keys" : "key store written",
        LOG_STRING("store", self->cycle.store->name), LOG_NUMBER("generation", self->held.generation));
    finish_with_keys(self, failure(OUTCOME_TRANSIENT, TOO_SLOW));
}

static void end_attempt(void *arg, enum store_end end, struct attempt_result result)
{
    if (end == STORE_UNUSED)
        finish(arg, result);
    else if (end == STORE_WRITTEN)
        finish_written(arg);
    else if (end == STORE_UNWRITTEN)
        finish_unwritten(arg, result);
    else
        finish_with_keys(arg, end == STORE_WAITED ? result : failure(OUTCOME_TRANSIENT, TOO_SLOW));
}

/* Writing */

static void store_planned(struct managed_signer *self)
{
    OWNED_TEXT text = { 0 };
    key_ring_write(&self->planned, &text);
    store_cycle_write(&self->cycle, &text, self->planned.revoked_at);
}

static void make_keys(void *arg)
{
    struct managed_signer *self = arg;
    self->made = fresh_keys_make(self->makes_rsa, self->fresh, self->plan.new_keys, &self->stopping);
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
        key_ring_import(&self->planned, &self->imported, self->fresh, self->cycle.store->period_s,
                        clock_unix_seconds());
    else
        key_ring_advance(&self->planned, self->fresh, self->cycle.store->period_s, clock_unix_seconds());
    free_fresh_keys(self);
    store_planned(self);
}

static void write_planned(void *arg)
{
    struct managed_signer *self = arg;
    struct error error;
    self->worker = (struct worker){ .run = make_keys, .done = on_keys_made, .arg = self };
    if (self->plan.new_keys == 0)
        store_planned(self);
    else if (!worker_start(&self->worker, self->local.signer.dependency->loop->base, &error))
        finish_unwritten(self, failure(OUTCOME_TRANSIENT, error.text));
}

/* Reading */

static bool parse(void *arg, const struct text *text, struct store_copies *copies, struct error *error)
{
    struct managed_signer *self = arg;
    key_ring_free(&self->found);
    bool ok = key_ring_parse(text, &self->found, error);
    copies->found = self->found.generation > 0 ? self->found.revoked_at : STORE_NO_COPY;
    copies->held = self->held.generation > 0 ? self->held.revoked_at : STORE_NO_COPY;
    return ok;
}

static void discard_revoked(struct managed_signer *self, const struct store_reading *reading)
{
    if (reading->found_is_revoked)
        key_ring_free(&self->found);
    if (reading->revoked_at > 0 && self->imported.count > 0) {
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning",
                       "KEY_IMPORT_FILE: it is ignored, since the store's keys were revoked; remove it"));
        jwks_free(&self->imported);
    }
    if (reading->held_is_revoked) {
        log_revocation(reading->revoked_at);
        key_ring_free(&self->held);
        self->local.signer.keys_trusted_until = 0;
        signer_publish(&self->local.signer, &(struct jwks){ 0 });
    }
}

static enum store_step plan(void *arg, const struct store_reading *reading, struct error *error)
{
    struct managed_signer *self = arg;
    discard_revoked(self, reading);
    if (self->found.generation > 0 && self->imported.count > 0)
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning", "KEY_IMPORT_FILE: it is ignored, since the store has keys; remove it"));
    self->plan = key_ring_plan(&self->held, &self->found, reading->risk, self->cycle.store->period_s,
                               clock_unix_seconds(), &self->planned);
    if (self->planned.generation == 0) /* so that new keys rank with those of a running replica */
        self->planned.revoked_at = reading->revoked_at;
    if (self->plan.uses_found && !adopt(self, &self->found, error))
        return STORE_FAIL;
    return self->plan.writes ? STORE_WRITE : self->plan.waits ? STORE_WAIT : STORE_KEEP;
}

static void attempt(void *arg)
{
    store_cycle_start(&((struct managed_signer *)arg)->cycle);
}

static void describe(const struct signer *signer, struct text *out)
{
    const struct managed_signer *self = (const struct managed_signer *)signer;
    if (self->held.generation == 0)
        text_add_format(out, "; %s is empty, and the proxy will fill it", self->cycle.store->name);
    else
        text_add_format(out, "; the key %s in %s signs until %s", self->held.current.jwk.kid,
                        self->cycle.store->name, timestamp_format(self->held.signs_until).text);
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
    self->cycle.store->destroy(self->cycle.store);
    key_ring_free(&self->held);
    key_ring_free(&self->found);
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

struct signer *managed_signer_new(struct loop *loop, struct key_store *store, bool makes_rsa,
                                  struct jwks *imported, const struct signer_options *common)
{
    struct managed_signer *self = memory_new(1, sizeof *self);
    struct signer *signer = &self->local.signer;
    signer->type = &managed_signer_type;
    signer->longest_caching_s = (store->period_s + 2) / 3;
    self->local.typ = common->typ;
    signer_start_with(signer, loop, store->name,
                      policy_for_key_store(common->backoff, ring_read_interval_ms(store->period_s)));
    static const struct store_user user = { parse, plan, write_planned, end_attempt };
    self->cycle = (struct store_cycle){
        .store = store, .user = &user, .arg = self, .only_checking = loop->single_attempt
    };
    self->makes_rsa = makes_rsa;
    jwks_replace(&self->imported, imported);
    return signer;
}
