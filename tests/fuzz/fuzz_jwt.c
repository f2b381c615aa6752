/* The input is tried as a token. Since mutation seldom gets through base64, an input of several lines is
 * also read as a header, claims and raw signature; without the third, fixed_key() signs it. */
#include "fuzz.h"
#include "jose/base64url.h"
#include "jose/jwt.h"

enum { NOW = 1800000000 };

static void add_stranger(struct jwks *keys, EVP_PKEY *key)
{
    struct jwk jwk = { .key = key };
    struct error error;
    REQUIRE(key_classify(key, &jwk.kind, &error));
    jwks_add(keys, jwk);
}

/* Only the first ever signs; the others give each algorithm a key to fail against. */
static const struct jwks *issuer_keys(void)
{
    static struct jwks keys;
    if (keys.count == 0) {
        jwks_add(&keys, jwk_copy(fixed_key()));
        add_stranger(&keys, EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048));
        add_stranger(&keys, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
        add_stranger(&keys, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-521"));
    }
    return &keys;
}

static void check_parts(const char *token, const struct jws *jws)
{
    OWNED_TEXT again = { 0 };
    base64url_encode(jws->header.data, jws->header.length, &again);
    text_add(&again, ".");
    base64url_encode(jws->payload.data, jws->payload.length, &again);
    REQUIRE(same_text(&again, &jws->signed_part));
    text_add(&again, ".");
    base64url_encode(jws->signature.data, jws->signature.length, &again);
    REQUIRE(same_string(again.data, token) && again.length <= JWS_MAX_SIZE);
}

static void check_signature(const char *token, const struct jwt *jwt)
{
    OWNED_TEXT genuine = { 0 };
    text_add(&genuine, jwt->jws.signed_part.data);
    add_fixed_signature(&genuine);
    bool expected = same_string(token, genuine.data) && jwt->algorithm->key == KEY_ED25519 &&
                    (!jwt->kid || same_string(jwt->kid, fixed_key()->kid));
    struct error error = { "" };
    REQUIRE((jwt_check_signature(jwt, issuer_keys(), &error) == SIGNATURE_GOOD) == expected);
    if (!expected)
        require_reason(error.text);
}

static void check_claims(struct jwt *jwt)
{
    OWNED_STRINGS audiences = { 0 };
    strings_add(&audiences, "token-issuer");
    struct error error = { "" };
    if (!jwt_check_claims(jwt, &(struct jwt_profile){ .audiences = audiences }, NOW, &error)) {
        require_reason(error.text);
        return;
    }
    REQUIRE(jwt->subject && *jwt->subject && jwt->expires_at > NOW - JWT_LEEWAY_S);
    REQUIRE(json_object_get_double(json_member(jwt->claims, "exp")) >= (double)jwt->expires_at);
    REQUIRE(json_object_get_double(json_member(jwt->claims, "nbf")) < NOW + JWT_LEEWAY_S + 1);
    REQUIRE(strstr(json_object_to_json_string(json_member(jwt->claims, "aud")), "\"token-issuer\""));
}

static void check_token(const char *token)
{
    OWNED_JWT jwt = { 0 };
    struct error error = { "" };
    if (!jwt_parse(token, &jwt, &error)) {
        require_reason(error.text);
        return;
    }
    const char *name = json_string_member(jwt.header, "alg");
    REQUIRE(name && same_string(name, jwt.algorithm->name) && strchr("RPE", name[0]));
    REQUIRE(jwt.issuer && !json_has(jwt.header, "crit"));
    check_parts(token, &jwt.jws);
    check_signature(token, &jwt);
    check_claims(&jwt);
}

void fuzz(const struct text *input)
{
    check_token(input->data);

    const char *end = input->data + input->length;
    const char *first = memchr(input->data, '\n', input->length);
    if (!first)
        return;
    const char *second = memchr(first + 1, '\n', (size_t)(end - first - 1));
    OWNED_TEXT token = { 0 };
    base64url_encode(input->data, (size_t)(first - input->data), &token);
    text_add(&token, ".");
    base64url_encode(first + 1, (size_t)((second ? second : end) - first - 1), &token);
    if (second) {
        text_add(&token, ".");
        base64url_encode(second + 1, (size_t)(end - second - 1), &token);
    } else {
        add_fixed_signature(&token);
    }
    check_token(token.data);
}
