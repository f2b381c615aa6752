#include "keys/store_cycle.h"

#include "base/clock.h"
#include "base/log.h"
#include "keys/key_ring.h"

static void end_with(struct store_cycle *cycle, enum store_end end, enum outcome outcome, const char *error)
{
    cycle->user->end(cycle->arg, end, (struct attempt_result){ .outcome = outcome, .error = error });
}

static void on_write_tried(const struct store_result *result, void *arg)
{
    struct store_cycle *cycle = arg;
    cycle->user->end(cycle->arg, STORE_UNUSED, result->attempt);
}

/* A copy from before the revocation on record has come back from a backup or an import, or is ours because
 * the store was restored before we read it. Either counts as no copy. Every copy that is written after the
 * record repeats its time, so no `created_at`, which a wrong clock may have written, can vouch for one. */
static struct store_reading judge(const struct store_cycle *cycle, const struct store_result *result,
                                  struct store_copies copies)
{
    int64_t on_record = result->revoked_at;
    bool has_watched =
        cycle->only_checking || cycle->watched_ms >= 2 * ring_read_interval_ms(cycle->store->period_s);
    return (struct store_reading){
        .revoked_at = on_record,
        .found_is_revoked = copies.found != STORE_NO_COPY && copies.found < on_record,
        .held_is_revoked =
            copies.held != STORE_NO_COPY && copies.held < on_record && copies.found < on_record,
        .has_watched = has_watched,
        .risk = has_watched ? RISK_NONE : result->risk,
    };
}

static void on_read(const struct store_result *result, void *arg)
{
    struct store_cycle *cycle = arg;
    struct key_store *store = cycle->store;
    struct store_copies copies;
    struct error error;
    cycle->read_succeeded = result->found && cycle->user->parse(cycle->arg, result->found, &copies, &error);
    if (!result->found) {
        cycle->user->end(cycle->arg, STORE_UNUSED, result->attempt);
        return;
    }
    if (!cycle->read_succeeded) {
        error_set(&error, "%s %s", store->name, error.text);
        end_with(cycle, STORE_UNUSED, OUTCOME_FIXABLE, error.text);
        return;
    }
    struct store_reading reading = judge(cycle, result, copies);
    if (reading.found_is_revoked)
        LOG(LOG_LEVEL_WARN,
            store->use == STORE_OF_CA ? "the CA store holds a revoked CA, which is not used"
                                      : "the key store holds revoked keys, which are not used",
            LOG_STRING("store", store->name));
    enum store_step step = cycle->user->plan(cycle->arg, &reading, &error);
    if (step == STORE_FAIL) {
        end_with(cycle, STORE_UNUSED, OUTCOME_FIXABLE, error.text);
    } else if (cycle->only_checking) {
        key_store_write(store, NULL, 0, on_write_tried);
    } else if (step == STORE_WRITE) {
        cycle->user->write(cycle->arg);
    } else if (step == STORE_WAIT) {
        error_set(&error,
                  "%s may have been emptied or restored; waiting a moment, in case a running replica writes "
                  "its %s back",
                  store->name, store->use == STORE_OF_CA ? "CA" : "keys");
        end_with(cycle, STORE_WAITED, OUTCOME_TRANSIENT, error.text);
    } else {
        end_with(cycle, STORE_KEPT, OUTCOME_OK, NULL);
    }
}

static void read_store(struct store_cycle *cycle)
{
    int64_t now = clock_monotonic_ms();
    if (cycle->read_succeeded) /* a failure pauses the count, and does not start it again */
        cycle->watched_ms += now - cycle->read_started;
    cycle->read_started = now;
    key_store_read(cycle->store, on_read);
}

void store_cycle_start(struct store_cycle *cycle)
{
    cycle->store->arg = cycle;
    cycle->lost_race = false;
    read_store(cycle);
}

static void on_written(const struct store_result *result, void *arg)
{
    struct store_cycle *cycle = arg;
    struct error error;
    if (result->conflict && !cycle->lost_race) { /* that is no failure: the winner's keys will do */
        cycle->lost_race = true;
        read_store(cycle);
    } else if (result->conflict) {
        error_set(&error, "%s keeps changing while we try to write it", cycle->store->name);
        end_with(cycle, STORE_UNWRITTEN, OUTCOME_TRANSIENT, error.text);
    } else {
        cycle->user->end(cycle->arg, result->attempt.outcome == OUTCOME_OK ? STORE_WRITTEN : STORE_UNWRITTEN,
                         result->attempt);
    }
}

void store_cycle_write(struct store_cycle *cycle, const struct text *contents, int64_t revoked_at)
{
    key_store_write(cycle->store, contents->data, revoked_at, on_written);
}
