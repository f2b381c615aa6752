#include "loop/dependency.h"

#include <event2/util.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/time_text.h"
#include "base/timer.h"

const char *dependency_kind_name(enum dependency_kind kind)
{
    static const char *const names[] = {
        [KIND_METADATA] = "metadata", [KIND_SIGNER] = "signer", [KIND_ISSUER] = "issuer"
    };
    return names[kind];
}

static void arm_timer(struct driver *driver)
{
    int64_t now = clock_monotonic_ms();
    int64_t next = dependency_next_event(&driver->machine, now);
    if (next == DEPENDENCY_NEVER) {
        event_del(driver->timer);
        return;
    }
    timer_start(driver->timer, next - now);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct driver *driver = arg;
    dependency_advance(&driver->machine, clock_monotonic_ms());
    arm_timer(driver);
    supervisor_announce_change(driver->supervisor); /* a grace may have run out */
}

static void start_attempt(void *arg)
{
    struct driver *driver = arg;
    driver->started_us = clock_monotonic_us();
    LOG(LOG_LEVEL_DEBUG, "trying dependency", LOG_STRING("dependency", driver->name),
        LOG_NUMBER("attempt", driver->machine.attempts));
    driver->attempt(driver->arg);
}

static void log_result(void *arg, const struct attempt_result *result, enum dependency_state before)
{
    const struct driver *driver = arg;
    const struct dependency *machine = &driver->machine;
    const char *name = driver->name;
    const char *issuer = driver->kind == KIND_ISSUER ? name : NULL;
    if (result->outcome == OUTCOME_OK) {
        bool news = before != DEPENDENCY_READY;
        LOG(news ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, news ? "dependency ready" : "dependency refreshed",
            LOG_STRING("dependency", name), LOG_STRING("issuer", issuer),
            LOG_NUMBER("attempt", machine->attempts));
    } else if (!machine->failed) { /* whoever ends the process says why, last */
        bool timed = machine->next_attempt != DEPENDENCY_NEVER;
        int64_t left = timed ? machine->next_attempt - clock_monotonic_ms() : 0;
        struct time_text delay = duration_format(left > 0 ? left : 0);
        LOG(result->outcome == OUTCOME_TRANSIENT ? LOG_LEVEL_WARN : LOG_LEVEL_ERROR,
            machine->resolved ? "dependency failing" : "waiting for dependency",
            LOG_STRING("dependency", name), LOG_STRING("issuer", issuer),
            LOG_NUMBER("attempt", machine->attempts), LOG_STRING("error", machine->error),
            LOG_STRING("next_delay", timed ? delay.text : "on demand"));
    }
}

static uint32_t jitter(void)
{
    uint32_t random = 0;
    evutil_secure_rng_get_bytes(&random, sizeof random);
    return random;
}

struct driver *driver_new(struct supervisor *supervisor, const struct driver_options *options)
{
    struct driver *driver = memory_new(1, sizeof *driver);
    driver->name = string_copy(options->name);
    driver->kind = options->kind;
    driver->gates_readiness = options->gates_readiness;
    driver->attempt = options->attempt;
    driver->arg = options->arg;
    driver->supervisor = supervisor;
    driver->timer = must_have(evtimer_new(supervisor->base, on_timer, driver));
    struct dependency_policy policy = options->policy;
    if (supervisor->single_attempt)
        policy.max_attempts = 1;
    struct dependency_hooks hooks = { start_attempt, log_result, jitter, driver };
    dependency_init(&driver->machine, &policy, &hooks, clock_monotonic_ms());
    TAILQ_INSERT_TAIL(&supervisor->drivers, driver, link);
    arm_timer(driver);
    return driver;
}

void driver_free(struct driver *driver)
{
    if (!driver)
        return;
    TAILQ_REMOVE(&driver->supervisor->drivers, driver, link); /* first: its waiters no longer need it */
    driver_stop(driver);
    event_free(driver->timer);
    memory_free(driver->name);
    memory_free(driver);
}

void driver_finish(struct driver *driver, const struct attempt_result *result)
{
    driver->outcomes[result->outcome]++;
    histogram_observe(&driver->durations, clock_monotonic_us() - driver->started_us);
    dependency_finish(&driver->machine, result, clock_monotonic_ms());
    arm_timer(driver);
    supervisor_announce_change(driver->supervisor);
}

void driver_observe(struct driver *driver, const struct attempt_result *result)
{
    enum dependency_state before = dependency_state(&driver->machine);
    dependency_observe(&driver->machine, result, clock_monotonic_ms());
    if (result->outcome == OUTCOME_OK && before == DEPENDENCY_READY)
        return;
    arm_timer(driver);
    supervisor_announce_change(driver->supervisor);
}

bool driver_await(struct driver *driver, struct dependency_waiter *waiter)
{
    if (!dependency_await(&driver->machine, waiter, clock_monotonic_ms()))
        return false;
    arm_timer(driver);
    return true;
}

void driver_stop(struct driver *driver)
{
    dependency_stop(&driver->machine);
}

bool driver_usable(const struct driver *driver)
{
    return dependency_usable(&driver->machine, clock_monotonic_ms());
}

const char *driver_cause(const struct driver *driver)
{
    return driver->machine.failing ? driver->machine.error : "the first attempt has not ended yet";
}

int driver_retry_after(const struct driver *driver)
{
    const struct dependency *machine = &driver->machine;
    int64_t turn = machine->next_force > machine->hold_until ? machine->next_force : machine->hold_until;
    int64_t wait_ms = turn - clock_monotonic_ms();
    return wait_ms > 0 ? (int)((wait_ms + 999) / 1000) : 1;
}
