#include "named_keys.h"
#include "runner.h"

#define START INT64_C(1800000000)
#define DAY INT64_C(86400)
#define WEEK (7 * DAY)

static void advance(struct key_ring *ring, int key, int64_t period, int64_t now)
{
    ck_assert_uint_gt(key_ring_keys_due(ring, now), 0);
    change_ring(key_ring_advance, ring, key, period, now);
}

START_TEST(a_key_is_published_for_a_period_before_and_after_it_signs)
{
    OWNED_KEY_RING ring = { 0 };
    advance(&ring, 1, WEEK, START);
    for (int week = 1; week < 5; week++) {
        int64_t now = START + week * WEEK;
        ck_assert_uint_eq(key_ring_keys_due(&ring, now - 1), 0);
        ck_assert_int_eq(number_of(&ring.current.jwk), week);
        ck_assert_int_eq(key_ring_last_expiry(&ring, WEEK), now + WEEK - 300);
        advance(&ring, week + 2, WEEK, now);
        for (int key = 1; key < 10; key++)
            ck_assert_int_eq(has_key(&ring, key), key >= week && key <= week + 2);
    }
}
END_TEST

START_TEST(downtime_of_any_length_causes_one_step)
{
    OWNED_KEY_RING ring = { 0 };
    advance(&ring, 1, WEEK, START);
    int64_t now = START + 100 * WEEK + 5;
    advance(&ring, 3, WEEK, now);
    ck_assert_int_eq(number_of(&ring.current.jwk), 2);
    ck_assert_int_eq(ring.signs_until, now + WEEK);
    ck_assert_uint_eq(key_ring_keys_due(&ring, now), 0);
}
END_TEST

START_TEST(a_shorter_period_drops_no_key_early)
{
    OWNED_KEY_RING ring = { 0 };
    advance(&ring, 1, WEEK, START);
    int next = 3;
    for (int64_t now = START; now < START + 3 * WEEK; now += 3600) {
        if (key_ring_keys_due(&ring, now))
            advance(&ring, next++, DAY, now);
        ck_assert_int_eq(has_key(&ring, 1), now < START + 2 * WEEK);
        ck_assert_uint_le(ring.previous_count, 2);
    }
    ck_assert_int_eq(next, 3 + 14);
}
END_TEST

START_TEST(a_longer_period_leaves_the_current_key_its_time)
{
    OWNED_KEY_RING ring = { 0 };
    advance(&ring, 1, 120, START);
    ck_assert_int_eq(key_ring_last_expiry(&ring, WEEK), START + 240 - 20);
}
END_TEST

START_TEST(a_key_that_a_fast_clock_dropped_is_put_back)
{
    OWNED_KEY_RING held = { 0 };
    OWNED_KEY_RING found = { 0 };
    OWNED_KEY_RING planned = { 0 };
    advance(&held, 1, WEEK, START);
    advance(&held, 3, WEEK, START + WEEK);
    key_ring_copy(&held, &found);
    advance(&found, 4, WEEK, START + 2 * WEEK);
    ck_assert(!has_key(&found, 1));
    ck_assert(key_ring_reconcile(&held, &found, WEEK, START + WEEK + DAY, &planned));
    ck_assert(has_key(&planned, 1) && has_key(&planned, 4));
    ck_assert(!key_ring_reconcile(&held, &found, WEEK, START + 2 * WEEK - 300, &planned));
}
END_TEST

/* One read by a replica, and its write. Returns whether it wrote. */
static bool visit(struct key_ring *held, struct key_ring *store, int *next_key, int64_t now)
{
    OWNED_KEY_RING planned = { 0 };
    struct key_plan plan = key_ring_plan(held, store, RISK_NONE, WEEK, now, &planned);
    if (plan.new_keys > 0) {
        advance(&planned, *next_key, WEEK, now);
        *next_key += (int)plan.new_keys;
    }
    if (plan.writes)
        key_ring_copy(&planned, store);
    key_ring_copy(store, held);
    return plan.writes;
}

static const int64_t clock_errors[] = { 365 * DAY, 8 * DAY, -365 * DAY, -8 * DAY };

START_TEST(a_moment_of_a_wrong_clock_stalls_nothing_and_drops_no_key)
{
    OWNED_KEY_RING held = { 0 };
    OWNED_KEY_RING store = { 0 };
    int next = 1;
    visit(&held, &store, &next, START);
    visit(&held, &store, &next, START + WEEK);
    int64_t now = START + WEEK + DAY;
    visit(&held, &store, &next, now + clock_errors[_i / 2]);
    if (_i % 2) /* that process has ended */
        key_ring_free(&held);
    visit(&held, &store, &next, now);
    ck_assert(!visit(&held, &store, &next, now + 10));
    ck_assert(has_key(&store, 1) && has_key(&store, 2));
    ck_assert_int_eq(store.signs_until, now + WEEK);
    for (int week = 1; week <= 2; week++)
        visit(&held, &store, &next, now + week * WEEK);
    ck_assert_uint_eq(store.previous_count, 1);
}
END_TEST

