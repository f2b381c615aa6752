#include <stdio.h>
#include <string.h>

#include "issuance/admissions.h"
#include "runner.h"

#define UNIX INT64_C(1800000000000)
#define LATER (UNIX + 60000)

static const struct instant start = { .unix_ms = UNIX, .monotonic_ms = 5000 };
static struct admissions *table;

static void open_table(void)
{
    table = admissions_new();
}

static void close_table(void)
{
    admissions_free(table);
}

static struct admission_key key_of(int number)
{
    char token[32];
    return admissions_key(table, "gate", token, (size_t)snprintf(token, sizeof token, "token-%d", number));
}

static bool is_known(struct admission_key key, int64_t unix_passed, int64_t monotonic_passed)
{
    return admissions_find(table, &key,
                           (struct instant){ .unix_ms = UNIX + unix_passed,
                                             .monotonic_ms = start.monotonic_ms + monotonic_passed }) != NULL;
}

static void add(struct admission_key key, const char *admission, int64_t until)
{
    admissions_add(table, &key, admission, strlen(admission) + 1, until, start);
}

START_TEST(an_admission_is_for_one_gate_and_one_token)
{
    struct admission_key key = admissions_key(table, "ab", "c", 1);
    add(key, "minted", LATER);
    ck_assert_str_eq(admissions_find(table, &key, start), "minted");
    ck_assert(!is_known(admissions_key(table, "a", "bc", 2), 0, 0));
    ck_assert(!is_known(admissions_key(table, "ab", "d", 1), 0, 0));
    admissions_clear(table);
    ck_assert(!is_known(key, 0, 0));
    ck_assert_uint_eq(admissions_bytes(table), 0);
}
END_TEST

START_TEST(it_ends_on_time_by_either_clock)
{
    add(key_of(1), "alice", LATER);
    add(key_of(2), "alice", UNIX + 1500);
    add(key_of(3), "alice", UNIX);
    ck_assert(is_known(key_of(1), 59999, 59999));
    ck_assert(!is_known(key_of(1), 60000, 0));        /* the machine slept */
    ck_assert(!is_known(key_of(1), -3600000, 60000)); /* the clock was set back */
    ck_assert(is_known(key_of(2), 1499, 1499));
    ck_assert(!is_known(key_of(2), 1500, 1499));
    ck_assert(!is_known(key_of(3), 0, 0));
}
END_TEST

START_TEST(it_is_bounded_in_entries_and_in_bytes)
{
    static char large[16384];
    memset(large, 'x', sizeof large - 1);
    const char *admission = _i ? large : "alice";
    int count = _i ? 1000 : 4 * ADMISSIONS_MAX_COUNT;
    for (int i = 0; i < count; i++) {
        add(key_of(i), admission, LATER);
        if (!is_known(key_of(i), 0, 0) || admissions_bytes(table) > ADMISSIONS_MAX_BYTES)
            ck_abort_msg("at entry %d", i);
    }
    int known = 0;
    for (int i = 0; i < count; i++)
        known += is_known(key_of(i), 0, 0);
    int room = _i ? ADMISSIONS_MAX_BYTES / (int)sizeof large : ADMISSIONS_MAX_COUNT;
    ck_assert_int_le(known, room);
    ck_assert_int_ge(known, room * 9 / 10);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, open_table, close_table);
    tcase_add_test(tests, an_admission_is_for_one_gate_and_one_token);
    tcase_add_test(tests, it_ends_on_time_by_either_clock);
    tcase_add_loop_test(tests, it_is_bounded_in_entries_and_in_bytes, 0, 2);
}
