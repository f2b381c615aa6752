/* When an issuer's keys are fetched again, and how long they outlast it. */
#include "../policy/policies.h"
#include "issuers/issuer.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

static const int delays[][2] = {
    { -1, 5 * MINUTE },           { 0, MINUTE },  { MINUTE - 1, MINUTE },
    { 17 * MINUTE, 17 * MINUTE }, { HOUR, HOUR }, { DAY, HOUR },
};

START_TEST(cache_control_counts_within_bounds)
{
    ck_assert_int_eq(issuer_refresh_delay(delays[_i][0]), delays[_i][1]);
}

static void start_attempt(void *arg)
{
    (void)arg;
}

static void recorded(void *arg, const struct attempt_result *result, enum dependency_state before)
{
    (void)arg, (void)result, (void)before;
}

static uint32_t no_jitter(void)
{
    return 0;
}

static void attempt_at(struct dependency_machine *issuer, int64_t now, enum outcome outcome)
{
    machine_advance(issuer, now);
    ck_assert(issuer->in_flight);
    machine_finish(issuer, &(struct attempt_result){ .outcome = outcome, .error = "down" }, now);
}

START_TEST(keys_outlast_failing_refreshes_by_a_day)
{
    struct dependency_policy policy =
        policy_for_issuer((enum resolve_mode)_i, (struct backoff){ SECOND, MINUTE }, 5);
    struct dependency_machine issuer;
    machine_init(&issuer, &policy, &(struct machine_hooks){ start_attempt, recorded, no_jitter, NULL }, 0);
    attempt_at(&issuer, 0, OUTCOME_OK);
    int64_t end = issuer.next_attempt + DAY;
    while (issuer.next_attempt < end)
        attempt_at(&issuer, issuer.next_attempt, OUTCOME_PERMANENT);
    ck_assert(machine_usable(&issuer, end - 1));
    ck_assert(!machine_usable(&issuer, end));

    int64_t recovery = issuer.next_attempt;
    attempt_at(&issuer, recovery, OUTCOME_OK);
    ck_assert(machine_usable(&issuer, recovery));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, cache_control_counts_within_bounds, 0, COUNT_OF(delays));
    tcase_add_loop_test(tests, keys_outlast_failing_refreshes_by_a_day, RESOLVE_BACKGROUND,
                        RESOLVE_ON_DEMAND + 1);
}
