#include <stdio.h>

#include "issuance/rate_limit.h"
#include "runner.h"

#define SECOND INT64_C(1000000)
#define START (1000 * SECOND)
#define ISSUER "https://a.test"

static int use_up(struct rate_limit *limit, const char *issuer, const char *name, int64_t now)
{
    int count = 0;
    while (count <= 10000 && rate_limit_take(limit, issuer, name, now) == 0)
        count++;
    return count;
}

static void let_crowd_pass(struct rate_limit *limit, const char *issuer, int takes_each)
{
    for (int i = 0; i < 50000; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "stranger-%d", i);
        for (int take = 0; take < takes_each; take++)
            ck_assert_int_eq(rate_limit_take(limit, issuer, name, START), 0);
    }
}

static const int rates[] = { 1, 3, 7, 100, 4999 };

START_TEST(burst_is_twice_the_rate_and_refills_at_the_rate)
{
    int rate = rates[_i];
    struct rate_limit *limit = rate_limit_new(rate);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START), 2 * (intmax_t)rate);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START + SECOND), rate);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START + 3600 * SECOND), 2 * (intmax_t)rate);
    rate_limit_free(limit);
}
END_TEST

START_TEST(refusals_cost_nothing_and_name_a_wait_that_is_enough)
{
    struct rate_limit *limit = rate_limit_new(1);
    use_up(limit, ISSUER, "alice", START);
    for (int64_t waited = 0; waited < SECOND; waited += 999)
        ck_assert_int_eq(rate_limit_take(limit, ISSUER, "alice", START + waited), 1);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START + SECOND), 1);
    rate_limit_free(limit);
}
END_TEST

START_TEST(callers_differ_by_issuer_and_by_name)
{
    struct rate_limit *limit = rate_limit_new(5);
    const char *const callers[][2] = {
        { "a", "bc" }, { "ab", "c" }, { "b", "bc" }, { "", "bc" }, { NULL, "bc" }
    };
    for (size_t i = 0; i < sizeof callers / sizeof *callers; i++)
        ck_assert_int_eq(use_up(limit, callers[i][0], callers[i][1], START), 10);
    rate_limit_free(limit);
}
END_TEST

START_TEST(a_crowd_of_modest_callers_does_not_refill_an_empty_bucket)
{
    struct rate_limit *limit = rate_limit_new(5);
    use_up(limit, ISSUER, "alice", START);
    let_crowd_pass(limit, ISSUER, 1);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START), 0);
    rate_limit_free(limit);
}
END_TEST

START_TEST(anonymous_callers_do_not_touch_a_verified_one)
{
    struct rate_limit *limit = rate_limit_new(1);
    ck_assert_int_eq(rate_limit_take(limit, ISSUER, "alice", START), 0);
    let_crowd_pass(limit, NULL, 2);
    ck_assert_int_eq(use_up(limit, ISSUER, "alice", START), 1);
    rate_limit_free(limit);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, burst_is_twice_the_rate_and_refills_at_the_rate, 0,
                        sizeof rates / sizeof *rates);
    tcase_add_test(tests, refusals_cost_nothing_and_name_a_wait_that_is_enough);
    tcase_add_test(tests, callers_differ_by_issuer_and_by_name);
    tcase_add_test(tests, a_crowd_of_modest_callers_does_not_refill_an_empty_bucket);
    tcase_add_test(tests, anonymous_callers_do_not_touch_a_verified_one);
}
