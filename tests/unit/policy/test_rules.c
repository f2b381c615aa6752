#include <stdlib.h>

#include "policies.h"
#include "policy/rules.h"

#define ISSUERS                                                                    \
    "'issuers':[{'url':'https://a.test','audiences':['x'],'subject_prefix':'a:'}," \
    "{'url':'https://b.test','audiences':['x'],'subject_prefix':'b:'}]"
#define RULE(name, issuer, claims) \
    "{'name':'" name "','issuer':'https://" issuer ".test','claims':" claims ",'scopes':['s']}"

static const struct rule *rules_match(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                                      json_object *claims)
{
    OWNED_MATCHER matcher = matcher_new(policy, issuer, claims);
    return matcher_next_rule(&matcher);
}

static char *matching_rule(const char *rules, size_t issuer, const char *claims_json)
{
    OWNED_STRING json = string_format("{" ISSUERS ",'rules':[%s]}", rules);
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(json, false, &errors);
    ck_assert_msg(policy, "%s", errors.data);
    OWNED_JSON claims = document_of(claims_json);
    const struct rule *rule = rules_match(policy, &policy->issuers[issuer], claims);
    return string_copy(rule ? rule->name : NULL);
}

static const struct {
    const char *wanted;
    const char *claims;
    bool matches;
} conditions[] = {
    { "{'sub':'a*'}", "{'sub':'alice'}", true },
    { "{'sub':['bob','alice']}", "{'sub':'alice'}", true },
    { "{'sub':['bob','carol']}", "{'sub':'alice'}", false },
    { "{'sub':'alice','team':'ops'}", "{'sub':'alice','team':'ops'}", true },
    { "{'sub':'alice','team':'ops'}", "{'sub':'alice','team':'dev'}", false },
    { "{'sub':'alice','team':'ops'}", "{'sub':'bob','team':'ops'}", false },
    { "{'team':'*'}", "{'sub':'alice'}", false },
    { "{'team':'*'}", "{'team':null}", false },
    { "{'team':'*'}", "{'team':7}", false },
    { "{'team':'*'}", "{'team':true}", false },
    { "{'team':'*'}", "{'team':{'a':'b'}}", false },
    { "{'team':'*'}", "{'team':[]}", false },
    { "{'groups':'ops'}", "{'groups':[7,null,'dev','ops']}", true },
    { "{'groups':'ops'}", "{'groups':[['ops']]}", false },
    { "{'groups':'ops'}", "{'groups':'dev ops'}", false },
    { "{'scope':{'word':'read'}}", "{'scope':'write  read'}", true },
    { "{'scope':{'word':'read'}}", "{'scope':'read'}", true },
    { "{'scope':{'word':'read'}}", "{'scope':['a','b read c']}", true },
    { "{'scope':{'word':'read'}}", "{'scope':'readonly unread'}", false },
    { "{'scope':{'word':'read'}}", "{'scope':'a,read a\\tread'}", false },
    { "{'scope':{'word':'r*d'}}", "{'scope':'run ahead'}", false },
    { "{'scope':{'word':'*'}}", "{'scope':' '}", false },
    { "{'scope':['admin',{'word':'a:*'}]}", "{'scope':'b a:1'}", true },
    { "{'id':42}", "{'id':42}", true },
    { "{'id':[7,42]}", "{'id':[1,42]}", true },
    { "{'id':42}", "{'id':420}", false },
    { "{'id':42}", "{'id':'42'}", false },
    { "{'id':42}", "{'id':42.5}", false },
    { "{'id':'42'}", "{'id':42}", false },
    { "{'id':1}", "{'id':true}", false },
    { "{'id':-0}", "{'id':0}", true },
    { "{'id':-7}", "{'id':-7}", true },
    { "{'id':9007199254740993}", "{'id':9007199254740992}", false },
    { "{'id':9223372036854775807}", "{'id':9223372036854775808}", false },
    { "{'id':18446744073709551615}", "{'id':18446744073709551615}", true },
    { "{'id':18446744073709551615}", "{'id':18446744073709551616}", false },
    { "{'id':-9223372036854775808}", "{'id':-9223372036854775809}", false },
    { "{'verified':true}", "{'verified':true}", true },
    { "{'verified':true}", "{'verified':false}", false },
    { "{'verified':true}", "{'verified':'true'}", false },
    { "{'verified':true}", "{'verified':1}", false },
    { "{'verified':[true,'true']}", "{'verified':'true'}", true },
    { "{'guest':false}", "{'guest':false}", true },
    { "{'guest':false}", "{}", false },
    { "{'guest':false}", "{'guest':null}", false },
    { "{'/kubernetes.io/namespace':'setup'}", "{'kubernetes.io':{'namespace':'setup'}}", true },
    { "{'/kubernetes.io/namespace':'setup'}", "{'kubernetes.io/namespace':'setup'}", false },
    { "{'/kubernetes.io/namespace':'setup'}", "{'/kubernetes.io/namespace':'setup'}", false },
    { "{'/kubernetes.io/namespace':'setup'}", "{'kubernetes.io':'setup'}", false },
    { "{'/kubernetes.io/namespace':'setup'}", "{'kubernetes.io':null}", false },
    { "{'https://x.test/role':'ops'}", "{'https://x.test/role':'ops'}", true },
    { "{'a.b':'ops'}", "{'a':{'b':'ops'}}", false },
    { "{'/a~1b/~01':'ops'}", "{'a/b':{'~1':'ops'}}", true },
    { "{'/a/%s%n':'ops'}", "{'a':{'%s%n':'ops'}}", true },
    { "{'/groups/1':'ops'}", "{'groups':['dev','ops']}", true },
    { "{'/groups/2':'ops'}", "{'groups':['dev','ops']}", false },
    { "{'/groups/name':'ops'}", "{'groups':['ops']}", false },
    { "{'/groups/a':'ops'}", "{'groups':['ops']}", false },
};

