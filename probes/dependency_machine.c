#include "probes/dependency_machine.h"

#include <stdio.h>
#include <sys/param.h>

static int64_t after(int64_t time, int64_t delay)
{
    return time == DEPENDENCY_NEVER || delay == DEPENDENCY_NEVER ? DEPENDENCY_NEVER : time + delay;
}

void machine_init(struct dependency_machine *machine, const struct dependency_policy *policy,
                  const struct machine_hooks *hooks, int64_t now)
{
    *machine = (struct dependency_machine){ .policy = *policy,
                                            .hooks = *hooks,
                                            .next_attempt = now,
                                            .valid_until = DEPENDENCY_NEVER,
                                            .hurried_to = DEPENDENCY_NEVER };
    TAILQ_INIT(&machine->waiters);
}

static int64_t usable_until(const struct dependency_machine *machine)
{
    return MIN(machine->valid_until,
               machine->failing ? after(machine->failing_since, machine->policy.grace_ms) : DEPENDENCY_NEVER);
}

bool machine_usable(const struct dependency_machine *machine, int64_t now)
{
    return machine->resolved && now < usable_until(machine);
}

static bool ended(const struct dependency_machine *machine)
{
    return machine->failed || machine->stopped;
}

static int64_t force_allowed_at(const struct dependency_machine *machine, int64_t now)
{
    int64_t turn = machine_usable(machine, now) ? machine->next_refetch : machine->next_force;
    return MAX(turn, machine->hold_until);
}

static void wake_first(struct dependency_machine *machine, struct dependency_waiters *queue)
{
    struct dependency_waiter *waiter = TAILQ_FIRST(queue);
    TAILQ_REMOVE(queue, waiter, link);
    machine->waiter_count--;
    waiter->wake(waiter->arg);
}

static void wake_all(struct dependency_machine *machine)
{
    /* A woken waiter may wait again, and is then waiting for the next attempt. */
    struct dependency_waiters woken = TAILQ_HEAD_INITIALIZER(woken);
    TAILQ_CONCAT(&woken, &machine->waiters, link);
    while (!TAILQ_EMPTY(&woken))
        wake_first(machine, &woken);
}

static void start_attempt(struct dependency_machine *machine, bool forced, int64_t now)
{
    if (forced && machine_usable(machine, now))
        machine->next_refetch = after(now, machine->policy.refetch_interval_ms);
    else if (forced)
        machine->next_force = after(now, machine->policy.force_interval_ms);
    else
        machine->next_attempt = DEPENDENCY_NEVER;
    machine->in_flight = true;
    machine->started_at = now;
    machine->forced = forced;
    machine->attempts++;
    machine->hooks.start_attempt(machine->hooks.arg);
}

void machine_advance(struct dependency_machine *machine, int64_t now)
{
    while (!TAILQ_EMPTY(&machine->waiters) && TAILQ_FIRST(&machine->waiters)->deadline <= now)
        wake_first(machine, &machine->waiters);
    if (ended(machine) || machine->in_flight)
        return;
    if (now >= machine->next_attempt)
        start_attempt(machine, false, now);
    else if (!TAILQ_EMPTY(&machine->waiters) && now >= force_allowed_at(machine, now))
        start_attempt(machine, true, now);
}

int64_t machine_next_event(const struct dependency_machine *machine, int64_t now)
{
    if (ended(machine))
        return DEPENDENCY_NEVER;
    int64_t next = machine->in_flight ? DEPENDENCY_NEVER : machine->next_attempt;
    if (!TAILQ_EMPTY(&machine->waiters)) {
        next = MIN(next, TAILQ_FIRST(&machine->waiters)->deadline);
        if (!machine->in_flight)
            next = MIN(next, force_allowed_at(machine, now));
    }
    return machine_usable(machine, now) ? MIN(next, usable_until(machine)) : next;
}

static void record_success(struct dependency_machine *machine, const struct attempt_result *result,
                           int64_t now)
{
    machine->resolved = true;
    machine->failing = false;
    machine->failures = 0;
    machine->forced_failures = 0;
    machine->hold_until = 0;
    machine->jumped_ms = 0;
    machine->valid_ms = result->valid_ms;
    machine->valid_until = result->valid_ms > 0 ? now + result->valid_ms : DEPENDENCY_NEVER;
    machine->error[0] = '\0';
    machine->next_attempt =
        after(now, result->refresh_ms > 0 ? result->refresh_ms : machine->policy.refresh_ms);
}

static int64_t after_backoff(const struct dependency_machine *machine, unsigned failures, int64_t now)
{
    return now + backoff_delay(&machine->policy.backoff, failures, machine->hooks.random());
}

static void record_failure(struct dependency_machine *machine, const struct attempt_result *result,
                           bool forced, int64_t now)
{
    const struct dependency_policy *policy = &machine->policy;
    bool was_ready = machine->resolved && !machine->failing;
    if (!machine->failing)
        machine->failing_since = now - machine_lost_ms(machine);
    machine->failing = true;
    if (result->invalidates) /* so early that no jump back revives it */
        machine->valid_until = MIN(machine->valid_until, now - machine_lost_ms(machine));
    (void)snprintf(machine->error, sizeof machine->error, "%s", result->error);
    if (result->retry_after_ms > 0)
        machine->hold_until = now + MIN(result->retry_after_ms, policy->backoff.max_ms);

    bool has_timer = machine->resolved || !policy->on_demand;
    if (forced && !was_ready) {
        machine->forced_failures++;
        if (!has_timer)
            machine->next_force = after_backoff(machine, machine->forced_failures, now);
    } else {
        machine->failures++;
        if (has_timer)
            machine->next_attempt = after_backoff(machine, machine->failures, now);
    }
    machine->next_attempt = MAX(machine->next_attempt, machine->hold_until);
}

