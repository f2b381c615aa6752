#include "fuzz.h"
#include "jose/jwks.h"

/* A key that we accept is strong, and survives being published and read again. */
static void check_key(const struct jwk *jwk)
{
    int bits = EVP_PKEY_get_bits(jwk->key);
    REQUIRE(jwk->kind == KEY_RSA ? bits >= 2048 && bits <= 8192 : bits >= 253);
    REQUIRE(!jwk->algorithm || (jwk->algorithm->key == jwk->kind && jwk_fits(jwk, jwk->algorithm)));
    if (key_traits[jwk->kind].group) {
        EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(jwk->key, NULL);
        REQUIRE(EVP_PKEY_public_check_quick(context) == 1);
        EVP_PKEY_CTX_free(context);
    }

    struct error error;
    CLEANUP(jwk_free) struct jwk ours = { 0 };
    REQUIRE(jwk_from_key(jwk->key, &ours, &error));
    OWNED_TEXT written = { 0 };
    jwk_write(&ours, &written);
    OWNED_JSON entry = json_parse_object(&written, NULL, &error);
    CLEANUP(jwk_free) struct jwk again = { 0 };
    REQUIRE(jwk_parse(entry, &again, &error));
    REQUIRE(EVP_PKEY_eq(again.key, jwk->key) == 1 && same_string(again.kid, ours.kid));
}

void fuzz(const struct text *input)
{
    struct error error = { "" };
    OWNED_JSON document = json_parse_object(input, NULL, &error);
    if (!document)
        return;
    OWNED_JWKS set = { 0 };
    if (!jwks_parse(document, &set, NULL, &error)) {
        require_reason(error.text);
        REQUIRE(set.count == 0);
        return;
    }
    REQUIRE(set.count > 0 && set.count <= json_array_length(json_member(document, "keys")));
    for (struct jwk *jwk = set.keys; jwk < set.keys + set.count; jwk++) {
        check_key(jwk);
        REQUIRE(!jwk->kid || jwks_find(&set, jwk->kid));
    }
}
