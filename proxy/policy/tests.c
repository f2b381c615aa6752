/* Reads and runs the tests in the trust file. They go through the very decision that the routes use, but with
 * no settings, so that a file passes or fails alike wherever it is loaded. */
#include <strings.h>

#include "base/utf8.h"
#include "policy/explanation.h"
#include "policy/sections.h"

enum {
    MAX_TESTS = 1000,
    MAX_REPORTED = 50,
    MAX_RULES_EXPLAINED = 10,
    TEST_TTL_S = 3600,
    MAX_ACCOUNT_SIZE = 4096,
    MAX_TEST_STEPS = 12000000, /* of all together, since a load runs them in one turn of the loop */
};

#define ROLE_DECIDES "with the plugin signer the Vault role decides this, so it cannot be tested"
#define TEST_TIME INT64_C(253402300800) /* after any "issued_before" */

struct expectation {
    bool refused;
    const char *rule; /* each of the rest is NULL or empty if the test leaves it open */
    const char *subject;
    struct strings scopes;
    struct strings audiences;
    json_object *claims;
};

/* Its strings are in `arena`. */
struct test {
    struct arena arena;
    const char *name;
    json_object *claims_document;
    json_object *expected_document;
    struct caller caller;
    struct token_request request;
    const struct gate *gate;
    struct expectation expected;
};

static void test_free(struct test *test)
{
    json_release(&test->claims_document);
    json_release(&test->expected_document);
    arena_free(&test->arena);
}

/* Reading */

static json_object *read_object(const struct reader *reader, const char *key, size_t max_size,
                                json_object **document)
{
    const char *value = reader_value(reader, key);
    if (json_text_is(value, '{'))
        *document = reader_parse(reader, key, value, max_size);
    else
        reader_error(reader, key, "it must be an object of claims");
    return json_member(*document, "value");
}

static void read_caller(const struct reader *reader, struct test *test)
{
    json_object *claims = read_object(reader, "claims", JWS_MAX_SIZE, &test->claims_document);
    const char *url = json_string_member(claims, "iss");
    const struct trusted_issuer *issuer = url ? trust_policy_find_named(reader->policy, url) : NULL;
    if (claims && !issuer)
        reader_error(reader, "claims.iss", "it must be the url of an entry in \"issuers\", exactly");
    if (!issuer)
        return;
    const char *subject = json_string(claim_named(claims, issuer->profile.subject_claim));
    test->caller = (struct caller){ issuer, claims, subject ? subject : "", INT64_MAX };
}

static void read_request(const struct reader *entry, struct test *test)
{
    static const char *const keys[] = { "scopes", "audiences", "gate", NULL };
    struct reader reader = reader_of_member(entry, "request");
    if (!reader.object || !reader_expect_keys(&reader, keys))
        return;
    test->request.scopes = reader_strings(&reader, "scopes", OPTIONAL);
    test->request.audiences = reader_strings(&reader, "audiences", OPTIONAL);
    const char *gate = reader_string(&reader, "gate", OPTIONAL);
    test->gate = gate ? trust_policy_find_gate(entry->policy, gate) : NULL;
    if (entry->options->roles)
        reader_refuse_keys(&reader, keys, ROLE_DECIDES);
    else if (gate && !test->gate)
        reader_error(&reader, "gate", "no entry in \"gates\" is named %.80s", gate);
    else if (gate && test->request.scopes.count + test->request.audiences.count > 0)
        reader_error(&reader, "gate",
                     "the gate says which scopes and audiences are asked for; leave those out");
}

