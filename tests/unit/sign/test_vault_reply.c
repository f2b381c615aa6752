#include "runner.h"
#undef fail /* Check has one too */
#include "http_client/failure.h"
#include "vault/reply.h"

#define ERRORS(text) "{\"errors\":[\"" text "\"]}"

static const struct {
    long status;
    const char *body;
    enum vault_problem problem;
    enum outcome outcome;
    const char *message;
} replies[] = {
    { 200, "{}", VAULT_FINE, OUTCOME_OK, "" },
    { 200, "<html>", VAULT_GARBLED, OUTCOME_FIXABLE, "not valid JSON" },
    { 503, ERRORS("Vault is sealed"), VAULT_UNAVAILABLE, OUTCOME_TRANSIENT, "unseal it" },
    { 503, "<html>", VAULT_UNAVAILABLE, OUTCOME_TRANSIENT, "no reason given" },
    { 429, ERRORS("rate limit quota exceeded"), VAULT_UNAVAILABLE, OUTCOME_TRANSIENT, "quota exceeded" },
    { 412, "", VAULT_NOT_YET, OUTCOME_TRANSIENT, "not caught up" },
    { 500, ERRORS("active cluster node not found"), VAULT_NOT_YET, OUTCOME_TRANSIENT, "no leader" },
    { 500, ERRORS("internal error"), VAULT_UNAVAILABLE, OUTCOME_TRANSIENT, "see its log" },
    { 403, ERRORS("2 errors:\\n\\t* permission denied\\n\\t* invalid token\\n\\n"), VAULT_DEAD_TOKEN,
      OUTCOME_FIXABLE, "HTTP 403, 2 errors: permission denied invalid token)" },
    { 403, ERRORS("permission denied"), VAULT_DENIED, OUTCOME_FIXABLE, "policy does not allow" },
    { 404, ERRORS("no handler for route"), VAULT_NOT_FOUND, OUTCOME_FIXABLE, "nothing is mounted" },
    { 404, "{\"errors\":[]}", VAULT_NOT_FOUND, OUTCOME_FIXABLE, "does not exist" },
    { 400, ERRORS("signing key not found"), VAULT_NOT_FOUND, OUTCOME_FIXABLE, "does not exist" },
    { 400, "{\"errors\":[1,null]}", VAULT_REJECTED, OUTCOME_FIXABLE, "no reason given" },
    { 400, "Client sent an HTTP request to an HTTPS server.", VAULT_UNAVAILABLE, OUTCOME_PERMANENT,
      "https://" },
};

START_TEST(reply_has_its_meaning)
{
    struct url url;
    struct error error;
    ck_assert(url_parse("http://vault.test", &url, &error));
    struct fetch_result result = { .outcome = outcome_of_status(replies[_i].status),
                                   .status = replies[_i].status,
                                   .length_known = true,
                                   .url = &url };
    text_add(&result.body, replies[_i].body);
    struct vault_reply reply;
    vault_reply_read(&result, "transit/sign/key", NULL, &reply);
    OWNED_JSON json = reply.json;
    ck_assert_int_eq(reply.problem, replies[_i].problem);
    ck_assert_int_eq(reply.outcome, replies[_i].outcome);
    ck_assert_int_eq(json != NULL, reply.problem == VAULT_FINE);
    ck_assert_msg(strstr(reply.error.text, replies[_i].message), "%s", reply.error.text);
    text_free(&result.body);
    url_free(&url);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, reply_has_its_meaning, 0, COUNT_OF(replies));
}
