#include "policies.h"

#define URL "'url':'https://a.test'"
#define AUDIENCES "'audiences':['x']"
#define ISSUER "{" URL "," AUDIENCES "}"
#define PREFIXED "{'url':'https://b.test'," AUDIENCES ",'subject_prefix':'b:'}"
#define ISSUERS(list) "{'issuers':[" list "],'rules':[]}"
#define ISSUER_WITH(more) ISSUERS("{" URL "," AUDIENCES "," more "}")
#define RULES(list) "{'issuers':[" ISSUER "],'rules':[" list "]}"
#define OF_ISSUER "'issuer':'https://a.test'"
#define WHO OF_ISSUER ",'claims':{'sub':'a'}"
#define RULE_WITH(more) RULES("{" WHO ",'scopes':['s']," more "}")
#define CLAIMS(claims) RULES("{" OF_ISSUER ",'scopes':['s'],'claims':" claims "}")

START_TEST(what_is_left_out_has_its_default)
{
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(RULES("{" WHO ",'scopes':['s','t','s']}"), false, &errors);
    ck_assert_msg(policy, "%s", errors.data);
    ck_assert_int_eq(policy->issuers[0].source.resolve, RESOLVE_BACKGROUND);
    ck_assert_uint_eq(policy->issuers[0].source.attempts, 5);
    ck_assert(!policy->issuers[0].source.allow_http);
    ck_assert_str_eq(policy->rules[0].name, "rules[0]");
    ck_assert_uint_eq(policy->rules[0].grant.scopes.items.count, 2);
    ck_assert_uint_eq(policy->rules[0].grant.audiences.items.count, 0);
    ck_assert_int_eq(policy->rules[0].grant.ttl_s, 0);
}

static const char *const sound[] = {
    ISSUERS("{'url':'http://127.0.0.1:1/a'," AUDIENCES "}"),
    ISSUERS("{'url':'http://a.test'," AUDIENCES ",'allow_http':true}"),
    ISSUERS("{'url':'only-a-name'," AUDIENCES ",'jwks_url':'https://a.test/keys?v=1'}"),
    ISSUER_WITH("'resolve':'required','attempts':0"),
    ISSUER_WITH("'ca_file':'/ca','bearer_token_file':'/token'"),
    "{}",
    ISSUERS(""),
    ISSUERS(ISSUER "," PREFIXED),
    ISSUERS(PREFIXED "," ISSUER),
    "{'issuers':[" ISSUER "]}",
    RULE_WITH("'n\\u0061me':'\\u009b\\ud800 ]}\\\\'"),
    RULE_WITH("'name':'n','ttl':'1h30m','audiences':['a']"),
};

START_TEST(a_sound_file_is_read)
{
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(sound[_i], false, &errors);
    ck_assert_msg(policy, "%s", errors.data);
}

static void assert_one_error(const char *json, bool plugin, const char *start)
{
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(json, plugin, &errors);
    ck_assert_msg(!policy, "accepted in spite of: %s", start);
    ck_assert_msg(starts_with(errors.data, start) && !strchr(errors.data, '\n'), "wanted %s, got %s", start,
                  errors.data);
}

