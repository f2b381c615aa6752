#include "probes/policies.h"
#include "runner.h"

static const struct backoff usual = { 1000, 10000 };
static const struct backoff slow = { 5000, 300000 };

static struct dependency_machine machine;
static int64_t now;
static unsigned woken;
static uint32_t jitter;

static void ignore_start(void *arg)
{
    (void)arg;
}

static void ignore_result(void *arg, const struct attempt_result *result, enum dependency_state before)
{
    (void)arg, (void)result, (void)before;
}

static uint32_t fixed_jitter(void)
{
    return jitter;
}

static void count_wake(void *arg)
{
    (void)arg;
    woken++;
}

static void start(struct dependency_policy policy)
{
    now = 1000000;
    woken = 0;
    machine_init(&machine, &policy,
                 &(struct machine_hooks){ ignore_start, ignore_result, fixed_jitter, NULL }, now);
    machine_advance(&machine, now);
}

static void pass(int64_t ms)
{
    now += ms;
    machine_advance(&machine, now);
}

static void finish(enum outcome outcome)
{
    ck_assert(machine.in_flight);
    machine_finish(&machine, &(struct attempt_result){ .outcome = outcome, .error = "cause" }, now);
}

static int64_t run_to_next_attempt(void)
{
    int64_t delay = machine.next_attempt - now;
    pass(delay - 1);
    ck_assert(!machine.in_flight);
    pass(1);
    ck_assert(machine.in_flight);
    return delay;
}

static bool caller_waits(void)
{
    static struct dependency_waiter waiters[64];
    static size_t used;
    struct dependency_waiter *waiter = &waiters[used++ % 64];
    *waiter = (struct dependency_waiter){ .wake = count_wake, .deadline = now + 2000 };
    bool waits = machine_await(&machine, waiter, now);
    pass(0);
    return waits;
}

START_TEST(delays_double_to_the_cap_from_the_end_of_each_attempt)
{
    static const int64_t expected[] = { 1000, 2000, 4000, 8000, 10000, 10000 };
    start(policy_for_metadata(usual, 300000));
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        ck_assert_int_eq(machine_state(&machine), DEPENDENCY_TRYING);
        pass(700);
        finish(OUTCOME_TRANSIENT);
        ck_assert_int_eq(machine_state(&machine), DEPENDENCY_WAITING);
        ck_assert_int_eq(run_to_next_attempt(), expected[i]);
    }
    finish(OUTCOME_OK);
    ck_assert_int_eq(run_to_next_attempt(), 300000);
}

START_TEST(jitter_only_shortens_and_by_a_fifth_at_most)
{
    int64_t shortest = INT64_MAX;
    for (uint32_t random = 0; random < 5000; random++) {
        int64_t delay = backoff_delay(&usual, 4000000000U, random);
        ck_assert_int_le(delay, 10000);
        shortest = delay < shortest ? delay : shortest;
    }
    ck_assert_int_eq(shortest, 8000);
}

START_TEST(a_permanent_failure_is_final_only_before_the_first_success)
{
    start(policy_for_metadata(usual, 300000));
    finish(OUTCOME_PERMANENT);
    ck_assert_int_eq(machine_state(&machine), DEPENDENCY_FAILED);
    ck_assert(!caller_waits());

    start(policy_for_metadata(usual, 300000));
    finish(OUTCOME_OK);
    run_to_next_attempt();
    finish(OUTCOME_PERMANENT);
    ck_assert_int_eq(machine_state(&machine), DEPENDENCY_STALE);
    ck_assert(machine_usable(&machine, now + 1000000000));
    ck_assert_int_eq(run_to_next_attempt(), 1000);
}

START_TEST(retry_after_lengthens_up_to_the_cap_and_holds_callers_off)
{
    start(policy_for_metadata(usual, 300000));
    machine_finish(&machine, &(struct attempt_result){ OUTCOME_TRANSIENT, "busy", 60000, 0, 0, false }, now);
    pass(5000);
    ck_assert(!caller_waits());
    ck_assert_int_eq(run_to_next_attempt(), 5000);
}

START_TEST(forced_attempts_neither_move_the_timer_nor_count)
{
    start(policy_for_issuer(RESOLVE_REQUIRED, usual, 5));
    for (int counted = 1; counted < 5; counted++) {
        finish(OUTCOME_TRANSIENT);
        int64_t due = machine.next_attempt;
        ck_assert(caller_waits());
        finish(OUTCOME_TRANSIENT);
        pass(999);
        ck_assert(!caller_waits());
        ck_assert_int_eq(machine.next_attempt, due);
        run_to_next_attempt();
    }
    finish(OUTCOME_TRANSIENT);
    ck_assert_int_eq(machine_state(&machine), DEPENDENCY_FAILED);
    ck_assert_uint_eq(machine.attempts, 9);
}

