/* From the issuer's decision, through a signed token and a view, to the guard's verdict. */
#include <openssl/evp.h>

#include "policies.h"
#include "policy/decision.h"
#include "policy/view.h"

#define US "https://us.test"
#define NAME "finance/reports"
#define AUDIENCE "svc://" NAME
#define ISSUERS                                                                \
    "'issuers':[{'url':'in-cluster','audiences':['x'],'subject_prefix':'k:'}," \
    "{'url':'https://a.test','audiences':['x'],'for_services':{'team':'in'}}," \
    "{'url':'" US "/services','audiences':['x'],'subject_prefix':'s:','for_services':{'sub':'*'}}]"
#define ALLOW                                                                      \
    "'allow':[{'serviceAccounts':['shop/web','billing/*'],'requests':['GET /a']}," \
    "{'subjects':['ali*','k:*','s:*','nobody'],'requests':['GET "                  \
    "/a']},{'anonymous':true,'requests':['/open']}]"
#define SERVICES "'services':[{'name':'" NAME "','guards':['ali*','k:*']," ALLOW "}]"
#define AUDITED "'services':[{'name':'" NAME "','mode':'audit'}]"
#define RULE \
    "'rules':[{'issuer':'https://a.test','claims':{'sub':'*'},'scopes':['s'],'audiences':['" AUDIENCE "']}]"
#define ACCOUNT(name) "{'iss':'in-cluster','sub':'system:serviceaccount:" name "'}"
#define PERSON(name, team) "{'iss':'https://a.test','sub':'" name "','team':'" team "'}"
#define ALICE PERSON("alice", "in")

enum { NOW = 1800000000, TTL_S = 60 };

static struct trust_policy *policy_with(const char *sections)
{
    OWNED_STRING file = string_format("{" ISSUERS ",%s}", sections);
    OWNED_TEXT json = { 0 };
    add_json(&json, file);
    OWNED_TRUST_REPORT report = { 0 };
    struct trust_policy *policy = trust_file_parse(&json, &(struct trust_file_options){ 0 }, &report);
    ck_assert_msg(policy, "%s", report.errors.items[0]);
    return policy;
}

typedef bool decider(const struct decision_input *input, struct decision *out, struct refusal *refusal);

/* "granted", or the reason. `caller` is NULL for an anonymous one, and `audiences` are divided by spaces. */
static const char *ask(decider *how, const char *sections, const char *caller, const char *audiences,
                       struct text *payload)
{
    OWNED_POLICY policy = policy_with(sections);
    OWNED_JSON claims = caller ? document_of(caller) : NULL;
    CLEANUP(token_request_free) struct token_request request = { 0 };
    strings_add_split(&request.audiences, audiences, " ");
    struct token_defaults defaults = { .issuer = US,
                                       .anonymous_subject = "nobody",
                                       .subject_is_reserved = true,
                                       .anonymous_grant = { .ttl_s = TTL_S,
                                                            .audiences.items = request.audiences },
                                       .takes_claims = true };
    struct caller known = { trust_policy_find_issuer(policy, json_string_member(claims, "iss")), claims,
                            json_string_member(claims, "sub"), INT64_MAX };
    struct decision_input input = { .defaults = &defaults,
                                    .usual_audiences = &(struct strings){ 0 },
                                    .policy = policy,
                                    .caller = caller ? &known : NULL,
                                    .request = &request,
                                    .has_services = policy->has_services,
                                    .service =
                                        trust_policy_find_service(policy, token_request_service(&request)),
                                    .now = NOW,
                                    .jti = "id" };
    OWNED_DECISION decision = { 0 };
    struct refusal refusal = { 0 };
    if (!how(&input, &decision, &refusal))
        return refusal_names[refusal.reason];
    if (payload)
        text_add(payload, decision.payload.data);
    return "granted";
}

