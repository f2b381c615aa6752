#include "http_client/http_proxy.h"
#include "runner.h"

static const struct {
    const char *list, *host;
    bool direct;
} cases[] = {
    { "", "vault.ns.svc", false },
    { "a, * ,b", "vault.ns.svc", true },
    { "*", "[2001:db8::10]", true },
    { "*.svc", "vault.ns.svc", true },
    { "*.svc", "svc", false },
    { "*svc", "vault.ns.svc", false },
    { ".svc", "svc", true },
    { "svc", "vault.ns.svc", true },
    { "svc", "vault.nssvc", false },
    { "vault", "vault.ns.svc", false },
    { "NS.svc.", "vault.ns.SVC", true },
    { "ns.svc", "vault.ns.svc.", true },
    { "a b\tsvc\r\n", "vault.ns.svc", true },
    { "\"a,*.svc\"", "vault.ns.svc", true },
    { "vault.ns.svc:8200", "vault.ns.svc", true },
    { "svc:08200", "vault.ns.svc", true },
    { "svc:8200x", "vault.ns.svc", false },
    { "*.svc:8200", "vault.ns.svc", true },
    { "vault.ns.svc:8201", "vault.ns.svc", false },
    { "vault.ns.svc:", "vault.ns.svc", true },
    { ".,:8200,*.,/,[,],[]:8200,:", "vault.ns.svc", false },
    { "10.1.2.3", "10.1.2.3", true },
    { "10.1.2.3:8200", "10.1.2.3", true },
    { "10.1.2.3:80", "10.1.2.3", false },
    { "2.3", "10.1.2.3", false },
    { "10.9.9.9/8", "10.1.2.3", true },
    { "10.1.2.0/31", "10.1.2.3", false },
    { "10.1.2.2/31", "10.1.2.3", true },
    { "0.0.0.0/0", "10.1.2.3", true },
    { "0.0.0.0/0", "vault", false },
    { "0.0.0.0/0", "[2001:db8::10]", false },
    { "10.1.2.3/33,10.1.2.3/,10.1.2.3/-1,10.1.2.3/99999999999999999999", "10.1.2.3", false },
    { "::/0", "10.1.2.3", false },
    { "10.0.0.0/8", "[::ffff:10.1.2.3]", true },
    { "2001:db8::/32", "[2001:db8::10]", true },
    { "2001:db9::/32", "[2001:db8::10]", false },
    { "2001:db8::10/128", "[2001:db8::10]", true },
    { "2001:DB8:0::10", "[2001:db8::10]", true },
    { "[2001:db8::10]", "[2001:db8::10]", true },
    { "[2001:db8::10]:8200", "[2001:db8::10]", true },
    { "[2001:db8::10]:80", "[2001:db8::10]", false },
};

START_TEST(a_list_exempts_a_host_on_port_8200)
{
    OWNED_STRINGS entries = { 0 };
    no_proxy_add(&entries, cases[_i].list);
    ck_assert_msg(no_proxy_matches(&entries, cases[_i].host, "8200") == cases[_i].direct, "%s with %s",
                  cases[_i].host, cases[_i].list);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_list_exempts_a_host_on_port_8200, 0, COUNT_OF(cases));
}