START_TEST(a_waiter_gives_up_at_its_deadline_and_is_not_woken_again)
{
    start(policy_for_metadata(usual, 300000));
    ck_assert(caller_waits());
    pass(1999);
    ck_assert_uint_eq(woken, 0);
    pass(1);
    ck_assert_uint_eq(woken, 1);
    finish(OUTCOME_OK);
    ck_assert_uint_eq(woken, 1);
    ck_assert_uint_eq(machine.attempts, 1);
}

START_TEST(a_background_issuer_outlasts_permanent_failures)
{
    static const int64_t expected[] = { 5000, 10000, 20000, 40000, 80000, 160000, 300000, 300000 };
    start(policy_for_issuer(RESOLVE_BACKGROUND, slow, 5));
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        finish(OUTCOME_PERMANENT);
        ck_assert_int_eq(run_to_next_attempt(), expected[i]);
    }
    finish(OUTCOME_TRANSIENT);
    ck_assert(caller_waits());
    finish(OUTCOME_TRANSIENT);
    pass(4999);
    ck_assert(!caller_waits());
    pass(1);
    ck_assert(caller_waits());
}

START_TEST(an_on_demand_issuer_has_no_timer_and_backs_callers_off)
{
    start(policy_for_issuer(RESOLVE_ON_DEMAND, slow, 5));
    finish(OUTCOME_TRANSIENT);
    ck_assert_int_eq(machine_next_event(&machine, now), DEPENDENCY_NEVER);
    for (int64_t delay = 5000; delay <= 20000; delay *= 2) {
        ck_assert(caller_waits() && caller_waits());
        finish(OUTCOME_TRANSIENT);
        pass(delay - 1);
        ck_assert(!caller_waits());
        pass(1);
    }
    ck_assert_uint_eq(machine.attempts, 4);
}

START_TEST(keys_are_refetched_every_ten_seconds_at_most_and_kept_for_a_day)
{
    start(policy_for_issuer(RESOLVE_BACKGROUND, slow, 0));
    finish(OUTCOME_OK);
    ck_assert(caller_waits());
    finish(OUTCOME_OK);
    pass(9999);
    ck_assert(!caller_waits());
    pass(1);
    ck_assert(caller_waits());
    finish(OUTCOME_TRANSIENT);
    ck_assert(machine_usable(&machine, now + 86400000 - 1));
    ck_assert(!machine_usable(&machine, now + 86400000));
}

START_TEST(a_failed_mint_starts_the_grace_and_a_good_one_ends_it)
{
    const struct attempt_result failure = { .outcome = OUTCOME_PERMANENT, .error = "cause" };
    start(policy_for_signer(usual, 30000));
    finish(OUTCOME_OK);
    machine_observe(&machine, &failure, now);
    machine_observe(&machine, &failure, now + 500);
    ck_assert_int_eq(machine.next_attempt, now + 1000);
    ck_assert(machine_usable(&machine, now + 29999));
    ck_assert(!machine_usable(&machine, now + 30000));
    machine_observe(&machine, &(struct attempt_result){ .outcome = OUTCOME_OK }, now + 40000);
    ck_assert_int_eq(machine_state(&machine), DEPENDENCY_READY);
}

START_TEST(a_signer_caller_that_comes_too_soon_waits_for_its_turn)
{
    start(policy_for_signer(usual, 30000));
    finish(OUTCOME_FIXABLE);
    ck_assert(caller_waits());
    finish(OUTCOME_FIXABLE);
    ck_assert(caller_waits());
    ck_assert(!machine.in_flight);
    pass(machine_next_event(&machine, now) - now);
    ck_assert(machine.in_flight && machine.forced);
}

static void grant_lease(void)
{
    struct attempt_result lease = { .outcome = OUTCOME_OK, .refresh_ms = 30000, .valid_ms = 60000 };
    machine_finish(&machine, &lease, now);
}

START_TEST(a_lease_outlasts_failures_until_its_end)
{
    start(policy_for_lease(usual));
    grant_lease();
    ck_assert_int_eq(run_to_next_attempt(), 30000);
    finish(OUTCOME_PERMANENT);
    pass(29999);
    ck_assert(machine_usable(&machine, now));
    ck_assert_int_eq(machine_next_event(&machine, now), now + 1);
    pass(1);
    ck_assert(!machine_usable(&machine, now));
    grant_lease();
    ck_assert(machine_usable(&machine, now + 59999));
}