START_TEST(clocks_that_go_on_disagreeing_do_not_race_through_keys)
{
    OWNED_KEY_RING right = { 0 };
    OWNED_KEY_RING wrong = { 0 };
    OWNED_KEY_RING store = { 0 };
    int next = 1;
    for (int64_t now = START; now < START + 1000; now += 10) {
        visit(&right, &store, &next, now);
        ck_assert(has_key(&right, 1) && right.signs_until <= now + WEEK && right.signs_until > now);
        visit(&wrong, &store, &next, now + clock_errors[_i]);
    }
    ck_assert_int_le(next, 4);
}
END_TEST

START_TEST(a_step_that_an_earlier_release_put_off_keeps_its_previous_key)
{
    OWNED_KEY_RING held = { 0 };
    OWNED_KEY_RING store = { 0 };
    advance(&store, 1, WEEK, START);
    advance(&store, 3, DAY, START + WEEK);
    store.signs_until = START + 2 * WEEK;
    store.current.published_until = store.signs_until + DAY;
    visit(&held, &store, &(int){ 4 }, START + WEEK);
    ck_assert_int_eq(store.previous[0].published_until, START + 2 * WEEK);
}
END_TEST

START_TEST(a_revocation_outranks_any_generation_even_by_a_slow_clock)
{
    OWNED_KEY_RING old = { 0 };
    OWNED_KEY_RING revoked = { 0 };
    OWNED_KEY_RING planned = { 0 };
    advance(&old, 1, WEEK, START);
    change_ring(key_ring_revoke, &old, 3, WEEK, START + DAY);
    key_ring_copy(&old, &revoked);
    change_ring(key_ring_revoke, &revoked, 5, WEEK, START);
    old.generation = 1000;
    ck_assert(!key_ring_reconcile(&old, &revoked, WEEK, START + DAY, &planned));
    ck_assert(has_key(&planned, 5) && !has_key(&planned, 3));
    ck_assert(key_ring_reconcile(&revoked, &old, WEEK, START + DAY, &planned));
    ck_assert(has_key(&planned, 5) && !has_key(&planned, 3));
}
END_TEST

START_TEST(an_import_after_a_revocation_is_undone)
{
    OWNED_KEY_RING held = { 0 };
    OWNED_KEY_RING found = { 0 };
    OWNED_KEY_RING planned = { 0 };
    OWNED_JWKS leaked = { 0 };
    jwks_add(&leaked, numbered_key(1));
    change_ring(key_ring_revoke, &held, 2, WEEK, START);
    key_ring_import(&found, &leaked, (struct jwk[]){ numbered_key(4) }, WEEK, START + DAY);
    ck_assert(key_ring_reconcile(&held, &found, WEEK, START + DAY, &planned));
    ck_assert(!has_key(&planned, 1));
}
END_TEST

START_TEST(a_replica_trusts_a_read_for_an_hour_or_most_of_a_period)
{
    ck_assert_int_eq(ring_trusted_ms(WEEK), 3600000);
    ck_assert_int_eq(ring_trusted_ms(60), 50000);
    ck_assert_int_eq(ring_read_interval_ms(WEEK), 10000);
    ck_assert_int_eq(ring_read_interval_ms(6), 1000);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_key_is_published_for_a_period_before_and_after_it_signs);
    tcase_add_test(tests, downtime_of_any_length_causes_one_step);
    tcase_add_test(tests, a_shorter_period_drops_no_key_early);
    tcase_add_test(tests, a_longer_period_leaves_the_current_key_its_time);
    tcase_add_test(tests, a_key_that_a_fast_clock_dropped_is_put_back);
    tcase_add_loop_test(tests, a_moment_of_a_wrong_clock_stalls_nothing_and_drops_no_key, 0,
                        2 * COUNT_OF(clock_errors));
    tcase_add_loop_test(tests, clocks_that_go_on_disagreeing_do_not_race_through_keys, 0,
                        COUNT_OF(clock_errors));
    tcase_add_test(tests, a_step_that_an_earlier_release_put_off_keeps_its_previous_key);
    tcase_add_test(tests, a_revocation_outranks_any_generation_even_by_a_slow_clock);
    tcase_add_test(tests, an_import_after_a_revocation_is_undone);
    tcase_add_test(tests, a_replica_trusts_a_read_for_an_hour_or_most_of_a_period);
}
