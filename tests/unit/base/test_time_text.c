#include "base/clock.h"
#include "base/text.h"
#include "runner.h"

START_TEST(durations_read_as_people_type_them)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = { { "500ms", 500 },  { "10s", 10000 }, { "1h30m", 5400000 }, { "1.5h", 5400000 },
                  { "10 S", 10000 }, { "0", 0 },       { "1m 5s", 65000 },   { "0.1s", 100 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ms = -1;
        ck_assert_msg(duration_read(cases[i].text, &ms, &(struct error){ 0 }) && ms == cases[i].ms, "%s",
                      cases[i].text);
    }
}

START_TEST(doubtful_durations_are_refused)
{
    static const char *const cases[] = { "",     "10",   "-1s",   "s",     "1d",
                                         "1e3s", "1,5s", "10sec", "0x10s", "99999999999h" };
    int64_t ms = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(!duration_read(cases[i], &ms, &(struct error){ 0 }), "%s", cases[i]);
}

START_TEST(timestamps_are_rfc_3339_in_utc)
{
    struct time_text written = timestamp_format(4102542245);
    ck_assert_str_eq(written.text, "2100-01-02T03:04:05Z");
    int64_t parsed = 0;
    ck_assert(timestamp_parse(written.text, &parsed) && parsed == 4102542245);
    ck_assert(!*timestamp_format(253402300800).text);
}

START_TEST(a_timestamp_may_have_a_fraction_and_a_zone)
{
    int64_t parsed = 0;
    ck_assert(timestamp_parse("1970-01-02T02:00:00.123456789+02:00", &parsed));
    ck_assert_int_eq(parsed, 86400);
    ck_assert(!timestamp_parse("1970-01-02T02:00:00", &parsed));
}

START_TEST(each_spelling_of_a_time_is_that_time)
{
    static const char *const cases[] = {
        "2024-02-29T00:00:00Z", "2024-02-29 00:00:00Z",      "2024-02-29t00:00:00z",
        "2024-02-28T23:59:60Z", "2024-02-28T18:30:00-05:30", "2024-02-29 01:00:00 +0100",
        "2024-2-29T1:00:00+01",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t parsed = 0;
        ck_assert_msg(timestamp_parse(cases[i], &parsed) && parsed == 1709164800, "%s", cases[i]);
    }
}

START_TEST(impossible_times_are_refused)
{
    static const char *const cases[] = {
        "26-12-29T10:00:00Z",
        "226-12-29T10:00:00Z",
        "20260-12-29T10:00:00Z",
        "2026-02-31T10:00:00Z",
        "2100-02-29T10:00:00Z",
        "2026-04-31T10:00:00Z",
        "2026-13-01T10:00:00Z",
        "2026-01-00T10:00:00Z",
        "2026-01-45 10:00:00Z",
        "2026-01-02T24:00:00Z",
        "2026-01-02T10:60:00Z",
        "2026-01-02T10:00:61Z",
        "2026-01-02T10:00:00+24:00",
        "2026-01-02T10:00:00-01:60",
        "2026-01-02T10:00:00Zx",
        "2026-01-02",
        "",
    };
    int64_t parsed = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(!timestamp_parse(cases[i], &parsed), "%s", cases[i]);
}

START_TEST(integers_are_written_whole)
{
    OWNED_TEXT text = { 0 };
    text_add_integer(&text, INT64_MIN);
    text_add_integer(&text, 0);
    text_add_integer(&text, INT64_MAX);
    ck_assert_str_eq(text.data, "-922337203685477580809223372036854775807");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, durations_read_as_people_type_them);
    tcase_add_test(tests, doubtful_durations_are_refused);
    tcase_add_test(tests, timestamps_are_rfc_3339_in_utc);
    tcase_add_test(tests, a_timestamp_may_have_a_fraction_and_a_zone);
    tcase_add_test(tests, each_spelling_of_a_time_is_that_time);
    tcase_add_test(tests, impossible_times_are_refused);
    tcase_add_test(tests, integers_are_written_whole);
}