START_TEST(a_lease_ends_while_its_renewal_hangs)
{
    start(policy_for_lease(usual));
    grant_lease();
    run_to_next_attempt();
    ck_assert_int_eq(machine_next_event(&machine, now), now + 30000);
    ck_assert(!machine_usable(&machine, now + 30000));
}

START_TEST(a_hurried_attempt_keeps_its_distance_and_follows_one_in_flight)
{
    start(policy_for_lease(usual));
    grant_lease();
    pass(300);
    machine_hurry(&machine, 1000, now);
    ck_assert_int_eq(run_to_next_attempt(), 700);
    machine_hurry(&machine, 1000, now);
    grant_lease();
    ck_assert_int_eq(run_to_next_attempt(), 1000);
    grant_lease();
    ck_assert_int_eq(run_to_next_attempt(), 30000);
}

static void hold_for_an_hour(void)
{
    start(policy_for_lease(usual));
    machine_finish(
        &machine,
        &(struct attempt_result){ .outcome = OUTCOME_OK, .refresh_ms = 1800000, .valid_ms = 3600000 }, now);
}

START_TEST(a_jump_forwards_counts_as_time_that_passed)
{
    hold_for_an_hour();
    machine_clock_jumped(&machine, 600000, now);
    ck_assert_int_eq(machine.valid_until, now + 3000000);
    ck_assert_int_eq(run_to_next_attempt(), 1200000);
}

START_TEST(a_jump_back_renews_and_only_undoes_jumps_forwards)
{
    hold_for_an_hour();
    machine_clock_jumped(&machine, 7200000, now);
    ck_assert(!machine_usable(&machine, now));
    pass(0);
    finish(OUTCOME_TRANSIENT);
    machine_clock_jumped(&machine, -9000000, now);
    ck_assert_int_eq(machine.valid_until, now + 3600000);
    ck_assert_int_eq(machine.next_attempt, now);
}

START_TEST(no_jump_revives_what_was_invalidated)
{
    hold_for_an_hour();
    machine_clock_jumped(&machine, 600000, now);
    machine_observe(&machine, &(struct attempt_result){ .error = "gone", .invalidates = true }, now);
    machine_clock_jumped(&machine, -600000, now);
    ck_assert(!machine_usable(&machine, now));
}

START_TEST(what_holds_for_ever_ignores_jumps)
{
    start(policy_for_lease(usual));
    finish(OUTCOME_OK);
    machine_clock_jumped(&machine, _i ? 7200000 : -7200000, now);
    ck_assert(machine_usable(&machine, now));
    ck_assert_int_eq(machine_next_event(&machine, now), DEPENDENCY_NEVER);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_jump_forwards_counts_as_time_that_passed);
    tcase_add_test(tests, a_jump_back_renews_and_only_undoes_jumps_forwards);
    tcase_add_test(tests, no_jump_revives_what_was_invalidated);
    tcase_add_loop_test(tests, what_holds_for_ever_ignores_jumps, 0, 2);
    tcase_add_test(tests, a_lease_outlasts_failures_until_its_end);
    tcase_add_test(tests, a_lease_ends_while_its_renewal_hangs);
    tcase_add_test(tests, a_hurried_attempt_keeps_its_distance_and_follows_one_in_flight);
    tcase_add_test(tests, delays_double_to_the_cap_from_the_end_of_each_attempt);
    tcase_add_test(tests, jitter_only_shortens_and_by_a_fifth_at_most);
    tcase_add_test(tests, a_permanent_failure_is_final_only_before_the_first_success);
    tcase_add_test(tests, retry_after_lengthens_up_to_the_cap_and_holds_callers_off);
    tcase_add_test(tests, forced_attempts_neither_move_the_timer_nor_count);
    tcase_add_test(tests, a_waiter_gives_up_at_its_deadline_and_is_not_woken_again);
    tcase_add_test(tests, a_background_issuer_outlasts_permanent_failures);
    tcase_add_test(tests, an_on_demand_issuer_has_no_timer_and_backs_callers_off);
    tcase_add_test(tests, keys_are_refetched_every_ten_seconds_at_most_and_kept_for_a_day);
    tcase_add_test(tests, a_failed_mint_starts_the_grace_and_a_good_one_ends_it);
    tcase_add_test(tests, a_signer_caller_that_comes_too_soon_waits_for_its_turn);
}