static void read_expectation(const struct reader *entry, struct test *test)
{
    static const char *const keys[] = { "rule", "subject", "scopes", "audiences", "claims", NULL };
    struct expectation *expected = &test->expected;
    struct reader reader = reader_of_member(entry, "expect");
    if (!json_text_is(reader.object, '{')) {
        const char *word = reader_decode(entry, reader.object);
        expected->refused = word && strcasecmp(word, "refused") == 0;
        if (!expected->refused)
            reader_error(entry, "expect",
                         "it must be \"refused\", or an object such as {\"scopes\": [\"read\"]}");
        return;
    }
    reader_expect_keys(&reader, keys);
    expected->rule = reader_string(&reader, "rule", OPTIONAL);
    expected->subject = reader_string(&reader, "subject", OPTIONAL);
    expected->scopes = reader_strings(&reader, "scopes", OPTIONAL);
    expected->audiences = reader_strings(&reader, "audiences", OPTIONAL);
    if (reader_value(&reader, "claims"))
        expected->claims = read_object(&reader, "claims", TOKEN_MAX_SIZE, &test->expected_document);
    if (entry->options->roles)
        reader_refuse_keys(&reader, keys + 1, ROLE_DECIDES);
}

/* Comparing. Each returns false after writing what was expected. */

static bool check_text(const char *what, const char *expected, const char *got, struct text *out)
{
    if (!expected || same_string(expected, got))
        return true;
    text_add_format(out, "%s %s", what, expected);
    return false;
}

static bool check_set(const char *what, const struct strings *expected, const struct strings *got,
                      struct text *out)
{
    if (expected->count == 0 || strings_same_set(expected, got))
        return true;
    text_add_format(out, "%s ", what);
    strings_join(expected, " ", out);
    return false;
}

static bool check_claims(json_object *expected, const struct text *payload, struct text *out)
{
    if (!expected)
        return true;
    struct error error;
    OWNED_JSON got = json_parse_object(payload, NULL, &error);
    JSON_FOREACH(member, expected) {
        const char *name = json_object_iter_peek_name(&member);
        json_object *value = json_object_iter_peek_value(&member);
        if (!json_has(got, name) || !json_object_equal(value, json_member(got, name))) {
            text_add_format(out, "claim %s: %s", name, json_as_text(value));
            return false;
        }
    }
    return true;
}

static bool check(const struct expectation *expected, const struct decision *decision, bool granted,
                  struct text *out)
{
    if (granted == expected->refused) {
        text_add(out, granted ? "a refusal" : "a token");
        text_add_format(out, "%s%s", expected->rule ? " by rule " : "", expected->rule ? expected->rule : "");
        return false;
    }
    return !granted || (check_text("rule", expected->rule, decision->rule, out) &&
                        check_text("subject", expected->subject, decision->claims.subject, out) &&
                        check_set("scopes", &expected->scopes, &decision->scopes, out) &&
                        check_set("audiences", &expected->audiences, &decision->audiences, out) &&
                        check_claims(expected->claims, &decision->payload, out));
}

/* Running */

static void explain_failure(const struct test *test, const struct decision_input *input,
                            const struct decision *decision, struct strings *lines)
{
    const struct trust_policy *policy = input->policy;
    const char *wanted = test->expected.rule;
    if (!wanted || same_string(wanted, decision->rule)) {
        explain_passed_rules(input, decision, MAX_RULES_EXPLAINED, lines);
        return;
    }
    for (size_t i = 0; i < policy->rule_count; i++)
        if (same_string(policy->rules[i].name, wanted))
            explain_rule(input, &policy->rules[i], lines);
    if (lines->count == 0)
        strings_take(lines, string_join("no rule is named ", wanted));
}

static void add_lines(struct text *out, const char *label, const struct strings *lines, const char *separator)
{
    if (lines->count > 0)
        text_add_format(out, "\n  %s: ", label);
    strings_join(lines, separator, out);
}

