#include <inttypes.h>

#include "runner.h"
#undef fail /* Check has one too */
#include "http_client/failure.h"
#include "jose/base64url.h"
#include "sign/oauth.h"

#define NOW_MS 1800000000000
#define SECRET "0123456789abcdefghij"
#define JWT "e30.eyJleHAiOjE4MDAwMDAwNjB9.AA" /* it expires a minute from now */
#define TOKEN(value, more) "{\"access_token\":\"" value "\"" more "}"
#define REFUSAL(code, text) "{\"error\":\"" code "\",\"error_description\":\"" text "\"}"

static bool read_reply(long status, int64_t date, const char *body, struct oauth_token *token,
                       struct oauth_failure *failure)
{
    char shown[] = "https://server/token";
    const struct url url = { .shown = shown };
    struct fetch_result result = { .outcome = outcome_of_status(status),
                                   .status = status,
                                   .date = date,
                                   .length_known = true,
                                   .url = &url };
    text_add(&result.body, body);
    OWNED_STRINGS secrets = { 0 };
    strings_add(&secrets, SECRET);
    bool ok = oauth_reply_read(&result, &secrets, NOW_MS, token, failure);
    text_free(&result.body);
    return ok;
}

static const struct {
    const char *body;
    int64_t life_s;
} tokens[] = {
    { TOKEN("a", ""), 300 },
    { TOKEN("a", ",\"expires_in\":90,\"token_type\":\"bearer\""), 90 },
    { TOKEN("a", ",\"expires_in\":\"90\""), 90 },
    { TOKEN("a", ",\"expires_in\":90.5"), 90 },
    { TOKEN("a", ",\"expires_in\":null,\"error\":null"), 300 },
    { TOKEN("a", ",\"error\":\"\""), 300 },
    { TOKEN("a", ",\"expires_in\":\"99999999999999999999\""), 315360000 },
    { TOKEN(JWT, ""), 60 },
    { TOKEN(JWT, ",\"expires_in\":30"), 30 },
    { TOKEN(JWT, ",\"expires_in\":3600"), 60 },
    { TOKEN("e30.eyJleHAiOjF9.AA", ",\"expires_in\":30"), 30 },
};

START_TEST(a_token_has_its_life)
{
    struct oauth_token token = { 0 };
    struct oauth_failure failure = { 0 };
    ck_assert_msg(read_reply(200, 0, tokens[_i].body, &token, &failure), "%s", failure.error.text);
    ck_assert_int_eq(token.life_ms, tokens[_i].life_s * 1000);
    oauth_token_free(&token);
}

/* Times are seconds from our now. */
enum { ABSENT = INT32_MAX };
static const struct {
    int64_t date, iat, exp, expires_in;
    int64_t life_ms; /* 0 if it is refused */
} dated[] = {
    { 0, 0, 60, ABSENT, 60000 },
    { -1, -1, 59, 60, 59000 },
    { 0, -3000, 600, 3600, 600000 },
    { 0, -3700, -100, 3600, 0 },
    { 7200, ABSENT, 3600, 3600, 0 },
    { -3598, ABSENT, 2, 3600, 3599001 },
    { -7200, -7200, -3600, ABSENT, 3599001 },
    { 7200, 7200, 7260, ABSENT, 59001 },
    { -7200, 0, 60, ABSENT, 60000 },
    { 0, NOW_MS, 60, 60, 60000 },
    { ABSENT, -3598, 2, 3600, 3599001 },
    { ABSENT, -3598, 2, 3599, 3599000 },
    { ABSENT, -3000, 600, ABSENT, 600000 },
    { ABSENT, -3000, 600, 1800, 600000 },
    { ABSENT, -3000, 600, 7200, 600000 },
    { ABSENT, -7200, -3600, 7200, 3600000 },
    { ABSENT, -7200, -3600, 3600, 3599001 },
    { ABSENT, -7200, -3600, ABSENT, 0 },
    { ABSENT, 7200, 7260, ABSENT, 60000 },
};

