#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/app.h"
#include "cli/command.h"

enum { LOOKS = 15, LOOKS_A_LINE = 3, LONGEST_PAUSE_MS = 1000, MAX_WRITES = 5 };

/* A dependency: each attempt is one read, and one write if the new keys are not there. It is resolved once
 * they have lasted for long enough that the replicas have read them. */
struct revocation {
    struct key_store *store;
    bool keeps_period; /* these two: as the store has it, for the command may lack the server's settings */
    bool keeps_algorithm;
    struct dependency *dependency;
    struct key_ring written; /* empty until the new keys are stored */
    struct key_ring planned;
    unsigned writes;
    int64_t watch_ms; /* for how long the new keys must last */
    int64_t left_ms;  /* of that, at `counted_until` */
    int64_t lost_ms;  /* to reads that failed */
    int64_t counted_until;
};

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
    (void)fprintf(stderr, "The new keys are stored. Waiting %s more for the replicas to read them.\n",
                  duration_format((self->left_ms + 99) / 100 * 100).text);
}

static void on_written(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    /* Also after a race that was lost to a repair: until that, the replicas may have read the old keys. */
    self->left_ms = self->watch_ms;
    self->counted_until = clock_monotonic_ms();
    if (result->attempt.outcome == OUTCOME_OK) {
        key_ring_copy(&self->planned, &self->written);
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
    struct key_store *store = self->store;
    if (found->generation > 0) {
        store->period_s = self->keeps_period ? key_ring_period(found) : store->period_s;
        store->makes_rsa = self->keeps_algorithm ? found->next.kind == KEY_RSA : store->makes_rsa;
        self->keeps_period = self->keeps_algorithm = false; /* a later read may find an older copy */
    }
    int64_t interval_ms = ring_read_interval_ms(MAX(store->period_s, key_ring_period(found)));
    self->watch_ms = MAX(self->watch_ms, interval_ms * 3 / 2);
    struct jwk fresh[RING_MOST_NEW_KEYS] = { { 0 } };
    atomic_bool stop = false; /* a command may block, and a signal ends it */
    if (!key_store_make_keys(store, fresh, COUNT_OF(fresh), &stop)) {
        finish(self, OUTCOME_PERMANENT, "OpenSSL could not make a key");
        return;
    }
    key_ring_copy(found, &self->planned);
    self->planned.generation = MAX(found->generation, self->written.generation);
    self->planned.revoked_at = MAX(MAX(found->revoked_at, on_record), self->written.revoked_at);
    key_ring_revoke(&self->planned, fresh, store->period_s, clock_unix_seconds());
    key_store_write(store, &self->planned, on_written);
}

static void on_read(const struct store_result *result, void *arg)
{
    struct revocation *self = arg;
    const struct key_ring *found = result->found;
    bool watching = self->written.generation > 0;
    int64_t now = clock_monotonic_ms();
    if (!found) { /* nor can the replicas read it, so this time does not count */
        self->lost_ms += now - self->counted_until;
        self->counted_until = now;
        if (!watching || self->lost_ms >= self->watch_ms) {
            finish(self, OUTCOME_PERMANENT, result->attempt.error);
            return;
        }
        (void)fprintf(stderr, "%s\n", result->attempt.error);
        look_again(self);
    } else if (watching && key_ring_upholds(found, &self->written, clock_unix_seconds())) {
        key_ring_copy(found, &self->written);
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
        struct error error;
        error_set(&error, "%s keeps %s; stop what does that", self->store->name,
                  watching ? "being emptied or restored" : "changing while we try to write it");
        finish(self, OUTCOME_PERMANENT, error.text);
    } else {
        if (watching)
            (void)fputs("The store was emptied or restored meanwhile. Revoking again.\n", stderr);
        revoke_all(self, found, result->revoked_at);
    }
}

static void attempt(void *arg)
{
    struct revocation *self = arg;
    key_store_read(self->store, on_read);
}

static void revocation_free(struct revocation *self)
{
    dependency_free(self->dependency);
    if (self->store)
        self->store->destroy(self->store);
    key_ring_free(&self->written);
    key_ring_free(&self->planned);
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    if (!settings_take_switch(settings, arguments, "--revoke"))
        settings_add_error(
            settings, "--revoke",
            "it is missing; keys rotate by themselves, and this command is for a leak: it makes "
            "every token in use invalid");
    if (!SETTING_GIVEN(settings, KEY_STORE))
        settings_add_error(settings, "KEY_STORE", "it is missing; only managed keys can be rotated here");
    else if (!key_store_secret(SETTING_TEXT(settings, KEY_STORE)) &&
             access(SETTING_TEXT(settings, KEY_STORE), F_OK) != 0)
        settings_add_error(settings, "KEY_STORE", "%s; name the file that the replicas use", strerror(errno));
    app_begin(&app, settings);
    CLEANUP(revocation_free) struct revocation revocation = { 0 };
    revocation.keeps_period = !SETTING_GIVEN(settings, KEY_ROTATION);
    revocation.keeps_algorithm = !SETTING_GIVEN(settings, KEY_ALGORITHM);
    struct error error;
    if (settings->errors.count == 0 && !(revocation.store = open_key_store(settings, &app.loop, &error)))
        settings_add_error(settings, "KEY_STORE", "%s", error.text);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    struct backoff backoff = { LONGEST_PAUSE_MS, LONGEST_PAUSE_MS };
    struct dependency_options options = { .kind = KIND_SIGNER,
                                          .name = "revocation",
                                          .policy = policy_for_lease(backoff),
                                          .attempt = attempt,
                                          .arg = &revocation };
    revocation.dependency = dependency_new(&app.loop, &options);
    revocation.store->arg = &revocation;
    app_try_once(&app);
    const struct key_ring *ring = &revocation.written;
    if (!revocation.dependency->machine.resolved) {
        (void)fprintf(stderr, "%s, so run this again: %s\n",
                      ring->generation > 0 ? "the new keys were stored, but not confirmed"
                                           : "the keys may not have been replaced",
                      dependency_cause(revocation.dependency));
        return EXIT_FAILED;
    }
    printf("Every key is replaced; the key %s in %s signs until %s.\n", ring->current.jwk.kid,
           revocation.store->name, timestamp_format(ring->signs_until).text);
    if (ring->generation == 1) /* a typo in KEY_STORE would look like success */
        puts("That store was EMPTY: check that it is the one that the replicas use.");
    puts("The replicas have had time to follow. A service that verifies tokens by itself must fetch the "
         "key set again.");
    if (SETTING_GIVEN(settings, KEY_IMPORT_FILE))
        puts("Remove KEY_IMPORT_FILE now: its keys would return if the store were ever made anew.");
    return EXIT_CLEAN;
}

const struct command rotate_command = {
    .name = "rotate",
    .arguments = "--revoke [--SETTING VALUE]...",
    .summary = "Replace every managed key at once, after a leak.",
    .help = "Keys rotate by themselves, so this is only for an emergency. Run it with the settings of\n"
            "the server. Unless they are set, the period and the algorithm stay those of the store.\n"
            "\n"
            "  --revoke   Confirm that every token in use is to become invalid.\n"
            "\n"
            "It watches the store for up to 15 s, and revokes again if that is emptied or restored.\n"
            "It exits 0 once the new keys have outlasted the replicas' reads, 1 if they may not have,\n"
            "and 2 for a configuration error. It is safe to run again.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy rotate --revoke --key-store keys.json",
    .settings = (const enum setting_id[]){ SETTING_KEY_STORE, SETTING_KEY_ROTATION, SETTING_KEY_ALGORITHM,
                                           SETTING_COUNT },
    .run = run,
};
