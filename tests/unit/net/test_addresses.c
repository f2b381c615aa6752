#include "base/text.h"
#include "net/address.h"
#include "net/url.h"
#include "runner.h"

static struct error error;

START_TEST(only_a_loopback_bind_counts_as_loopback)
{
    static const struct {
        const char *text;
        const char *formatted;
        bool loopback;
    } cases[] = { { ":8080", "[::]:8080", false },        { "0.0.0.0:1", "0.0.0.0:1", false },
                  { "127.9.9.9:1", "127.9.9.9:1", true }, { "LocalHost:80", "127.0.0.1:80", true },
                  { "[::1]:0", "[::1]:0", true },         { "128.0.0.1:65535", "128.0.0.1:65535", false } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        ck_assert(address_parse(cases[i].text, &address, &error));
        struct address_text formatted = address_format(&address);
        ck_assert_str_eq(formatted.text, cases[i].formatted);
        ck_assert(address_is_loopback(&address) == cases[i].loopback);
    }
}

START_TEST(malformed_addresses_are_refused)
{
    static const char *const cases[] = { "8080",   ":",       ":65536", ":-1",    ":80x",
                                         "::1:80", "[::1:80", "[:80",   "host:80" };
    struct address address;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(!address_parse(cases[i], &address, &error), "%s", cases[i]);
}

START_TEST(a_host_that_only_looks_local_is_not_loopback)
{
    static const char *const cases[] = { "http://127.0.0.1.example/", "http://127.0.0.1@example/",
                                         "http://localhost.example/", "http://example/#@127.0.0.1" };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_URL url = { 0 };
        ck_assert_msg(url_parse(cases[i], &url, &error) && !url.loopback, "%s", cases[i]);
    }
}

START_TEST(a_url_is_shown_without_its_secrets)
{
    OWNED_URL url = { 0 };
    ck_assert(url_parse("HTTPS://user:secret@[::1]:8200/path?key=secret", &url, &error));
    ck_assert_str_eq(url.shown, "https://[::1]:8200/path");
    ck_assert(url.https && url.loopback);
}

START_TEST(paths_join_with_single_slashes_and_cannot_climb)
{
    OWNED_STRING joined = url_join("http://vault/prefix//", "/a//b/");
    ck_assert_str_eq(joined, "http://vault/prefix/a/b");
    ck_assert(is_plain_path("/a/b.c/") && !is_plain_path("a/../b") && !is_plain_path("a?b") &&
              !is_plain_path("/"));
    ck_assert(is_plain_name("a-b") && !is_plain_name("a/b") && !is_plain_name("%2e"));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_a_loopback_bind_counts_as_loopback);
    tcase_add_test(tests, malformed_addresses_are_refused);
    tcase_add_test(tests, a_host_that_only_looks_local_is_not_loopback);
    tcase_add_test(tests, a_url_is_shown_without_its_secrets);
    tcase_add_test(tests, paths_join_with_single_slashes_and_cannot_climb);
}
