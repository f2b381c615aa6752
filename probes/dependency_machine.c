#include "probes/dependency_machine.h"

#include <stdio.h>

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t after(int64_t time, int64_t delay)
{
    return delay == DEPENDENCY_NEVER ? DEPENDENCY_NEVER : time + delay;
}

void dependency_init(struct dependency *dependency, const struct dependency_policy *policy,
                     const struct dependency_hooks *hooks, int64_t now)
{
    *dependency = (struct dependency){ .policy = *policy, .hooks = *hooks, .next_attempt = now };
    TAILQ_INIT(&dependency->waiters);
}

static int64_t grace_end(const struct dependency *dependency)
{
    return dependency->failing ? after(dependency->failing_since, dependency->policy.grace_ms)
                               : DEPENDENCY_NEVER;
}

bool dependency_usable(const struct dependency *dependency, int64_t now)
{
    return dependency->resolved && now < grace_end(dependency);
}

static bool ended(const struct dependency *dependency)
{
    return dependency->failed || dependency->stopped;
}

static int64_t force_allowed_at(const struct dependency *dependency, int64_t now)
{
    int64_t turn = dependency_usable(dependency, now) ? dependency->next_refetch : dependency->next_force;
    return later(turn, dependency->hold_until);
}

static void wake_first(struct dependency *dependency, struct dependency_waiters *queue)
{
    struct dependency_waiter *waiter = TAILQ_FIRST(queue);
    TAILQ_REMOVE(queue, waiter, link);
    dependency->waiter_count--;
    waiter->wake(waiter->arg);
}

static void wake_all(struct dependency *dependency)
{
    /* A woken waiter may wait again, and is then waiting for the next attempt. */
    struct dependency_waiters woken = TAILQ_HEAD_INITIALIZER(woken);
    TAILQ_CONCAT(&woken, &dependency->waiters, link);
    while (!TAILQ_EMPTY(&woken))
        wake_first(dependency, &woken);
}

static void start_attempt(struct dependency *dependency, bool forced, int64_t now)
{
    if (forced && dependency_usable(dependency, now))
        dependency->next_refetch = after(now, dependency->policy.refetch_interval_ms);
    else if (forced)
        dependency->next_force = after(now, dependency->policy.force_interval_ms);
    else
        dependency->next_attempt = DEPENDENCY_NEVER;
    dependency->in_flight = true;
    dependency->forced = forced;
    dependency->attempts++;
    dependency->hooks.start_attempt(dependency->hooks.arg);
}

void dependency_advance(struct dependency *dependency, int64_t now)
{
    while (!TAILQ_EMPTY(&dependency->waiters) && TAILQ_FIRST(&dependency->waiters)->deadline <= now)
        wake_first(dependency, &dependency->waiters);
    if (ended(dependency) || dependency->in_flight)
        return;
    if (now >= dependency->next_attempt)
        start_attempt(dependency, false, now);
    else if (!TAILQ_EMPTY(&dependency->waiters) && now >= force_allowed_at(dependency, now))
        start_attempt(dependency, true, now);
}

int64_t dependency_next_event(const struct dependency *dependency, int64_t now)
{
    if (ended(dependency))
        return DEPENDENCY_NEVER;
    int64_t next = dependency->in_flight ? DEPENDENCY_NEVER : dependency->next_attempt;
    if (!TAILQ_EMPTY(&dependency->waiters)) {
        next = earlier(next, TAILQ_FIRST(&dependency->waiters)->deadline);
        if (!dependency->in_flight)
            next = earlier(next, force_allowed_at(dependency, now));
    }
    return dependency_usable(dependency, now) ? earlier(next, grace_end(dependency)) : next;
}

static void record_success(struct dependency *dependency, const struct attempt_result *result, int64_t now)
{
    dependency->resolved = true;
    dependency->failing = false;
    dependency->failures = 0;
    dependency->forced_failures = 0;
    dependency->hold_until = 0;
    dependency->error[0] = '\0';
    dependency->next_attempt =
        after(now, result->refresh_ms > 0 ? result->refresh_ms : dependency->policy.refresh_ms);
}

static int64_t after_backoff(const struct dependency *dependency, unsigned failures, int64_t now)
{
    return now + backoff_delay(&dependency->policy.backoff, failures, dependency->hooks.random());
}