START_TEST(a_rule_matches_when_all_its_claims_do)
{
    OWNED_STRING rule = string_format(RULE("only", "a", "%s"), conditions[_i].wanted);
    OWNED_STRING name = matching_rule(rule, 0, conditions[_i].claims);
    ck_assert_pstr_eq(name, conditions[_i].matches ? "only" : NULL);
}

static const struct {
    size_t issuer;
    const char *claims;
    const char *rule;
} callers[] = {
    { 0, "{'sub':'alice'}", "narrow" },
    { 0, "{'sub':'bob'}", "wide" },
    { 1, "{'sub':'bob'}", "foreign" },
    { 1, "{'sub':'alice'}", NULL },
};

START_TEST(the_first_match_among_the_issuers_own_rules_wins)
{
    static const char rules[] = RULE("foreign", "b", "{'sub':'bob'}") "," RULE(
        "narrow", "a", "{'sub':'alice'}") "," RULE("wide", "a", "{'sub':'*'}");
    OWNED_STRING name = matching_rule(rules, callers[_i].issuer, callers[_i].claims);
    ck_assert_pstr_eq(name, callers[_i].rule);
}

static unsigned seed;

static unsigned below(unsigned bound)
{
    return (unsigned)rand_r(&seed) % bound;
}

/* From so few letters that values and patterns often start alike; one of them is not ASCII. */
static void add_scalar(struct text *out, bool pattern)
{
    static const char *const letters[] = { "a", "b", "\xc3\xa9", "*" };
    if (below(12) == 0) {
        text_add(out, below(2) ? "true" : "false");
        return;
    }
    if (below(12) == 0) {
        text_add_integer(out, below(3));
        return;
    }
    bool word = pattern && below(8) == 0;
    text_add(out, word ? "{'word':'" : "'");
    for (unsigned left = below(4) + pattern; left > 0; left--)
        text_add(out, !pattern && below(8) == 0 ? " " : letters[below(COUNT_OF(letters))]);
    text_add(out, word ? "'}" : "'");
}

static void add_claims(struct text *out, bool patterns)
{
    const char *separator = "{";
    for (unsigned claim = below(3); claim < 4; claim += 1 + below(patterns ? 4 : 2), separator = ",") {
        unsigned elements = below(3) ? 0 : 1 + below(3);
        text_add_format(out, "%s'c%u':%s", separator, claim, elements ? "[" : "");
        add_scalar(out, patterns);
        for (unsigned i = 1; i < elements; i++) {
            text_add(out, ",");
            add_scalar(out, patterns);
        }
        text_add(out, elements ? "]" : "");
    }
    text_add(out, "}");
}

static struct trust_policy *random_policy(void)
{
    OWNED_TEXT json = { 0 };
    text_add(&json, "{" ISSUERS ",'rules':[");
    for (unsigned left = 1 + below(60); left > 0; left--) {
        OWNED_TEXT claims = { 0 };
        add_claims(&claims, true);
        text_add_format(&json, RULE("r%u", "%s", "%s") "%s", left, below(2) ? "a" : "b", claims.data,
                        left > 1 ? "," : "]}");
    }
    OWNED_TEXT errors = { 0 };
    struct trust_policy *policy = policy_of(json.data, false, &errors);
    ck_assert_msg(policy, "%s", errors.data);
    return policy;
}

static const struct rule *first_by_trying_each(const struct trust_policy *policy,
                                               const struct trusted_issuer *issuer, json_object *claims)
{
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        bool holds = rule->issuer == issuer;
        for (const struct condition *each = rule->conditions; each < rule->conditions + rule->condition_count;
             each++)
            holds =
                holds && condition_holds(each, claim_named(claims, policy->claim_names.items[each->claim]));
        if (holds)
            return rule;
    }
    return NULL;
}

START_TEST(the_index_finds_the_same_rule_as_trying_each)
{
    enum { POLICIES = 200, TOKENS = 50 };
    seed = 7519;
    unsigned matched = 0;
    for (unsigned i = 0; i < POLICIES; i++) {
        OWNED_POLICY policy = random_policy();
        for (unsigned j = 0; j < TOKENS; j++) {
            OWNED_TEXT json = { 0 };
            add_claims(&json, false);
            OWNED_JSON claims = document_of(json.data);
            const struct trusted_issuer *issuer = &policy->issuers[below(2)];
            const struct rule *expected = first_by_trying_each(policy, issuer, claims);
            if (rules_match(policy, issuer, claims) != expected)
                ck_abort_msg("policy %u differs for %s", i, json.data);
            matched += expected != NULL;
        }
    }
    ck_assert(matched > POLICIES * TOKENS / 5 && matched < POLICIES * TOKENS * 4 / 5);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rule_matches_when_all_its_claims_do, 0, COUNT_OF(conditions));
    tcase_add_loop_test(tests, the_first_match_among_the_issuers_own_rules_wins, 0, COUNT_OF(callers));
    tcase_add_test(tests, the_index_finds_the_same_rule_as_trying_each);
}