static const char *const invalid_files[][2] = {
    { "", "line 1: " },
    { "[]", "line 1: expected a JSON object" },
    { "{\n'issuers':[]\n'rules':[]}", "line 3: " },
    { "{\n// none\n}", "line 2: JSON has no comments" },
    { "{'rules':[],\n\n'rules':[]}", "line 3: the key \"rules\" is repeated" },
    { CLAIMS("{'sub':'a',\n'sub':'*'}"), "line 2: the key \"sub\" is repeated" },
    { "{'issuers':[" ISSUER "],'rules':[],'rule':[]}", "rule: unknown key" },
    { "{'issuers':[" ISSUER "],'rules':null}", "rules: it must be a list" },
    { "{'issuers':{}}", "issuers: it must be a list" },
    { ISSUER_WITH("'resolve':'required','attempts':1.0"), "issuers[0].attempts: it must be a whole" },
    { ISSUER_WITH("'resolve':'required','attempts':'1'"), "issuers[0].attempts: it must be a whole" },
    { ISSUER_WITH("'resolve':'required','attempts':4294967297"), "issuers[0].attempts: it must be a whole" },
    { CLAIMS("{'sub':[['a']]}"), "rules[0].claims.sub: it must be a string pattern" },
    { ISSUERS("null"), "issuers[0]: it must be an object" },
    { ISSUERS("{" AUDIENCES "}"), "issuers[0].url: it is missing" },
    { ISSUERS("{'url':'a.test'," AUDIENCES "}"), "issuers[0].url: the URL must start" },
    { ISSUERS("{'url':'http://a.test'," AUDIENCES "}"), "issuers[0].url: it is plain http" },
    { ISSUERS("{'url':'http://127.0.0.1.a.test'," AUDIENCES "}"), "issuers[0].url: it is plain http" },
    { ISSUERS("{'url':'https://u:p@a.test'," AUDIENCES "}"), "issuers[0].url: an issuer's URL may not" },
    { ISSUERS("{'url':'https://a.test '," AUDIENCES "}"), "issuers[0].url: remove the space" },
    { ISSUERS("{'url':'https://a.test/.well-known/openid-configuration'," AUDIENCES "}"),
      "issuers[0].url: it must be the issuer itself" },
    { ISSUERS("{" URL "}"), "issuers[0].audiences: it is missing" },
    { ISSUERS("{" URL ",'audiences':'x'}"), "issuers[0].audiences: it must be a list" },
    { ISSUERS("{" URL ",'audiences':['x','']}"), "issuers[0].audiences[1]: it must be a string" },
    { ISSUER_WITH("'audience':'x'"), "issuers[0].audience: unknown key" },
    { ISSUER_WITH("'resolve':'lazy'"), "issuers[0].resolve: it must be required," },
    { ISSUER_WITH("'resolve':'requried','attempts':3"), "issuers[0].resolve: it must be required," },
    { ISSUER_WITH("'resolve':'required ','attempts':3"), "issuers[0].resolve: remove the space" },
    { ISSUER_WITH("'attempts':3"), "issuers[0].attempts: it applies only" },
    { ISSUER_WITH("'resolve':'required','attempts':-1"), "issuers[0].attempts: it must be a whole" },
    { ISSUER_WITH("'allow_http':'false'"), "issuers[0].allow_http: it must be true or false" },
    { ISSUER_WITH("'jwks_url':'http://a.test/keys'"), "issuers[0].jwks_url: it is plain http" },
    { ISSUER_WITH("'discovery_url':'file:///a'"), "issuers[0].discovery_url: the URL must start" },
    { ISSUER_WITH("'jwks_url':'https://a.test','discovery_url':'https://a.test'"),
      "issuers[0].discovery_url: it is never fetched" },
    { ISSUER_WITH("'bearer_token_file':'/t'"), "issuers[0].bearer_token_file: it needs ca_file" },
    { ISSUER_WITH("'bearer_token_file':'/t','ca_file':'/c','jwks_url':'http://localhost/'"),
      "issuers[0].jwks_url: it must be https" },
    { ISSUERS("{" URL "," AUDIENCES ",'subject_prefix':'a'},{" URL "," AUDIENCES ",'subject_prefix':'b'}"),
      "issuers[1].url: https://a.test is listed twice" },
    { ISSUERS(ISSUER ",{'url':'https://b.test'," AUDIENCES "}"),
      "issuers[1].subject_prefix: only one issuer may have none" },
    { ISSUERS(ISSUER "," PREFIXED ",{'url':'https://c.test'," AUDIENCES "}"),
      "issuers[2].subject_prefix: only one issuer may have none" },
    { ISSUERS("{" URL "," AUDIENCES ",'subject_prefix':'ci'},"
              "{'url':'https://b.test'," AUDIENCES ",'subject_prefix':'ci2'}"),
      "issuers[1].subject_prefix: it and that of issuers[0]" },
    { RULES("7"), "rules[0]: it must be an object" },
    { RULES("{" WHO "}"), "rules[0].scopes: it is missing" },
    { RULES("{" WHO ",'scopes':[]}"), "rules[0].scopes: it must be a list" },
    { RULES("{" WHO ",'scopes':['read write']}"), "rules[0].scopes: \"read write\" is not one scope" },
    { RULES("{'issuer':'https://a.test/','claims':{'sub':'a'},'scopes':['s']}"),
      "rules[0].issuer: https://a.test/ is not the url" },
    { RULES("{'claims':{'sub':'a'},'scopes':['s']}"), "rules[0].issuer: it is missing" },
    { RULES("{" OF_ISSUER ",'scopes':['s']}"), "rules[0].claims: it must be an object" },
    { RULES("{" WHO ",'scopes':['s'],'name':'n'},{" WHO ",'scopes':['s'],'name':'n'}"),
      "rules[1].name: rules[0] has it too" },
    { RULE_WITH("'claim':{}"), "rules[0].claim: unknown key" },
    { RULE_WITH("'ttl':900"), "rules[0].ttl: it must be a duration" },
    { RULE_WITH("'ttl':null"), "rules[0].ttl: it must be a duration" },
    { RULE_WITH("'ttl':'15'"), "rules[0].ttl: " },
    { RULE_WITH("'ttl':'0s'"), "rules[0].ttl: " },
    { RULE_WITH("'ttl':'500ms'"), "rules[0].ttl: it must be at least 1s" },
    { RULE_WITH("'audiences':[]"), "rules[0].audiences: it must be a list" },
    { RULE_WITH("'role':'r'"), "rules[0].role: only the plugin signer" },
    { CLAIMS("{}"), "rules[0].claims: it must be an object" },
    { CLAIMS("{'sub':[]}"), "rules[0].claims.sub: it must be a string pattern" },
    { CLAIMS("{'sub':null}"), "rules[0].claims.sub: it must be a string pattern" },
    { CLAIMS("{'sub':['a',7.0]}"), "rules[0].claims.sub: a number must be whole" },
    { CLAIMS("{'sub':18446744073709551616}"), "rules[0].claims.sub: a number must be whole" },
    { CLAIMS("{'sub':{'words':'a'}}"), "rules[0].claims.sub: it must be a string pattern" },
    { CLAIMS("{'sub':{'word':'a','b':1}}"), "rules[0].claims.sub: it must be a string pattern" },
    { CLAIMS("{'sub':{'word':'a b'}}"), "rules[0].claims.sub: a word has no space" },
    { CLAIMS("{'sub':''}"), "rules[0].claims.sub: it must be a string that" },
    { CLAIMS("{'':'a'}"), "rules[0].claims.: a claim's name" },
    { CLAIMS("{'/a~':'a'}"), "rules[0].claims./a~: in a JSON pointer" },
};

