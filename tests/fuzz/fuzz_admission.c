/* The input is the body of POST /inject. */
#include "base/json.h"
#include "fuzz.h"
#include "inject/review.h"
#include "jose/base64url.h"

static void check_patch(const char *encoded)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, "{\"patch\":");
    REQUIRE(base64_decode_any(encoded, &text));
    text_add(&text, "}");
    struct error error;
    OWNED_JSON document = json_parse_object(&text, NULL, &error);
    json_object *patch = json_member(document, "patch");
    REQUIRE(json_array_length(patch) > 0);
    for (size_t i = 0; i < json_array_length(patch); i++) {
        const char *path = json_string_member(json_object_array_get_idx(patch, i), "path");
        REQUIRE(path);
        REQUIRE(starts_with(path, "/spec/initContainers") || starts_with(path, "/spec/containers/") ||
                starts_with(path, "/spec/volumes") ||
                same_string(path, "/metadata/annotations/token-issuer.internal~1ca"));
    }
}

void fuzz(const struct text *input)
{
    static const struct injector injector = { "image", "https://issuer.test", "CA\n", NULL };
    struct review review = { 0 };
    review_answer(&injector, input, &review);
    OWNED_TEXT text = review.reply;
    if (review.outcome >= REVIEW_REFUSED)
        require_reason(review.cause.text);
    if (review.outcome == REVIEW_MALFORMED)
        return;
    struct error error;
    OWNED_JSON reply = json_parse_object(&text, NULL, &error);
    json_object *response = json_member(reply, "response");
    REQUIRE(json_string_member(response, "uid"));
    REQUIRE(json_is_true(json_member(response, "allowed")) == (review.outcome != REVIEW_REFUSED));
    REQUIRE(json_has(response, "patch") == (review.outcome == REVIEW_INJECTED));
    if (review.outcome == REVIEW_INJECTED)
        check_patch(json_string_member(response, "patch"));
}
