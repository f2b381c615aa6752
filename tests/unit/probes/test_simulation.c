/* Random events against every policy, with the machine's promises checked after each. */
#include <stdlib.h>

#include "probes/policies.h"
#include "runner.h"

enum { RUNS = 2000, EVENTS_PER_RUN = 1000, CALLERS = 16, WAIT_MS = 2000 };

/* Unlike ck_assert(), this writes nothing when it holds. */
#define HOLDS(condition) ((condition) ? (void)0 : broken(#condition))

struct caller {
    struct dependency_waiter waiter;
    bool waiting;
};

static struct world {
    unsigned seed;
    struct dependency_machine machine;
    struct caller callers[CALLERS];
    int64_t now;
    int64_t retry_after_end;
    int64_t lease_end; /* 0 without one */
    bool in_flight;
    bool ever_succeeded;
    bool inside_await;
} world;

static unsigned short random_state[3];
static unsigned long waits, wakes, served, forced_attempts, final_failures, expired;

static void broken(const char *promise)
{
    ck_abort_msg("seed %u at %lld ms: %s", world.seed, (long long)world.now, promise);
}

static uint32_t random_word(void)
{
    return (uint32_t)nrand48(random_state);
}

static unsigned below(unsigned bound)
{
    return random_word() % bound;
}

static struct attempt_result random_result(void)
{
    static const enum outcome outcomes[] = { OUTCOME_OK, OUTCOME_FIXABLE, OUTCOME_PERMANENT };
    enum outcome outcome = below(4) ? OUTCOME_TRANSIENT : outcomes[below(3)];
    return (struct attempt_result){
        outcome, "cause", below(8) ? 0 : below(1000000), below(2) * below(100000), below(2) * below(200000),
        false
    };
}

static void finish_attempt(void)
{
    struct attempt_result result = random_result();
    world.in_flight = false;
    machine_finish(&world.machine, &result, world.now);
}

static void on_start(void *arg)
{
    (void)arg;
    HOLDS(!world.in_flight);
    HOLDS(!world.machine.failed);
    HOLDS(world.now >= world.retry_after_end);
    world.in_flight = true;
    forced_attempts += world.machine.forced;
    if (below(10) == 0)
        finish_attempt();
}

static void on_recorded(void *arg, const struct attempt_result *result, enum dependency_state before)
{
    (void)arg, (void)before;
    const struct dependency_machine *machine = &world.machine;
    int64_t cap = machine->policy.backoff.max_ms;
    if (result->outcome == OUTCOME_OK) {
        world.ever_succeeded = true;
        world.retry_after_end = 0;
        world.lease_end = result->valid_ms > 0 ? world.now + result->valid_ms : 0;
        return;
    }
    if (result->retry_after_ms > 0)
        world.retry_after_end = world.now + (result->retry_after_ms < cap ? result->retry_after_ms : cap);
    if (machine->policy.on_demand && !world.ever_succeeded)
        HOLDS(machine->next_attempt == DEPENDENCY_NEVER && machine->next_force <= world.now + cap);
    else
        HOLDS(machine->next_attempt <= world.now + cap);
}

static void call(struct caller *caller)
{
    caller->waiter.deadline = world.now + 1 + below(WAIT_MS);
    world.inside_await = true;
    caller->waiting = machine_await(&world.machine, &caller->waiter, world.now);
    world.inside_await = false;
    HOLDS(!caller->waiting || caller->waiter.joined == world.in_flight);
    waits += caller->waiting;
}

static void on_wake(void *arg)
{
    struct caller *caller = arg;
    HOLDS(caller->waiting && !world.inside_await);
    HOLDS(world.now <= caller->waiter.deadline);
    caller->waiting = false;
    wakes++;
    served += machine_usable(&world.machine, world.now);
    if (below(8) == 0)
        call(caller);
}

/* As the event loop does: the machine is advanced only when it asked to be. */
static void pass_time(int64_t ms)
{
    int64_t until = world.now + ms;
    for (int64_t next; (next = machine_next_event(&world.machine, world.now)) <= until;) {
        world.now = next > world.now ? next : world.now;
        machine_advance(&world.machine, world.now);
    }
    world.now = until;
}

static void random_event(void)
{
    unsigned kind = below(20);
    struct caller *caller = &world.callers[below(CALLERS)];
    if (kind < 5 && world.in_flight) {
        finish_attempt();
    } else if (kind < 12 && !caller->waiting) {
        call(caller);
    } else if (kind == 12 && world.machine.policy.defer_forced) {
        struct attempt_result result = random_result();
        machine_observe(&world.machine, &result, world.now);
    } else if (kind == 13 && !world.machine.policy.on_demand) {
        machine_hurry(&world.machine, below(2000), world.now);
    } else {
        pass_time(below(50) ? below(1500) : below(4000000));
    }
    bool over = world.lease_end > 0 && world.now >= world.lease_end;
    expired += over;
    HOLDS(!over || !machine_usable(&world.machine, world.now));
    if (world.ever_succeeded && world.machine.policy.grace_ms == DEPENDENCY_NEVER)
        HOLDS(over || machine_usable(&world.machine, world.now));
    HOLDS(world.ever_succeeded || !machine_usable(&world.machine, world.now));
    HOLDS(!world.ever_succeeded || !world.machine.failed);
    HOLDS(world.machine.waiter_count == waits - wakes);
}

static void simulate(unsigned seed)
{
    const struct backoff usual = { 1000, 10000 };
    const struct backoff slow = { 5000, 300000 };
    const struct dependency_policy policies[] = {
        policy_for_metadata(usual, 300000),
        policy_for_signer(usual, 30000),
        policy_for_lease(usual),
        policy_for_issuer(RESOLVE_REQUIRED, usual, 5),
        policy_for_issuer(RESOLVE_BACKGROUND, slow, 0),
        policy_for_issuer(RESOLVE_ON_DEMAND, slow, 0),
    };
    world = (struct world){ .seed = seed, .now = 1 };
    random_state[0] = random_state[1] = random_state[2] = (unsigned short)seed;
    for (size_t i = 0; i < CALLERS; i++)
        world.callers[i].waiter = (struct dependency_waiter){ .wake = on_wake, .arg = &world.callers[i] };
    machine_init(&world.machine, &policies[seed % (sizeof policies / sizeof *policies)],
                 &(struct machine_hooks){ on_start, on_recorded, random_word, NULL }, world.now);
    for (size_t i = 0; i < EVENTS_PER_RUN; i++)
        random_event();
    final_failures += world.machine.failed;
    machine_stop(&world.machine);
    HOLDS(waits == wakes);
}

START_TEST(two_million_events_break_no_promise)
{
    for (unsigned seed = 0; seed < RUNS; seed++)
        simulate(seed);
    /* The runs must have reached what the promises are about. */
    ck_assert_uint_gt(served, 10000);
    ck_assert_uint_gt(wakes - served, 10000);
    ck_assert_uint_gt(forced_attempts, 10000);
    ck_assert_uint_gt(expired, 10000);
    ck_assert_uint_gt(final_failures, 100);
    ck_assert_uint_lt(final_failures, RUNS / 2);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, two_million_events_break_no_promise);
}