START_TEST(an_error_names_its_place)
{
    assert_one_error(invalid_files[_i][0], false, invalid_files[_i][1]);
}

#define SCOPE(scope) RULES("{" WHO ",'scopes':['s'," scope "]}")
#define SECTION(key, entry) "{'issuers':[" ISSUER "],'" key "':[" entry "]}"
#define TEST_WITH(more) SECTION("tests", "{'claims':{'iss':'https://a.test'}" more "}")

static const char *const invalid_files_policy[][2] = {
    { SCOPE("{'template':'${a}'}"), "rules[0].scopes[1]: the template is malformed: a scope must start" },
    { SCOPE("{'template':'a:${a}','b':1}"), "rules[0].scopes[1]: a template is an object with one key" },
    { RULE_WITH("'audiences':[{'template':'${a'}]"), "rules[0].audiences[0]: the template is malformed" },
    { RULE_WITH("'subject':{'template':'a'}"), "rules[0].subject: the template is malformed" },
    { RULE_WITH("'subject':7"), "rules[0].subject: it must be a string" },
    { RULE_WITH("'add_claims':[]"), "rules[0].add_claims: it must be an object" },
    { RULE_WITH("'add_claims':{'':1}"), "rules[0].add_claims.: a claim's name" },
    { RULE_WITH("'add_claims':{'act':1}"), "rules[0].add_claims.act: that claim is reserved" },
    { RULE_WITH("'add_claims':{'a':{'template':1}}"), "rules[0].add_claims.a: a template is an object" },
    { RULE_WITH("'continue':'true'"), "rules[0].continue: it must be true or false" },
    { RULE_WITH("'continue':true,'trim_scopes':true"), "rules[0].trim_scopes: it cannot stand beside" },
    { RULE_WITH("'description':1"), "rules[0].description: it must be a string" },
    { ISSUER_WITH("'jwks_file':'k','jwks_url':'https://a.test'"), "issuers[0].jwks_url: nothing is fetched" },
    { ISSUER_WITH("'subject_claim':'/a~'"), "issuers[0].subject_claim: in a JSON pointer" },
    { ISSUER_WITH("'audience_claim':''"), "issuers[0].audience_claim: it must be a string" },
    { SECTION("deny", "{}"), "deny[0].claims: it must be an object" },
    { SECTION("deny", "{" WHO ",'scopes':['s']}"), "deny[0].scopes: unknown key" },
    { SECTION("deny", "{'issuer':'https://b.test','claims':{'a':1}}"), "deny[0].issuer: https://b.test" },
    { SECTION("deny", "{'name':'a'," WHO "},{'name':'a'," WHO "}"), "deny[1].name: deny[0] has it too" },
    { SECTION("tests", "{'claims':{'iss':'https://b.test'},'expect':{}}"), "tests[0].claims.iss: " },
    { SECTION("tests", "{'expect':{}}"), "tests[0].claims: it must be an object" },
    { TEST_WITH(""), "tests[0].expect: it must be" },
    { TEST_WITH(",'expect':{'scope':['s']}"), "tests[0].expect.scope: unknown key" },
    { TEST_WITH(",'expect':{},'request':{'scopes':'s'}"), "tests[0].request.scopes: it must be a list" },
};

