/* The input is three digits of an HTTP status, one more byte, and the body of Vault's reply. */
#include <stdlib.h>

#include "fuzz.h"
#include "http_client/failure.h"
#include "jose/base64url.h"
#include "sign/plugin_signer.h"
#include "sign/transit.h"
#include "vault/reply.h"

enum { BODY_AT = 4, NOW = 1800000000, SETTLE_S = 90, YEAR_S = 365 * 24 * 3600 };

static void check_transit_key(json_object *data)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error = { "" };
    if (!transit_key_update(&key, data, 0, &error)) {
        require_reason(error.text);
        REQUIRE(key.count == 0);
        return;
    }
    size_t count = key.count;
    REQUIRE(!transit_lists_no_public_key(data));
    REQUIRE(key.changed);
    REQUIRE(transit_key_update(&key, data, 0, &error) && key.count == count); /* now from its cache */
    REQUIRE(!transit_key_update(&key, NULL, 0, &error) && key.count == count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(key.versions[i].jwk.kid && key.versions[i].number >= (i ? key.versions[i - 1].number : 1));

    const struct transit_version *version = transit_key_signing_version(&key, NOW, 0, SETTLE_S);
    REQUIRE(version && version->number >= key.oldest_allowed);
    OWNED_JWKS published = { 0 };
    transit_key_public_set(&key, &published);
    REQUIRE(jwks_find(&published, version->jwk.kid));
}

static void check_transit_batch(json_object *reply)
{
    CLEANUP(transit_batch_free) struct transit_batch batch;
    transit_batch_begin(&batch, &(struct transit_version){ .number = 1, .jwk = *fixed_key() }, "JWT");
    OWNED_TEXT payload = { 0 };
    text_add(&payload, "{}");
    transit_batch_add(&batch, &payload);
    transit_batch_add(&batch, &payload);

    bool any_signed = false;
    for (size_t i = 0; i < batch.count; i++) {
        OWNED_TEXT expected = { 0 };
        text_add(&expected, batch.tokens[i].data);
        struct error error = { "" };
        if (!transit_batch_complete(&batch, i, reply, &error)) {
            require_reason(error.text);
            REQUIRE(same_text(&batch.tokens[i], &expected));
            continue;
        }
        /* The first signature of a batch is verified; of the others, only the form. */
        add_fixed_signature(&expected);
        REQUIRE(batch.tokens[i].length == expected.length && is_visible_word(batch.tokens[i].data));
        REQUIRE(any_signed || same_text(&batch.tokens[i], &expected));
        any_signed = true;
    }
}

static void check_plugin_token(const char *token)
{
    CLEANUP(plugin_token_free) struct plugin_token read = { 0 };
    struct error error = { "" };
    if (!plugin_token_read(token, &read, &error)) {
        require_reason(error.text);
        return;
    }
    REQUIRE(is_visible_word(token) && json_object_is_type(read.payload, json_type_object));
    REQUIRE(read.claims.expires_at == json_object_get_int64(json_member(read.payload, "exp")));
    REQUIRE(read.scopes.count == json_array_length(json_member(read.payload, "scopes")));
}

/* Mutation seldom gets through base64, so the body also serves as a token's claims. */
static void check_plugin_claims(const struct text *claims)
{
    OWNED_TEXT token = { 0 };
    text_add(&token, "e30.");
    base64url_encode(claims->data, claims->length, &token);
    text_add(&token, ".AA");
    check_plugin_token(token.data);
}

static void check_lease(const struct vault_reply *reply)
{
    struct vault_lease lease;
    if (!vault_reply_lease(reply, &lease))
        return;
    REQUIRE(reply->problem == VAULT_FINE);
    json_object *auth = json_member(reply->json, "auth");
    int64_t seconds = json_object_get_int64(json_member(auth, "lease_duration"));
    REQUIRE(seconds >= 0 && lease.duration_ms == (seconds < YEAR_S ? seconds : YEAR_S) * 1000);
    REQUIRE(!lease.renewable || json_object_is_type(json_member(auth, "renewable"), json_type_boolean));
    if (!lease.token)
        return;
    /* It goes into a header, whole. */
    size_t length = (size_t)json_object_get_string_len(json_member(auth, "client_token"));
    REQUIRE(length > 0 && strlen(lease.token) == length);
    for (size_t i = 0; i < length; i++)
        REQUIRE(lease.token[i] > ' ' && lease.token[i] <= '~');
}

static void check_reply(struct fetch_result *result)
{
    struct vault_reply reply;
    vault_reply_read(result, "transit/sign/admin", NULL, &reply);
    OWNED_JSON json = reply.json;
    REQUIRE((json != NULL) == (reply.problem == VAULT_FINE) &&
            (json != NULL) == (reply.outcome == OUTCOME_OK));
    check_lease(&reply);
    if (!json) {
        require_reason(reply.error.text);
        /* No answer but "this port speaks TLS" may end the process. */
        REQUIRE(reply.outcome != OUTCOME_PERMANENT ||
                (reply.status == 400 && strstr(reply.error.text, "TLS")));
        REQUIRE(reply.status / 100 != 5 || reply.outcome == OUTCOME_TRANSIENT);
        return;
    }
    REQUIRE(reply.status == 200);
    check_transit_key(json_member(json, "data"));
    check_transit_batch(json);
    const char *token = json_string_member(json_member(json, "data"), "token");
    if (token)
        check_plugin_token(token);
    check_plugin_claims(&result->body);
}

void fuzz(const struct text *input)
{
    if (input->length < BODY_AT || strspn(input->data, "0123456789") != 3 || input->data[0] == '0')
        return;
    char shown[] = "http://vault/v1/transit/sign/admin";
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
