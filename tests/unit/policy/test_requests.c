#include "policy/requests.h"
#include "runner.h"

#include "base/memory.h"

#define WEBSOCKET "Upgrade\0h2c, WebSocket\0"

static const struct {
    const char *pattern, *method, *target;
    bool matches;
    const char *fields;
} cases[] = {
    { "GET /a", "GET", "/a?b/../%", true, "" },
    { "GET /a", "HEAD", "/a", true, "" },
    { "HEAD /a", "GET", "/a", false, "" },
    { "GET /a", "get", "/a", false, "" },
    { "GET /a", "GETS", "/a", false, "" },
    { "GET /a", "GET", "/a/", false, "" },
    { "/a", "PUT", "/A", false, "" },
    { "/a", "PUT", "/%61", false, "" },
    { "/a", "PUT", "/ab", false, "" },
    { "/", "GET", "/?a", true, "" },
    { "/a/*", "GET", "/a/", true, "" },
    { "/a/*", "GET", "/a/b/c/", true, "" },
    { "/a/*", "GET", "/a", false, "" },
    { "/a/*", "GET", "/a?/", false, "" },
    { "/a/*", "GET", "/a/.well-known/%C3%A9%20x;v=1", true, "" },
    { "/a/*/c", "GET", "/a/b/c", true, "" },
    { "/a/*/c", "GET", "/a/b/b/c", false, "" },
    { "/a/*/c", "GET", "/a//c", false, "" },
    { "/a/*/c", "GET", "/a/b?/c", false, "" },
    { "/a/*/", "GET", "/a/", false, "" },
    { "/*", "OPTIONS", "*", false, "" },
    { "GET /a", "GET", "/a", false, WEBSOCKET },
    { "GET *", "GET", "/a", false, WEBSOCKET },
    { "/a", "GET", "/a", true, WEBSOCKET },
    { "GET /a", "GET", "/a", true, "Upgrade\0h2c\0" },
    { "/a", "POST", "/a", false, "A\0b\0X-HTTP-Method-Override\0DELETE\0" },
    { "POST *", "POST", "/a", false, "x_http.METHOD\0\0" },
    { "/a", "GET", "/a", false, "X_Original_URL\0/b\0" },
    { "/a", "GET", "/a", false, "SCRIPT_NAME\0/a\0" },
    { "/a", "GET", "/a", true, "X-Original-URLs\0/b\0X-Original\0/b\0" },
    { "*", "GET", "/a?_method=PUT", true, "X-Rewrite-Url\0/b\0" },
    { "/a", "POST", "/a?_method=PUT", false, "" },
    { "/a", "POST", "/a?b=%00;%5f%4dethod[]=PUT", false, "" },
    { "/a", "POST", "/a?b&+.method=PUT", false, "" },
    { "/a", "POST", "/a?method=1&payment_method=card", true, "" },
};

static struct judged_request request_of(const char *method, const char *target, const char *fields)
{
    return judged_request_of(&(struct http_head){ .method = method, .target = target, .fields = fields });
}

START_TEST(patterns_match)
{
    struct judged_request request = request_of(cases[_i].method, cases[_i].target, cases[_i].fields);
    ck_assert_ptr_null(request_pattern_error(cases[_i].pattern));
    ck_assert_int_eq(request_pattern_matches(cases[_i].pattern, &request), cases[_i].matches);
}

static const char *const ambiguous[] = {
    "//a",    "/a//",   "/a/..", "/a/./b",  "/a/%2e%2E/b", "/a/..;x/b", "/a/;x/b", "/a/.%20/b", "/a/...",
    "/a%2Fb", "/a%5cb", "/a\\b", "/a%252e", "/a%",         "/a%2",      "/a%zz",   "/a%3F",     "/a#b",
    "/a%23",  "/a%00",  "/a%0a", "/a%7f",   "/a%c0%ae",    "/a%ff",     "/a\xff",  "/a%c2%85",  "/a/..%3bx",
};

START_TEST(an_ambiguous_path_matches_only_any_path)
{
    struct judged_request request = request_of("GET", ambiguous[_i], "");
    ck_assert(!request_pattern_matches("/*", &request));
    ck_assert(request_pattern_matches("GET *", &request));
    ck_assert(!request_pattern_matches("PUT *", &request));
    ck_assert_ptr_nonnull(request_pattern_error(ambiguous[_i]));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, patterns_match, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, an_ambiguous_path_matches_only_any_path, 0, COUNT_OF(ambiguous));
}
