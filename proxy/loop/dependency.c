#include "loop/dependency.h"

#include <event2/util.h>

#include "base/clock.h"
#include "base/log.h"

const struct dependency_traits dependency_traits[KIND_COUNT] = {
    [KIND_METADATA] = { "metadata", "metadata", .always_listed = true, .awaited = "the service" },
    [KIND_SIGNER] = { "signer", "signer", .always_listed = true }, /* a request always tries it */
    [KIND_ISSUER] = { "issuer", "issuers", .always_listed = true, .many = true, .awaited = "the issuer",
                      .awaited_unnamed = "an issuer" },
    [KIND_SERVICE] = { "service", "services", .many = true, .awaited = "the service",
                       .awaited_unnamed = "a service" },
    [KIND_POLICIES] = { "policies", "policies", .many = true },
    [KIND_CA] = { "ca", "ca", .many = true },
    [KIND_WEBHOOK] = { "webhook", "webhook" },
    [KIND_FILE] = { "file", "files", .many = true }, /* which must not block the issuance that fills it */
    [KIND_GUARD] = { "guard", "guard", .many = true },
    [KIND_CERTIFICATE] = { "certificate", "certificate" },
    [KIND_FORWARD] = { "forward", NULL, .many = true }, /* another team's policy must not stop this pod */
};

static void arm_timer(struct dependency *dependency)
{
    int64_t now = clock_monotonic_ms();
    int64_t next = machine_next_event(&dependency->machine, now);
    if (next == DEPENDENCY_NEVER) {
        event_del(dependency->timer);
        return;
    }
    timer_start(dependency->timer, next - now);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct dependency *dependency = arg;
    machine_advance(&dependency->machine, clock_monotonic_ms());
    arm_timer(dependency);
    loop_announce(dependency->loop, CHANGE_STATE); /* a grace may have run out */
}

static void start_attempt(void *arg)
{
    struct dependency *dependency = arg;
    dependency->started_us = clock_monotonic_us();
    LOG(LOG_LEVEL_DEBUG, "trying dependency", LOG_STRING("dependency", dependency->name),
        LOG_NUMBER("attempt", dependency->machine.attempts));
    dependency->attempt(dependency->arg);
}

static void log_result(void *arg, const struct attempt_result *result, enum dependency_state before)
{
    const struct dependency *dependency = arg;
    const struct dependency_machine *machine = &dependency->machine;
    const char *name = dependency->name;
    const char *issuer = dependency->kind == KIND_ISSUER ? name : NULL;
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

struct dependency *dependency_new(struct loop *loop, const struct dependency_options *options)
{
    struct dependency *dependency = memory_new(1, sizeof *dependency);
    *dependency = (struct dependency){ .name = string_copy(options->name),
                                       .kind = options->kind,
                                       .gates_readiness = options->gates_readiness,
                                       .attempt = options->attempt,
                                       .describe = options->describe,
                                       .arg = options->arg,
                                       .loop = loop };
    dependency->first_cause = options->peer ? string_format("%s has not answered yet", options->peer)
                                            : string_copy("the first attempt has not ended yet");
    dependency->timer = must_have(evtimer_new(loop->base, on_timer, dependency));
    struct dependency_policy policy = options->policy;
    if (loop->single_attempt)
        policy.max_attempts = 1;
    struct machine_hooks hooks = { start_attempt, log_result, jitter, dependency };
    machine_init(&dependency->machine, &policy, &hooks, clock_monotonic_ms());
    TAILQ_INSERT_TAIL(&loop->dependencies, dependency, link);
    arm_timer(dependency);
    return dependency;
}

void dependency_free(struct dependency *dependency)
{
    if (!dependency)
        return;
    TAILQ_REMOVE(&dependency->loop->dependencies, dependency,
                 link); /* first: its waiters no longer need it */
    dependency_stop(dependency);
    event_free(dependency->timer);
    memory_free(dependency->name);
    memory_free(dependency->first_cause);
    memory_free(dependency);
}

void dependencies_follow_clock(struct loop *loop)
{
    int64_t jump_ms = loop_clock_jump_ms(loop);
    if (jump_ms == 0)
        return;
    loop->clock_mark.unix_ms += jump_ms;
    loop_announce(loop, CHANGE_TRUST);
    LOG(LOG_LEVEL_INFO, jump_ms > 0 ? "the clock jumped forwards" : "the clock jumped back",
        LOG_STRING("by", duration_format(jump_ms > 0 ? jump_ms : -jump_ms).text));
    struct dependency *each;
    TAILQ_FOREACH(each, &loop->dependencies, link) {
        machine_clock_jumped(&each->machine, jump_ms, clock_monotonic_ms());
        arm_timer(each);
    }
}

void dependency_finish(struct dependency *dependency, const struct attempt_result *result)
{
    dependencies_follow_clock(dependency->loop); /* or an earlier jump would count against this result */
    dependency->outcomes[result->outcome]++;
    histogram_observe(&dependency->durations, clock_monotonic_us() - dependency->started_us);
    machine_finish(&dependency->machine, result, clock_monotonic_ms());
    arm_timer(dependency);
    loop_announce(dependency->loop, CHANGE_STATE);
}

void dependency_observe(struct dependency *dependency, const struct attempt_result *result)
{
    if (dependency->machine.stopped) /* nothing changes, so a subscriber that observes would never end */
        return;
    enum dependency_state before = machine_state(&dependency->machine);
    machine_observe(&dependency->machine, result, clock_monotonic_ms());
    if (result->outcome == OUTCOME_OK && before == DEPENDENCY_READY)
        return;
    arm_timer(dependency);
    loop_announce(dependency->loop, CHANGE_STATE);
}

bool dependency_await(struct dependency *dependency, struct dependency_waiter *waiter)
{
    if (!machine_await(&dependency->machine, waiter, clock_monotonic_ms()))
        return false;
    arm_timer(dependency);
    return true;
}

void dependency_hurry(struct dependency *dependency, int64_t pause_ms)
{
    machine_hurry(&dependency->machine, pause_ms, clock_monotonic_ms());
    arm_timer(dependency);
}

int64_t with_jitter(int64_t delay_ms)
{
    return backoff_delay(&(struct backoff){ delay_ms, delay_ms }, 1, jitter());
}

void dependency_stop(struct dependency *dependency)
{
    machine_stop(&dependency->machine);
}

bool dependency_usable(const struct dependency *dependency)
{
    return machine_usable(&dependency->machine, clock_monotonic_ms());
}

bool dependency_needs_naming(const struct dependency *dependency)
{
    const struct dependency_traits *traits = &dependency_traits[dependency->kind];
    return traits->many && !same_string(dependency->name, traits->name);
}

const char *dependency_cause(const struct dependency *dependency)
{
    const struct dependency_machine *machine = &dependency->machine;
    return machine->failing    ? machine->error
           : machine->resolved ? "it has expired, and its renewal has not ended yet"
                               : dependency->first_cause;
}

int dependency_retry_after(const struct dependency *dependency)
{
    if (!dependency)
        return 1;
    const struct dependency_machine *machine = &dependency->machine;
    int64_t turn = machine->next_force > machine->hold_until ? machine->next_force : machine->hold_until;
    int64_t wait_ms = turn - clock_monotonic_ms();
    return wait_ms > 0 ? (int)((wait_ms + 999) / 1000) : 1;
}