START_TEST(the_servers_clock_gives_the_life)
{
    const int64_t now = NOW_MS / 1000;
    OWNED_TEXT claims = { 0 };
    text_add_format(&claims, "{\"exp\":%" PRId64, now + dated[_i].exp);
    if (dated[_i].iat != ABSENT)
        text_add_format(&claims, ",\"iat\":%" PRId64, now + dated[_i].iat);
    text_add(&claims, "}");
    OWNED_TEXT payload = { 0 };
    base64url_encode(claims.data, claims.length, &payload);
    OWNED_STRING body = string_format(TOKEN("e30.%s.AA", ",\"expires_in\":%" PRId64), payload.data,
                                      dated[_i].expires_in == ABSENT ? 0 : dated[_i].expires_in);
    struct oauth_token token = { 0 };
    struct oauth_failure failure = { 0 };
    bool ok = read_reply(200, dated[_i].date == ABSENT ? 0 : now + dated[_i].date, body, &token, &failure);
    ck_assert_int_eq(ok, dated[_i].life_ms > 0);
    ck_assert_int_eq(token.life_ms, dated[_i].life_ms);
    oauth_token_free(&token);
}

static const struct {
    long status;
    const char *body;
    enum outcome outcome;
    enum mint_status mint_status;
    const char *message;
} failures[] = {
    { 200, "<html>", OUTCOME_PERMANENT, MINT_BAD_ANSWER, "not valid JSON" },
    { 200, "{\"access_token\":1}", OUTCOME_PERMANENT, MINT_BAD_ANSWER, "no access_token" },
    { 200, TOKEN("", ""), OUTCOME_PERMANENT, MINT_BAD_ANSWER, "" },
    { 200, TOKEN("a\\u0000b", ""), OUTCOME_PERMANENT, MINT_BAD_ANSWER, "" },
    { 200, TOKEN("a b", ""), OUTCOME_PERMANENT, MINT_BAD_ANSWER, "not fit for a header" },
    { 200, TOKEN("\\u00e9", ""), OUTCOME_PERMANENT, MINT_BAD_ANSWER, "not fit for a header" },
    { 200, TOKEN("a", ",\"token_type\":\"DPoP\""), OUTCOME_PERMANENT, MINT_BAD_ANSWER, "not Bearer" },
    { 200, TOKEN("a", ",\"expires_in\":-1"), OUTCOME_FIXABLE, MINT_BAD_ANSWER, "already expired" },
    { 200, TOKEN("e30.eyJleHAiOjF9.AA", ""), OUTCOME_FIXABLE, MINT_BAD_ANSWER, "already expired" },
    { 200, TOKEN("xyz", ",\"error\":\"no xyz\""), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "(no [hidden])" },
    { 400, REFUSAL("invalid_scope", "no"), OUTCOME_FIXABLE, MINT_REFUSED_SCOPE, "(invalid_scope: no)" },
    { 400, REFUSAL("invalid_target", "no"), OUTCOME_FIXABLE, MINT_REFUSED_AUDIENCE, "ask for audiences" },
    { 401, REFUSAL("access_denied", "no"), OUTCOME_FIXABLE, MINT_REFUSED, "add a rule" },
    { 400, REFUSAL("server_error", "no"), OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { 503, REFUSAL("access_denied", "no"), OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { 502, "<html>", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "no reason given" },
    { 404, "", OUTCOME_PERMANENT, MINT_BAD_ANSWER, "OAUTH_TOKEN_URL" },
    { 400, REFUSAL("x", "<" SECRET ">"), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "<[hidden]>" },
    { 400, REFUSAL("x", "<3456789abc>"), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "<[hidden]>" },
    { 400, REFUSAL("x", "'eyJa.b.c' is bad"), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "'[hidden]' is bad" },
    { 400, REFUSAL("x", "no surveyJobs.read"), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "no surveyJobs.read" },
    { 400, REFUSAL("x", "%20eyJhbGciOiJub25lIn0.b.c"), OUTCOME_FIXABLE, MINT_UNAVAILABLE, "%20[hidden])" },
};

START_TEST(a_failure_has_its_meaning)
{
    struct oauth_token token = { 0 };
    struct oauth_failure failure = { 0 };
    ck_assert(!read_reply(failures[_i].status, 0, failures[_i].body, &token, &failure));
    ck_assert_ptr_null(token.value);
    ck_assert_int_eq(failure.outcome, failures[_i].outcome);
    ck_assert_int_eq(failure.status, failures[_i].mint_status);
    ck_assert_msg(strstr(failure.error.text, failures[_i].message), "%s", failure.error.text);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_token_has_its_life, 0, COUNT_OF(tokens));
    tcase_add_loop_test(tests, the_servers_clock_gives_the_life, 0, COUNT_OF(dated));
    tcase_add_loop_test(tests, a_failure_has_its_meaning, 0, COUNT_OF(failures));
}
