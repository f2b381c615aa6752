/* The input is tried as a view, as an AccessPolicy's spec, and as a request pattern, a newline and a target.
 */
#include "base/json_text.h"
#include "fuzz.h"
#include "jose/base64url.h"
#include "jose/claims.h"
#include "policy/view.h"

#define NAME "finance/reports"

static void write_view(const struct view *view, struct text *out)
{
    struct jwk key = *fixed_key();
    view_write_own(view->service, out);
    view_write_shared(view->trust, "https://us.test", &(struct jwks){ &key, 1 }, 0, NULL, out);
}

static void check_token(const struct view *view)
{
    OWNED_TEXT token = { 0 };
    text_add(&token, "eyJhbGciOiJFZERTQSJ9."); /* {"alg":"EdDSA"} */
    const char *claims = "{\"iss\":\"us/services\",\"aud\":\"svc://" NAME
                         "\",\"sub\":\"a:b\",\"idp\":\"a\",\"exp\":9,\"" CALLER_CLAIM "\":{}}";
    base64url_encode((const unsigned char *)claims, strlen(claims), &token);
    add_fixed_signature(&token);
    OWNED_SERVICE_CALLER caller = { 0 };
    struct error error;
    if (view_verify(view, token.data, 0, &caller, &error) != SERVICE_TOKEN_GOOD)
        require_reason(error.text);
    else
        REQUIRE(same_string(caller.subject, "a:b") && !caller.account && !caller.is_let_in);
}

static void check_view(const struct text *input)
{
    struct error error;
    struct view *view = view_parse(input, NAME, &error);
    if (!view) {
        require_reason(error.text);
        return;
    }
    REQUIRE(!view->problem || (view->service->entry_count == 0 && !view->service->audits));
    check_token(view);
    view_free(view);
}

static void check_spec(const struct text *input)
{
    struct error error;
    OWNED_STRINGS errors = { 0 };
    if (!json_scan(&(struct json_scan){ .max_values = SIZE_MAX }, input, &error))
        return;
    struct view first = { .service = service_policy_parse(NAME, json_text_token(input->data), &errors),
                          .trust = &(struct trust_policy){ 0 } };
    REQUIRE((first.service != NULL) == (errors.count == 0));
    for (size_t i = 0; i < errors.count; i++)
        require_reason(errors.items[i]);
    if (!first.service)
        return;
    OWNED_TEXT written = { 0 };
    OWNED_TEXT again = { 0 };
    write_view(&first, &written);
    struct view *second = must_have(view_parse(&written, NAME, &error));
    write_view(second, &again);
    REQUIRE(same_text(&written, &again));
    view_free(second);
    memory_free(first.service);
}

static void check_request(const struct text *input)
{
    OWNED_STRING pattern = string_copy(input->data);
    char *target = strchr(pattern, '\n');
    if (!target)
        return;
    *target++ = '\0';
    struct judged_request request =
        judged_request_of(&(struct http_head){ .method = "GET", .target = target, .fields = "" });
    REQUIRE(request_pattern_matches("*", &request));
    if (request_pattern_error(pattern) || !request_pattern_matches(pattern, &request) || *pattern != '/')
        return;
    REQUIRE(strncmp(pattern, target, strcspn(pattern, "*")) == 0);
    target[request.path_length] = '\0';
    REQUIRE(!strstr(target, "//") && !strstr(target, "/../") && !strcasestr(target, "%2f") &&
            !strpbrk(target, "#\\"));
}

void fuzz(const struct text *input)
{
    check_view(input);
    check_spec(input);
    check_request(input);
}