static const struct {
    const char *sections, *caller, *audiences, *token, *guard;
} cases[] = {
    { SERVICES, ALICE, AUDIENCE, "granted", "granted" },
    { SERVICES, ACCOUNT("shop:web"), AUDIENCE, "granted", "not_a_guard" },
    { SERVICES, ACCOUNT("billing:any"), AUDIENCE, "granted", "not_a_guard" },
    { SERVICES, ACCOUNT("billing:a/b"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, ACCOUNT("finance:web"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, PERSON("alice", "out"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, PERSON("system:serviceaccount:shop:web", "in"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, PERSON("k:forged", "in"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, PERSON("nobody", "in"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES "," RULE, PERSON("bob", "in"), AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES, NULL, AUDIENCE, "audience", "no_token" },
    { SERVICES, ALICE, "svc://finance/other", "no_rule", "unknown_service" },
    { SERVICES, ALICE, "svc://Finance", "audience", "unknown_service" },
    { SERVICES, ALICE, "api " AUDIENCE, "audience", "granted" },
    { SERVICES, ALICE, AUDIENCE " svc://a/b", "audience", "granted" },
    { SERVICES ",'deny':[{'claims':{'team':'in'}}]", ALICE, AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES ",'revoked':[{'claims':{'sub':'alice'}}]", ALICE, AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES ",'revoked':[{'claims':{'team':'in'}}]", ALICE, AUDIENCE, "no_rule", "not_a_guard" },
    { SERVICES ",'revoked':[{'claims':{'aud':'" AUDIENCE "'}}]", ALICE, AUDIENCE, "no_rule", "granted" },
    { SERVICES, "{'iss':'" US "/services','sub':'a','" CALLER_CLAIM "':{}}", AUDIENCE, "invalid_token",
      "invalid_token" },
    { SERVICES ",'revoked':[{'issued_before':'2999-01-01T00:00:00Z'}]", ALICE, AUDIENCE, "no_rule",
      "granted" },
    { AUDITED, PERSON("bob", "in"), AUDIENCE, "granted", "not_a_guard" },
    { AUDITED, ACCOUNT("any:one"), AUDIENCE, "granted", "not_a_guard" },
    { AUDITED, PERSON("bob", "out"), AUDIENCE, "no_rule", "not_a_guard" },
    { RULE, PERSON("bob", "out"), AUDIENCE, "granted", "unknown_service" },
};

START_TEST(who_gets_a_token_and_who_may_guard)
{
    ck_assert_str_eq(ask(decide, cases[_i].sections, cases[_i].caller, cases[_i].audiences, NULL),
                     cases[_i].token);
    ck_assert_str_eq(ask(decide_guard, cases[_i].sections, cases[_i].caller, cases[_i].audiences, NULL),
                     cases[_i].guard);
}

START_TEST(an_access_policy_is_guarded_by_its_namespace)
{
    OWNED_STRINGS errors = { 0 };
    struct service_policy *service = service_policy_parse(NAME, "{}", &errors);
    ck_assert(service_names_guard(service, &(struct service_caller){ .account = (char[]){ "finance/x" } }));
    ck_assert(!service_names_guard(service, &(struct service_caller){ .account = (char[]){ "finances/x" } }));
    memory_free(service);
    ck_assert_ptr_null(service_policy_parse(NAME, "{\"guards\":[\"*\"]}", &errors));
    ASSERT_MENTIONS(errors.items[0], "spec.guards: unknown key");
}

static void add_key(struct jwks *keys)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    struct jwk jwk = { 0 };
    struct error error;
    ck_assert(jwk_from_key(key, &jwk, &error));
    EVP_PKEY_free(key);
    jwks_add(keys, jwk);
}

static void write_view(const char *sections, const struct jwks *keys, struct text *out)
{
    OWNED_POLICY policy = policy_with(sections);
    view_write_own(policy->services[0], out);
    view_write_shared(policy, US, keys, 0, NULL, out);
}

#define REVOKED(entry) SERVICES ",'revoked':[" entry "]"

/* The token is issued under one file, and judged under a later one. */
static const struct {
    const char *issued_under, *caller, *judged_under;
    int age_s;
    enum service_token token;
    int status;
} journeys[] = {
    { SERVICES, ALICE, SERVICES, TTL_S - 1, SERVICE_TOKEN_GOOD, 0 },
    { SERVICES, ALICE, SERVICES, TTL_S, SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ACCOUNT("shop:web"), SERVICES, 0, SERVICE_TOKEN_GOOD, 0 },
    { SERVICES, ALICE, "'services':[{'name':'" NAME "'}]", 0, SERVICE_TOKEN_GOOD, 403 },
    { SERVICES, ALICE, "'services':[{'name':'finance/other'," ALLOW "}]", 0, SERVICE_TOKEN_BAD, 401 },
    { AUDITED, ACCOUNT("any:one"), SERVICES, 0, SERVICE_TOKEN_GOOD, 403 },
    { AUDITED, PERSON("system:serviceaccount:shop:web", "in"), SERVICES, 0, SERVICE_TOKEN_GOOD, 403 },
    { RULE, ALICE, SERVICES, 0, SERVICE_TOKEN_FOREIGN, 401 },
    { SERVICES, ALICE, REVOKED("{'claims':{'jti':[1,true,{'word':'id'}]}}"), 0, SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ALICE, REVOKED("{'claims':{'jti':'id','sub':'bob'}}"), 0, SERVICE_TOKEN_GOOD, 0 },
    { SERVICES, ALICE, REVOKED("{'claims':{'iss':'" US "'}}"), 0, SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ALICE, REVOKED("{'claims':{'sub':'k:alice'}}"), 0, SERVICE_TOKEN_GOOD, 0 },
    { SERVICES, ALICE, REVOKED("{'issued_before':'2027-01-15T08:00:00Z'}"), 0, SERVICE_TOKEN_GOOD, 0 },
    { SERVICES, ALICE, REVOKED("{'issued_before':'2027-01-15T08:00:01Z'}"), 0, SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ALICE, REVOKED("{'issued_before':'9999-12-31T23:59:59-05:00'}"), 0, SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ACCOUNT("shop:web"), REVOKED("{'claims':{'sub':'system:serviceaccount:shop:web'}}"), 0,
      SERVICE_TOKEN_BAD, 401 },
    { SERVICES, ACCOUNT("shop:web"), REVOKED("{'claims':{'idp':'in-cluster'}}"), 0, SERVICE_TOKEN_BAD, 401 },
};

START_TEST(a_guard_applies_the_policy_as_it_stands)
{
    OWNED_JWKS keys = { 0 };
    add_key(&keys);
    OWNED_TEXT payload = { 0 };
    OWNED_TEXT token = { 0 };
    ck_assert_str_eq(ask(decide, journeys[_i].issued_under, journeys[_i].caller, AUDIENCE, &payload),
                     "granted");
    struct error error;
    struct jws_signer *signer = jws_signer_new(keys.keys, "JWT", &error);
    ck_assert(jws_sign(signer, &payload, &token));
    jws_signer_free(signer);

    OWNED_TEXT text = { 0 };
    write_view(journeys[_i].judged_under, &keys, &text);
    struct view *view = view_parse(&text, strstr(text.data, NAME) ? NAME : "finance/other", &error);
    ck_assert(view && !view->problem);
    OWNED_SERVICE_CALLER caller = { 0 };
    enum service_token got = view_verify(view, token.data, NOW + journeys[_i].age_s, &caller, &error);
    ck_assert_int_eq(got, journeys[_i].token);
    struct judged_request request = { .method = "GET", .path = "/a", .path_length = 2 };
    ck_assert_int_eq(
        service_judge(view->service, got == SERVICE_TOKEN_GOOD ? &caller : NULL, &request).status,
        journeys[_i].status);
    view_free(view);
}

/* What a later release might write. `admits` is -1 if the view is not read at all. */
static const struct {
    const char *before, *added;
    int admits;
} novelties[] = {
    { "\"issuer\"", "'ca':{},", 1 },
    { "\"mode\"", "'hours':'9-17',", 0 },
    { "\"anonymous\"", "'networks':['10.0.0.0/8'],", 0 },
    { "\"claims\"", "'issued_after':1,", 0 },
    { ",\"service\"", "0", -1 },
    { NAME, "other-", -1 },
};

START_TEST(an_older_guard_fails_closed)
{
    OWNED_JWKS keys = { 0 };
    add_key(&keys);
    OWNED_TEXT ours = { 0 };
    write_view(REVOKED("{'claims':{'sub':'x'}}"), &keys, &ours);
    const char *place = must_have(strstr(ours.data, novelties[_i].before));
    OWNED_TEXT later = { 0 };
    text_add_bytes(&later, ours.data, (size_t)(place - ours.data));
    add_json(&later, novelties[_i].added);
    text_add(&later, place);
    struct error error;
    struct view *view = view_parse(&later, NAME, &error);
    struct judged_request request = { .method = "GET", .path = "/open", .path_length = 5 };
    ck_assert_int_eq(view ? service_judge(view->service, NULL, &request).status == 0 : -1,
                     novelties[_i].admits);
    ck_assert_int_eq(view && view->problem, novelties[_i].admits == 0);
    view_free(view);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, who_gets_a_token_and_who_may_guard, 0, COUNT_OF(cases));
    tcase_add_test(tests, an_access_policy_is_guarded_by_its_namespace);
    tcase_add_loop_test(tests, a_guard_applies_the_policy_as_it_stands, 0, COUNT_OF(journeys));
    tcase_add_loop_test(tests, an_older_guard_fails_closed, 0, COUNT_OF(novelties));
}