START_TEST(a_error_in_templates_denials_or_tests_names_its_place)
{
    assert_one_error(invalid_files_policy[_i][0], false, invalid_files_policy[_i][1]);
}

static const char *const beyond_the_plugin[][2] = {
    { TEST_WITH(",'expect':{'scopes':['s']}"), "tests[0].expect.scopes: with the plugin signer" },
    { TEST_WITH(",'expect':{},'request':{'scopes':['s']}"), "tests[0].request.scopes: with the plugin" },
    { RULES("{" WHO "}"), "rules[0].role: it is missing" },
    { RULES("{" WHO ",'role':'../other'}"), "rules[0].role: " },
    { RULES("{" WHO ",'role':'r','scopes':['s']}"), "rules[0].scopes: the plugin signer cannot" },
    { RULES("{" WHO ",'role':'r','audiences':['a']}"), "rules[0].audiences: the plugin signer cannot" },
    { RULES("{" WHO ",'role':'r','ttl':'1m'}"), "rules[0].ttl: the plugin signer cannot" },
    { ISSUER_WITH("'subject_prefix':'a:'"), "issuers[0].subject_prefix: the plugin signer cannot" },
};

START_TEST(what_the_plugin_cannot_enforce_is_a_error)
{
    assert_one_error(beyond_the_plugin[_i][0], true, beyond_the_plugin[_i][1]);
}

START_TEST(every_error_is_reported_at_once)
{
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(
        "{'issuers':[{" URL "}],'rules':[{" WHO "},null,{" WHO ",'scopes':['s'],'ttl':1}]}", false, &errors);
    ck_assert_ptr_null(policy);
    static const char *const places[] = { "issuers[0].audiences:", "rules[0].scopes:", "rules[1]:",
                                          "rules[2].ttl:" };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        ASSERT_MENTIONS(errors.data, places[i]);
}

static const char *const with_password[] = {
    ISSUERS("{'url':'https://u:secret@a.test'," AUDIENCES "},{'url':'https://u:secret@a.test'," AUDIENCES
            "}"),
    RULES("{'issuer':'https://u:secret@a.test','claims':{'sub':'a'},'scopes':['s']}"),
};

START_TEST(a_error_repeats_no_password)
{
    OWNED_TEXT errors = { 0 };
    OWNED_POLICY policy = policy_of(with_password[_i], false, &errors);
    ck_assert_ptr_null(policy);
    ck_assert_msg(!strstr(errors.data, "secret"), "%s", errors.data);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, what_is_left_out_has_its_default);
    tcase_add_loop_test(tests, a_sound_file_is_read, 0, COUNT_OF(sound));
    tcase_add_loop_test(tests, an_error_names_its_place, 0, COUNT_OF(invalid_files));
    tcase_add_loop_test(tests, what_the_plugin_cannot_enforce_is_a_error, 0, COUNT_OF(beyond_the_plugin));
    tcase_add_loop_test(tests, a_error_in_templates_denials_or_tests_names_its_place, 0,
                        COUNT_OF(invalid_files_policy));
    tcase_add_test(tests, every_error_is_reported_at_once);
    tcase_add_loop_test(tests, a_error_repeats_no_password, 0, COUNT_OF(with_password));
}