static bool is_final(const struct dependency_machine *machine, enum outcome outcome)
{
    const struct dependency_policy *policy = &machine->policy;
    if (machine->resolved)
        return false;
    return (outcome == OUTCOME_PERMANENT && policy->permanent_is_fatal) ||
           (policy->max_attempts > 0 && machine->failures >= policy->max_attempts);
}

void machine_finish(struct dependency_machine *machine, const struct attempt_result *result, int64_t now)
{
    if (ended(machine) || !machine->in_flight)
        return;
    enum dependency_state before = machine_state(machine);
    machine->in_flight = false;
    if (result->outcome == OUTCOME_OK)
        record_success(machine, result, now);
    else
        record_failure(machine, result, machine->forced, now);
    machine->next_attempt = MIN(machine->next_attempt, MAX(machine->hurried_to, machine->hold_until));
    machine->hurried_to = DEPENDENCY_NEVER;
    machine->failed = is_final(machine, result->outcome);
    machine->hooks.recorded(machine->hooks.arg, result, before);
    wake_all(machine);
}

void machine_observe(struct dependency_machine *machine, const struct attempt_result *result, int64_t now)
{
    enum dependency_state before = machine_state(machine);
    bool ok = result->outcome == OUTCOME_OK;
    /* Only a change counts: a thousand failed requests are one failure, and the timer tells the rest. */
    if (ended(machine) || (ok == (before == DEPENDENCY_READY) && !result->invalidates))
        return;
    if (ok)
        record_success(machine, result, now);
    else
        record_failure(machine, result, false, now);
    machine->hooks.recorded(machine->hooks.arg, result, before);
}

static bool attempt_is_near(const struct dependency_machine *machine, const struct dependency_waiter *waiter,
                            int64_t now)
{
    int64_t turn = MIN(machine->next_attempt, force_allowed_at(machine, now));
    return machine->in_flight || turn <= now ||
           ((machine->policy.defer_forced || waiter->patient) && turn < waiter->deadline);
}

bool machine_await(struct dependency_machine *machine, struct dependency_waiter *waiter, int64_t now)
{
    if (ended(machine) || waiter->deadline <= now || machine->waiter_count >= DEPENDENCY_MAX_WAITERS ||
        !attempt_is_near(machine, waiter, now))
        return false;
    waiter->joined = machine->in_flight;
    struct dependency_waiter *ahead = TAILQ_LAST(&machine->waiters, dependency_waiters);
    while (ahead && ahead->deadline > waiter->deadline)
        ahead = TAILQ_PREV(ahead, dependency_waiters, link);
    if (ahead)
        TAILQ_INSERT_AFTER(&machine->waiters, ahead, waiter, link);
    else
        TAILQ_INSERT_HEAD(&machine->waiters, waiter, link);
    machine->waiter_count++;
    return true;
}

void machine_hurry(struct dependency_machine *machine, int64_t pause_ms, int64_t now)
{
    int64_t soon = MAX(now, machine->started_at + pause_ms);
    if (machine->in_flight)
        machine->hurried_to = soon;
    else
        machine->next_attempt = MIN(machine->next_attempt, MAX(soon, machine->hold_until));
}

int64_t machine_lost_ms(const struct dependency_machine *machine)
{
    return MAX(machine->jumped_ms, 0);
}

void machine_clock_jumped(struct dependency_machine *machine, int64_t jump_ms, int64_t now)
{
    if (!machine->resolved)
        return;
    int64_t lost_before = machine_lost_ms(machine);
    machine->jumped_ms += jump_ms;
    int64_t shift = lost_before - machine_lost_ms(machine);
    machine->valid_until = after(machine->valid_until, shift);
    machine->failing_since += shift;
    machine->hold_until -= MAX(jump_ms, 0);
    if (machine->in_flight || (jump_ms < 0 && machine->next_attempt != DEPENDENCY_NEVER))
        machine_hurry(machine, 0, now);
    else
        machine->next_attempt = after(machine->next_attempt, -jump_ms);
}

void machine_stop(struct dependency_machine *machine)
{
    machine->stopped = true;
    wake_all(machine);
}

enum dependency_state machine_state(const struct dependency_machine *machine)
{
    if (machine->failed)
        return DEPENDENCY_FAILED;
    if (machine->resolved)
        return machine->failing ? DEPENDENCY_STALE : DEPENDENCY_READY;
    return machine->in_flight ? DEPENDENCY_TRYING : DEPENDENCY_WAITING;
}

const char *dependency_state_name(enum dependency_state state)
{
    static const char *const names[] = {
        [DEPENDENCY_WAITING] = "waiting", [DEPENDENCY_TRYING] = "trying", [DEPENDENCY_READY] = "ready",
        [DEPENDENCY_STALE] = "stale",     [DEPENDENCY_FAILED] = "failed",
    };
    return names[state];
}

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {
        [OUTCOME_OK] = "ok",
        [OUTCOME_TRANSIENT] = "transient",
        [OUTCOME_FIXABLE] = "mendable",
        [OUTCOME_PERMANENT] = "permanent",
    };
    return names[outcome];
}
