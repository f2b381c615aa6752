#include "keys/revocation.h"

#include <sys/param.h>

#include "base/clock.h"

enum { LOOKS = 15, LOOKS_A_LINE = 3, LONGEST_PAUSE_MS = 1000, MAX_WRITES = 5 };

static void finish(struct revocation *self, enum outcome outcome, const char *error)
{
    dependency_finish(self->dependency, &(struct attempt_result){ .outcome = outcome, .error = error });
}

static void look_again(struct revocation *self)
{
    int64_t pause_ms = self->watch_ms / LOOKS;
    dependency_hurry(self->dependency,
                     self->lost_ms == 0 && self->left_ms < pause_ms ? self->left_ms : pause_ms);
    finish(self, OUTCOME_TRANSIENT, "the replicas may not have read the new keys");
}

static void tell_time_left(const struct revocation *self)
{
    OWNED_STRING line =
        string_format("The new keys are stored. Waiting %s more for the replicas to read them.",
                      duration_format((self->left_ms + 99) / 100 * 100).text);
    self->tell_progress(line);
}

static void on_written(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    if (result->attempt.outcome == OUTCOME_OK) {
        key_ring_copy(&self->planned, &self->written);
        self->left_ms = self->watch_ms;
        self->counted_until = clock_monotonic_ms();
        tell_time_left(self);
        look_again(self);
    } else if (result->conflict) {
        dependency_hurry(self->dependency, 0);
        finish(self, OUTCOME_TRANSIENT, "the store has changed");
    } else {
        finish(self, OUTCOME_PERMANENT, result->attempt.error);
    }
}

static void revoke_all(struct revocation *self, const struct key_ring *found, int64_t on_record)
{
    struct stored_ring *stored = &self->stored;
    if (found->generation > 0) {
        stored->period_s = self->keeps_period ? key_ring_period(found) : stored->period_s;
        stored->makes_rsa = self->keeps_algorithm ? found->next.kind == KEY_RSA : stored->makes_rsa;
        self->keeps_period = self->keeps_algorithm = false; /* a later read may find an older copy */
    }
    int64_t interval_ms = ring_read_interval_ms(MAX(stored->period_s, key_ring_period(found)));
    self->watch_ms = MAX(self->watch_ms, interval_ms * 3 / 2);
    struct jwk fresh[RING_MOST_NEW_KEYS] = { { 0 } };
    atomic_bool stop = false; /* a command may block, and a signal ends it */
    if (!stored_ring_make_keys(stored, fresh, COUNT_OF(fresh), &stop)) {
        finish(self, OUTCOME_PERMANENT, "OpenSSL could not make a key");
        return;
    }
    key_ring_copy(found, &self->planned);
    self->planned.generation = MAX(found->generation, self->written.generation);
    self->planned.revoked_at = MAX(MAX(found->revoked_at, on_record), self->written.revoked_at);
    key_ring_revoke(&self->planned, fresh, stored->period_s, clock_unix_seconds());
    stored_ring_write(stored, &self->planned, on_written);
}

static void on_read(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    OWNED_KEY_RING found = { 0 };
    struct error error;
    struct attempt_result read = stored_ring_parse(&self->stored, result, &found, &error);
    bool watching = self->written.generation > 0;
    int64_t now = clock_monotonic_ms();
    if (read.outcome != OUTCOME_OK) { /* nor can the replicas read it, so this time does not count */
        self->lost_ms += now - self->counted_until;
        self->counted_until = now;
        if (!watching || self->lost_ms >= self->watch_ms) {
            finish(self, OUTCOME_PERMANENT, read.error);
            return;
        }
        self->tell_progress(read.error);
        look_again(self);
    } else if (watching && key_ring_upholds(&found, &self->written, clock_unix_seconds())) {
        key_ring_copy(&found, &self->written);
        /* A slow read is waiting too, but the last must begin after the wait. */
        self->left_ms -= self->dependency->machine.started_at - self->counted_until;
        self->counted_until = self->dependency->machine.started_at;
        if (self->left_ms <= 0) {
            finish(self, OUTCOME_OK, NULL);
            return;
        }
        if (self->dependency->machine.attempts % LOOKS_A_LINE == 1)
            tell_time_left(self);
        look_again(self);
    } else if (++self->writes > MAX_WRITES) {
        error_set(&error, "%s keeps %s; stop what does that", self->stored.store->name,
                  watching ? "being emptied or restored" : "changing while we try to write it");
        finish(self, OUTCOME_PERMANENT, error.text);
    } else {
        if (watching)
            self->tell_progress("The store was emptied or restored meanwhile. Revoking again.");
        revoke_all(self, &found, result->revoked_at);
    }
}

static void attempt(void *arg)
{
    struct revocation *self = arg;
    stored_ring_read(&self->stored, on_read);
}

void revocation_start(struct revocation *self, struct loop *loop)
{
    struct dependency_options options = { .kind = KIND_SIGNER,
                                          .name = "revocation",
                                          .policy = policy_for_lease(
                                              (struct backoff){ LONGEST_PAUSE_MS, LONGEST_PAUSE_MS }),
                                          .attempt = attempt,
                                          .arg = self };
    self->stored.store->arg = self;
    self->dependency = dependency_new(loop, &options);
}

void revocation_destroy(struct revocation *self)
{
    dependency_free(self->dependency);
    if (self->stored.store)
        self->stored.store->destroy(self->stored.store);
    key_ring_free(&self->written);
    key_ring_free(&self->planned);
}
