#include "keys/revocation.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "keys/key_ring.h"

enum { LOOKS = 15, LOOKS_A_LINE = 3, LONGEST_PAUSE_MS = 1000, MAX_WRITES = 5 };

static void finish(struct revocation *self, enum outcome outcome, const char *error)
{
    dependency_finish(self->dependency, &(struct attempt_result){ .outcome = outcome, .error = error });
}

static void look_again(struct revocation *self)
{
    int64_t pause_ms = self->watch_ms / LOOKS;
    bool is_last = self->watching && self->lost_ms == 0 && self->left_ms < pause_ms;
    dependency_hurry(self->dependency, is_last ? MAX(self->left_ms, 0) : pause_ms);
    finish(self, OUTCOME_TRANSIENT, "the replicas may not have read the store");
}

static void tell_time_left(const struct revocation *self)
{
    (void)fprintf(stderr, "%s Waiting %s more for the replicas to read the store.\n", self->type->news,
                  duration_format((self->left_ms + 99) / 100 * 100).text);
}

static void restart_watch(struct revocation *self)
{
    self->left_ms = self->watch_ms;
    self->counted_until = clock_monotonic_ms();
}

static void begin_watch(struct revocation *self)
{
    self->watching = true;
    restart_watch(self);
    tell_time_left(self);
    look_again(self);
}

static void finish_write(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    if (result->conflict) {
        dependency_hurry(self->dependency, 0);
        finish(self, OUTCOME_TRANSIENT, "the store has changed");
    } else {
        finish(self, result->attempt.outcome == OUTCOME_OK ? OUTCOME_OK : OUTCOME_PERMANENT,
               result->attempt.error);
    }
}

static void on_written(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    if (result->attempt.outcome == OUTCOME_OK) {
        self->type->written(self);
        begin_watch(self);
        return;
    }
    /* The race may have been lost to a repair: until that, the replicas may have read the old keys. */
    restart_watch(self);
    finish_write(result, self);
}

static bool may_write(struct revocation *self)
{
    if (++self->writes <= MAX_WRITES)
        return true;
    struct error error;
    error_set(&error, "%s keeps %s; stop what does that", self->store->name,
              self->watching ? "being emptied or restored" : "changing while we try to write it");
    finish(self, OUTCOME_PERMANENT, error.text);
    return false;
}

static void revoke_old_keys(struct revocation *self, int64_t on_record)
{
    if (!may_write(self))
        return;
    if (self->watching)
        (void)fputs("The store was emptied or restored meanwhile. Revoking again.\n", stderr);
    OWNED_TEXT text = { 0 };
    int64_t revoked_at = 0;
    struct error error;
    if (self->type->plan(self, on_record, &text, &revoked_at, &error))
        key_store_write(self->store, text.data, revoked_at, on_written);
    else
        finish(self, OUTCOME_PERMANENT, error.text);
}

static void go_on_watching(struct revocation *self)
{
    /* A slow read is waiting too, but the last must begin after the wait. */
    self->left_ms -= self->dependency->machine.started_at - self->counted_until;
    self->counted_until = self->dependency->machine.started_at;
    if (self->left_ms > 0) {
        if (self->dependency->machine.attempts % LOOKS_A_LINE == 1)
            tell_time_left(self);
        look_again(self);
        return;
    }
    OWNED_TEXT text = { 0 };
    int64_t revoked_at = 0;
    if (self->type->conclude)
        self->type->conclude(self, &text, &revoked_at);
    if (text.length == 0)
        finish(self, OUTCOME_OK, NULL);
    else if (may_write(self))
        key_store_write(self->store, text.data, revoked_at, finish_write);
}

/* Nor can the replicas read it, so this time does not count. */
static void note_failed_read(struct revocation *self, const char *error)
{
    int64_t now = clock_monotonic_ms();
    self->lost_ms += now - self->counted_until;
    self->counted_until = now;
    if (!self->watching || self->lost_ms >= self->watch_ms) {
        finish(self, OUTCOME_PERMANENT, error);
        return;
    }
    (void)fprintf(stderr, "%s\n", error);
    look_again(self);
}

static bool is_still_waiting(struct revocation *self)
{
    if (self->waiting_since == 0) {
        self->waiting_since = clock_monotonic_ms();
        (void)fprintf(
            stderr, "%s may have been emptied or restored. Waiting for a running replica to write it back.\n",
            self->store->name);
    }
    return self->dependency->machine.started_at - self->waiting_since < self->watch_ms;
}

static void on_read(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    if (!result->found) {
        note_failed_read(self, result->attempt.error);
        return;
    }
    struct error error;
    enum revocation_finding finding = self->type->judge(self, result, &error);
    if (finding == FOUND_DAMAGE) {
        error_set(&error, "%s %s", self->store->name, error.text);
        note_failed_read(self, error.text);
    } else if (finding == FOUND_NEW_KEYS && self->watching) {
        go_on_watching(self);
    } else if (finding == FOUND_NEW_KEYS) {
        begin_watch(self);
    } else if (finding == FOUND_TOO_SOON && is_still_waiting(self)) {
        look_again(self);
    } else {
        revoke_old_keys(self, result->revoked_at);
    }
}

static void attempt(void *arg)
{
    struct revocation *self = arg;
    key_store_read(self->store, on_read);
}

void revocation_start(struct revocation *self, struct loop *loop)
{
    struct backoff backoff = { LONGEST_PAUSE_MS, LONGEST_PAUSE_MS };
    struct dependency_options options = { .kind = KIND_SIGNER,
                                          .name = "revocation",
                                          .policy = policy_for_lease(backoff),
                                          .attempt = attempt,
                                          .arg = self };
    self->store->arg = self;
    self->dependency = dependency_new(loop, &options);
}

void revocation_free(struct revocation *self)
{
    dependency_free(self->dependency);
    if (self->store)
        self->store->destroy(self->store);
}

void revocation_allow_for(struct revocation *self, int64_t period_s)
{
    self->watch_ms = MAX(self->watch_ms, ring_read_interval_ms(period_s) * 3 / 2);
}