static void record_failure(struct dependency *dependency, const struct attempt_result *result, bool forced,
                           int64_t now)
{
    const struct dependency_policy *policy = &dependency->policy;
    bool was_ready = dependency->resolved && !dependency->failing;
    if (!dependency->failing)
        dependency->failing_since = now;
    dependency->failing = true;
    (void)snprintf(dependency->error, sizeof dependency->error, "%s", result->error);
    if (result->retry_after_ms > 0)
        dependency->hold_until = now + earlier(result->retry_after_ms, policy->backoff.max_ms);

    bool has_timer = dependency->resolved || !policy->on_demand;
    if (forced && !was_ready) {
        dependency->forced_failures++;
        if (!has_timer)
            dependency->next_force = after_backoff(dependency, dependency->forced_failures, now);
    } else {
        dependency->failures++;
        if (has_timer)
            dependency->next_attempt = after_backoff(dependency, dependency->failures, now);
    }
    dependency->next_attempt = later(dependency->next_attempt, dependency->hold_until);
}

static bool is_final(const struct dependency *dependency, enum outcome outcome)
{
    const struct dependency_policy *policy = &dependency->policy;
    if (dependency->resolved)
        return false;
    return (outcome == OUTCOME_PERMANENT && policy->permanent_is_fatal) ||
           (policy->max_attempts > 0 && dependency->failures >= policy->max_attempts);
}

void dependency_finish(struct dependency *dependency, const struct attempt_result *result, int64_t now)
{
    if (ended(dependency) || !dependency->in_flight)
        return;
    enum dependency_state before = dependency_state(dependency);
    dependency->in_flight = false;
    if (result->outcome == OUTCOME_OK)
        record_success(dependency, result, now);
    else
        record_failure(dependency, result, dependency->forced, now);
    dependency->failed = is_final(dependency, result->outcome);
    dependency->hooks.recorded(dependency->hooks.arg, result, before);
    wake_all(dependency);
}

void dependency_observe(struct dependency *dependency, const struct attempt_result *result, int64_t now)
{
    enum dependency_state before = dependency_state(dependency);
    bool ok = result->outcome == OUTCOME_OK;
    /* Only a change counts: a thousand failed requests are one failure, and the timer tells the rest. */
    if (ended(dependency) || ok == (before == DEPENDENCY_READY))
        return;
    if (ok)
        record_success(dependency, result, now);
    else
        record_failure(dependency, result, false, now);
    dependency->hooks.recorded(dependency->hooks.arg, result, before);
}

static bool attempt_is_near(const struct dependency *dependency, int64_t deadline, int64_t now)
{
    int64_t turn = earlier(dependency->next_attempt, force_allowed_at(dependency, now));
    return dependency->in_flight || turn <= now || (dependency->policy.defer_forced && turn < deadline);
}

bool dependency_await(struct dependency *dependency, struct dependency_waiter *waiter, int64_t now)
{
    if (ended(dependency) || waiter->deadline <= now || dependency->waiter_count >= DEPENDENCY_MAX_WAITERS ||
        !attempt_is_near(dependency, waiter->deadline, now))
        return false;
    waiter->joined = dependency->in_flight;
    struct dependency_waiter *ahead = TAILQ_LAST(&dependency->waiters, dependency_waiters);
    while (ahead && ahead->deadline > waiter->deadline)
        ahead = TAILQ_PREV(ahead, dependency_waiters, link);
    if (ahead)
        TAILQ_INSERT_AFTER(&dependency->waiters, ahead, waiter, link);
    else
        TAILQ_INSERT_HEAD(&dependency->waiters, waiter, link);
    dependency->waiter_count++;
    return true;
}

void dependency_stop(struct dependency *dependency)
{
    dependency->stopped = true;
    wake_all(dependency);
}

enum dependency_state dependency_state(const struct dependency *dependency)
{
    if (dependency->failed)
        return DEPENDENCY_FAILED;
    if (dependency->resolved)
        return dependency->failing ? DEPENDENCY_STALE : DEPENDENCY_READY;
    return dependency->in_flight ? DEPENDENCY_TRYING : DEPENDENCY_WAITING;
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
        [OUTCOME_MENDABLE] = "mendable",
        [OUTCOME_PERMANENT] = "permanent",
    };
    return names[outcome];
}
