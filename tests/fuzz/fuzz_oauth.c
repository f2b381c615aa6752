/* The input is three digits of an HTTP status, one more byte, and the body of an OAuth server's reply. */
#include <stdlib.h>

#include "fuzz.h"
#include "http_client/failure.h"
#include "sign/oauth.h"

#define SECRET "SECRET-0123456789"

enum { BODY_AT = 4 };

static bool is_discreet(const char *text)
{
    return !text || !strstr(text, SECRET);
}

static void check_reply(struct fetch_result *result)
{
    OWNED_STRINGS secrets = { 0 };
    strings_add(&secrets, SECRET);
    CLEANUP(oauth_token_free) struct oauth_token token = { 0 };
    struct oauth_failure failure = { 0 };
    if (!oauth_reply_read(result, &secrets, 1800000000000, &token, &failure)) {
        require_reason(failure.error.text);
        REQUIRE(!token.value && failure.outcome != OUTCOME_OK && failure.status != MINT_OK);
        REQUIRE(is_discreet(failure.error.text));
        REQUIRE(outcome_of_status(result->status) != OUTCOME_TRANSIENT ||
                failure.outcome == OUTCOME_TRANSIENT);
        return;
    }
    REQUIRE(result->status / 100 == 2 && token.life_ms > 0 && token.life_ms < INT64_MAX / 2);
    REQUIRE(*token.value && strlen(token.value) <= TOKEN_MAX_SIZE);
    for (const char *at = token.value; *at; at++)
        REQUIRE(*at > ' ' && *at <= '~');
    REQUIRE(is_discreet(token.subject) && is_discreet(token.jti));
    for (size_t i = 0; i < token.scopes.count; i++)
        REQUIRE(is_discreet(token.scopes.items[i]));
}

void fuzz(const struct text *input)
{
    if (input->length < BODY_AT || strspn(input->data, "0123456789") != 3 || input->data[0] == '0')
        return;
    char shown[] = "https://server/token";
    const struct url url = { .shown = shown };
    long status = strtol(input->data, NULL, 10);
    struct fetch_result result = { .outcome = outcome_of_status(status),
                                   .status = status,
                                   .length_known = input->data[3] == ' ',
                                   .url = &url };
    text_add_bytes(&result.body, input->data + BODY_AT, input->length - BODY_AT);
    check_reply(&result);
    text_free(&result.body);
}
