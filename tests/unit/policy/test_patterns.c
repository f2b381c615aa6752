#include <fnmatch.h>
#include <stdlib.h>

#include "policies.h"
#include "policy/rules.h"

static bool matches(const char *text, const char *value)
{
    OWNED_STRING own = string_copy(text);
    OWNED_STRING exact = string_copy(value); /* so that ASan sees a read past either end */
    return pattern_matches(&(struct pattern){ .text = own, .prefix_length = (uint32_t)strcspn(own, "*") },
                           exact, strlen(exact));
}

static const struct {
    const char *pattern;
    const char *value;
    bool matches;
} cases[] = {
    { "admin", "admin", true },
    { "admin", "Admin", false },
    { "admin", "admin2", false },
    { "admin", "xadmin", false },
    { "admin", "admin\n", false },
    { "admin", "*", false },
    { "*", "", true },
    { "setup:*", "setup:a:b/c", true },
    { "setup:*", "setup-evil:a", false },
    { "*@example.com", "a@example.com.evil", false },
    { "ab*ba", "aba", false },
    { "a.c", "abc", false },
    { "a?c", "abc", false },
    { "[ab]", "a", false },
    { "[ab]", "[ab]", true },
    { "a\\*", "a\\b", true },
};

START_TEST(only_the_star_is_special_and_the_whole_value_counts)
{
    ck_assert_int_eq(matches(cases[_i].pattern, cases[_i].value), cases[_i].matches);
}

static void fill(char *out, size_t size, const char *alphabet, unsigned *seed)
{
    size_t length = (size_t)rand_r(seed) % size;
    for (size_t i = 0; i < length; i++)
        out[i] = alphabet[(size_t)rand_r(seed) % strlen(alphabet)];
    out[length] = '\0';
}

START_TEST(random_patterns_agree_with_fnmatch)
{
    enum { ROUNDS = 50000 };
    unsigned seed = 8693;
    unsigned matched = 0;
    for (unsigned i = 0; i < ROUNDS; i++) {
        char pattern[8];
        char value[10];
        fill(pattern, sizeof pattern, "ab*", &seed);
        fill(value, sizeof value, "aabb*/", &seed);
        bool expected = fnmatch(pattern, value, 0) == 0;
        if (matches(pattern, value) != expected)
            ck_abort_msg("\"%s\" against \"%s\" should give %d", pattern, value, expected);
        matched += expected;
    }
    ck_assert(matched > ROUNDS / 20 && matched < ROUNDS / 2);
}

/* A matcher that backtracks would never finish this. */
START_TEST(many_stars_cost_little)
{
    OWNED_STRING value = string_format("%020000d", 0);
    ck_assert(!matches("*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*1*", value));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_the_star_is_special_and_the_whole_value_counts, 0, COUNT_OF(cases));
    tcase_add_test(tests, random_patterns_agree_with_fnmatch);
    tcase_add_test(tests, many_stars_cost_little);
}
