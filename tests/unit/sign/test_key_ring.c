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
        ck_assert_uint_le(ring.previous_count, 1);
    }
    ck_assert_int_eq(next, 3 + 1 + 7);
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
    advance(&found, 4, WEEK, START + 50 * WEEK);
    ck_assert(!has_key(&found, 1));
    ck_assert(key_ring_reconcile(&held, &found, WEEK, START + WEEK + DAY, &planned));
    ck_assert(has_key(&planned, 1) && has_key(&planned, 4));
    ck_assert(!key_ring_reconcile(&held, &found, WEEK, START + 2 * WEEK - 300, &planned));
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
    tcase_add_test(tests, a_revocation_outranks_any_generation_even_by_a_slow_clock);
    tcase_add_test(tests, an_import_after_a_revocation_is_undone);
    tcase_add_test(tests, a_replica_trusts_a_read_for_an_hour_or_most_of_a_period);
}