/* If it fails, and `account` is not NULL, says there what it expected, what it got and why. */
static bool passes(const struct test *test, const struct trust_policy *policy, bool roles, size_t *steps,
                   struct text *account)
{
    struct token_defaults defaults = { .issuer = "https://token-issuer.invalid",
                                       .anonymous_grant.ttl_s = TEST_TTL_S,
                                       .takes_claims = !roles };
    struct decision_input input = { .defaults = &defaults,
                                    .usual_audiences = &(struct strings){ 0 },
                                    .policy = policy,
                                    .caller = &test->caller,
                                    .request = &test->request,
                                    .gate = test->gate,
                                    .has_services = policy->has_services,
                                    .service = trust_policy_find_service(
                                        policy, token_request_service(&test->request)),
                                    .now = TEST_TIME,
                                    .jti = SAMPLE_JTI };
    OWNED_DECISION decision = { 0 };
    struct refusal refusal = { 0 };
    bool granted = decide(&input, &decision, &refusal);
    *steps += decision.steps;
    /* A refusal for want of them would pass a test that the running proxy fails. */
    bool needs_service = decision.lacked_usual_audiences ||
                         (granted && decision.audiences.count == 0 && test->expected.audiences.count > 0);
    OWNED_TEXT wanted = { 0 };
    if (check(&test->expected, &decision, granted, &wanted) && !needs_service)
        return true;
    if (!account)
        return false;
    OWNED_STRINGS got = { 0 };
    OWNED_STRINGS why = { 0 };
    explain_outcome(&decision, granted ? NULL : &refusal, &got);
    if (needs_service)
        strings_add(&why,
                    "a rule or a gate that names no audiences has the service's, which a test cannot know; "
                    "name them there");
    else
        explain_failure(test, &input, &decision, &why);
    if (why.count == 0 && granted && !decision.service_issuer)
        strings_take(&why, string_format("rule %.200s is the first that matches, and no deny entry does",
                                         decision.rule));
    text_add(&wanted, wanted.length > 0 ? "" : test->expected.refused ? "a refusal" : "a token");
    utf8_make_inert(wanted.data);
    text_add_format(account, "\n  expected: %s", wanted.data);
    add_lines(account, "got", &got, "; ");
    add_lines(account, "why", &why, "\n       ");
    return false;
}

static void run(const struct reader *reader, const struct test *test, struct trust_report *report)
{
    const struct trust_policy *policy = reader->policy;
    bool roles = reader->options->roles;
    if (passes(test, policy, roles, &report->steps, NULL))
        return;
    struct trust_policy calm = *policy;
    calm.denial_count = calm.revocation_count = 0;
    bool overruled = policy->denial_count + policy->revocation_count > 0 &&
                     passes(test, &calm, roles, &report->steps, NULL);
    if (++*(overruled ? &report->overruled_count : &report->failed) > MAX_REPORTED)
        return;
    OWNED_TEXT account = { 0 };
    text_add_format(&account, test->name ? "%s \"%s\" failed" : "%s%s failed", reader->place,
                    test->name ? test->name : "");
    utf8_make_inert(account.data);
    (void)passes(test, overruled ? policy : &calm, roles, &report->steps, &account);
    if (account.length > MAX_ACCOUNT_SIZE) {
        size_t end = MAX_ACCOUNT_SIZE;
        while (utf8_width(account.data + end, account.length - end) == 0) /* within a character */
            end--;
        text_truncate(&account, end);
        text_add(&account, "...");
    }
    strings_add(overruled ? &report->overruled : &report->failures, account.data);
}

void run_tests(const struct reader *top, struct trust_report *report)
{
    static const char *const keys[] = { "name", "claims", "request", "expect", NULL };
    report->test_count = reader_list_length(top, "tests", MAX_TESTS);
    struct reader reader = { 0 };
    for (size_t i = 0; i < report->test_count; i++) {
        CLEANUP(test_free) struct test test = { .name = NULL };
        if (!reader_next_object(&reader, top, "tests", i, keys))
            continue;
        reader.arena = &test.arena;
        test.name = reader_string(&reader, "name", OPTIONAL);
        read_caller(&reader, &test);
        read_request(&reader, &test);
        read_expectation(&reader, &test);
        if (test.gate && test.caller.issuer &&
            same_string(test.caller.issuer->source.url, top->options->own_issuer))
            reader_error(&reader, "request.gate",
                         "a gate judges no token of ours by the rules; test a caller's");
        if (report->errors.count == 0)
            run(&reader, &test, report);
        if (report->errors.count == 0 && report->steps > MAX_TEST_STEPS)
            reader_error(&reader, NULL,
                         "the tests up to this one are too much work for a load; keep fewer tests, or fewer "
                         "deny entries, patterns that start with * and rules with \"continue\"");
    }
}
