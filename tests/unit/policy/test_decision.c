#include "policies.h"
#include "policy/decision.h"

#define RULE(more) "{'issuer':'https://a.test','claims':{'sub':'*'}," more "}"
#define READS RULE("'scopes':['read']")
#define WRITES RULE("'scopes':['write']")
#define GOES_ON RULE("'scopes':['read'],'continue':true")
#define RULES(list) "'rules':[" list "]"
#define DENY(claims) RULES(READS) ",'deny':[{'claims':{" claims "}}]"

/* `outcome` is the one scope that is granted, or the reason of the refusal. */
static const struct {
    const char *policy, *claims, *asked[2], *outcome;
} cases[] = {
    { DENY("'a':'x*'"), "'a':'xy'", { 0 }, "no_rule" },
    { DENY("'a':'x*'"), "'a':'y'", { 0 }, "read" },
    { DENY("'a':'x*'"), "'b':'x'", { 0 }, "read" },
    { DENY("'a':'x*'"), "'a':['y','x']", { 0 }, "no_rule" },
    { DENY("'a':'x*'"), "'a':[]", { 0 }, "read" },
    { DENY("'a':'x*'"), "'a':[['y']]", { 0 }, "no_rule" },
    { DENY("'a':'x*'"), "'a':null", { 0 }, "no_rule" },
    { DENY("'a':'x*'"), "'a':{}", { 0 }, "no_rule" },
    { DENY("'a':'x*'"), "'a':1", { 0 }, "no_rule" },
    { DENY("'/a/b':'x'"), "'a':{'b':null}", { 0 }, "no_rule" },
    { DENY("'a':true"), "'a':false", { 0 }, "read" },
    { DENY("'a':true"), "'a':'false'", { 0 }, "no_rule" },
    { DENY("'a':7"), "'a':8", { 0 }, "read" },
    { DENY("'a':7"), "'a':'8'", { 0 }, "no_rule" },
    { DENY("'a':7"), "'a':8.0", { 0 }, "no_rule" },
    { DENY("'a':{'word':'x'}"), "'a':'y x'", { 0 }, "no_rule" },
    { DENY("'a':'x','b':'x'"), "'a':'x','b':'y'", { 0 }, "read" },
    { RULES(READS "," WRITES), "'a':1", { "write" }, "scope" },
    { RULES(GOES_ON "," WRITES), "'a':1", { 0 }, "read" },
    { RULES(GOES_ON "," WRITES), "'a':1", { "write" }, "write" },
    { RULES(GOES_ON "," WRITES), "'a':1", { "read", "write" }, "scope" },
    { RULES(GOES_ON), "'a':1", { "write" }, "scope" },
    { RULES(RULE("'scopes':['read','b'],'trim_scopes':true")), "'a':1", { "write", "read" }, "read" },
    { RULES(RULE("'scopes':['read'],'trim_scopes':true")), "'a':1", { "write" }, "scope" },
    { RULES(RULE("'scopes':['t:${a}']")), "'a':1", { 0 }, "t:${a}" },
    { RULES(RULE("'scopes':['t:1',{'template':'t:${a}'}]")), "'a':1", { 0 }, "t:1" },
    { RULES(RULE("'scopes':[{'template':'t:${b}'}],'continue':true") "," READS),
      "'a':1",
      { "read" },
      "no_rule" },
    { RULES(READS "," RULE("'scopes':['s'],'subject':'alice'")), "'a':1", { 0 }, "no_rule" },
};

START_TEST(one_rule_decides)
{
    OWNED_STRING file =
        string_format("{'issuers':[{'url':'https://a.test','audiences':['x']}],%s}", cases[_i].policy);
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(file, false, &errors);
    ck_assert_msg(policy, "%s", errors.data);
    OWNED_STRING written = string_format("{'sub':'alice',%s}", cases[_i].claims);
    OWNED_TEXT json = { 0 };
    add_json(&json, written);
    struct error error;
    OWNED_JSON claims = json_parse_object(&json, NULL, &error);
    CLEANUP(token_request_free) struct token_request request = { 0 };
    for (size_t i = 0; i < 2 && cases[_i].asked[i]; i++)
        strings_add(&request.scopes, cases[_i].asked[i]);
    struct token_defaults defaults = { .issuer = "us", .anonymous_grant.ttl_s = 60, .takes_claims = true };
    struct decision_input input = { .defaults = &defaults,
                                    .usual_audiences = &(struct strings){ 0 },
                                    .policy = policy,
                                    .caller = &(struct caller){ policy->issuers, claims, "alice", 100 },
                                    .request = &request,
                                    .jti = SAMPLE_JTI };
    OWNED_DECISION decision = { 0 };
    struct refusal refusal = { 0 };
    bool granted = decide(&input, &decision, &refusal);
    ck_assert_str_eq(granted ? decision.scopes.items[0] : refusal_names[refusal.reason], cases[_i].outcome);
    ck_assert(!granted || decision.scopes.count == 1);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_rule_decides, 0, COUNT_OF(cases));
}
