#include "documents.h"
#include "jose/base64url.h"
#include "jose/jwks.h"

/* The generator of P-256, which is as good a public key as any. */
#define X "axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY"
#define Y "T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"
#define POINT "'kty':'EC','crv':'P-256','x':'" X "','y':'" Y "'"

static const char *const usable[] = {
    "{" POINT "}",
    "{" POINT ",'use':'sig','alg':'ES256','kid':'a','x5c':['ignored']}",
    "{" POINT ",'use':'jwt-svid'}",
    "{" POINT ",'key_ops':['sign','verify']}",
    "{" POINT ",'use':null,'alg':null,'kid':null,'key_ops':null}",
    "{'kty':'EC','crv':'P-256','x':'" X "=','y':'T+NC4v4af5uO5+tKfA+eFivOM1drMV7Oy7ZAaDe/UfU='}",
    "{'kty':'EC','crv':'P-256','x':'AAAA" X "','y':'" Y "'}",
};

START_TEST(a_key_is_usable_as_providers_write_it)
{
    OWNED_JSON entry = document_of(usable[_i]);
    CLEANUP(jwk_free) struct jwk jwk = { 0 };
    struct error error;
    ck_assert_msg(jwk_parse(entry, &jwk, &error), "%s", error.text);
    ck_assert_int_eq(jwk.kind, KEY_P256);
}

static const char *const unusable[][2] = {
    { "{" POINT ",'use':'enc'}", "not for signatures" },
    { "{" POINT ",'use':'x509-svid'}", "not for signatures" },
    { "{" POINT ",'key_ops':['deriveKey']}", "not for signatures" },
    { "{" POINT ",'key_ops':'verify'}", "not for signatures" },
    { "{" POINT ",'alg':'ECDH-ES'}", "whose alg" },
    { "{" POINT ",'alg':'ES384'}", "whose alg" },
    { "{'kty':'EC','crv':'P-256','x':'" X "','y':'" X "'}", "malformed" },
    { "{'kty':'EC','crv':'P-256','x':'AQAB" X "','y':'" Y "'}", "malformed" },
    { "{'kty':'EC','crv':'P-256','x':'" X "'}", "malformed" },
    { "{'kty':'EC','crv':'P-384','x':'" X "','y':'" Y "'}", "malformed" },
    { "{'kty':'OKP','crv':'X25519','x':'" X "'}", "type or curve" },
    { "{'kty':'OKP','crv':'Ed25519','x':'AQAB'}", "malformed" },
    { "{'kty':'OKP','crv':'Ed25519','x':''}", "malformed" },
    { "{'kty':'RSA','n':'AQAB','e':65537}", "malformed" },
    { "{'kty':'oct','k':'" X "'}", "type or curve" },
    { "{}", "malformed" },
    { "null", "malformed" },
    { "'key'", "malformed" },
};

START_TEST(an_unusable_key_is_skipped_but_not_its_set)
{
    OWNED_STRING alone = string_format("{'keys':[%s]}", unusable[_i][0]);
    OWNED_STRING mixed = string_format("{'keys':[%s,{" POINT ",'kid':'good'}]}", unusable[_i][0]);
    OWNED_JSON without_good_key = document_of(alone);
    OWNED_JSON with_good_key = document_of(mixed);
    OWNED_JWKS keys = { 0 };
    struct error error;
    ck_assert(!jwks_parse(without_good_key, &keys, NULL, &error));
    ASSERT_MENTIONS(error.text, unusable[_i][1]);
    ck_assert(jwks_parse(with_good_key, &keys, NULL, &error));
    ck_assert_uint_eq(keys.count, 1);
    ck_assert_str_eq(keys.keys[0].kid, "good");
}

static const struct {
    size_t bytes;
    const char *exponent;
    const char *reason; /* NULL if it is usable */
} rsa_keys[] = {
    { 256, "AQAB", NULL },
    { 1024, "AQAB", NULL },
    { 255, "AQAB", "2040 bits" },
    { 1025, "AQAB", "8200 bits" },
    { 256, "AQ", "unsafe exponent" },
    { 256, "AQAA", "unsafe exponent" },
    { 256, X "B", "unsafe exponent" },
};

START_TEST(rsa_keys_have_bounds)
{
    OWNED_TEXT modulus = { 0 };
    OWNED_TEXT encoded = { 0 };
    memset(text_extend(&modulus, rsa_keys[_i].bytes), 0xff, rsa_keys[_i].bytes);
    base64url_encode(modulus.data, modulus.length, &encoded);
    OWNED_STRING json = string_format("{'kty':'RSA','n':'%s','e':'%s'}", encoded.data, rsa_keys[_i].exponent);
    OWNED_JSON entry = document_of(json);
    CLEANUP(jwk_free) struct jwk jwk = { 0 };
    struct error error;
    ck_assert_int_eq(jwk_parse(entry, &jwk, &error), !rsa_keys[_i].reason);
    if (rsa_keys[_i].reason)
        ASSERT_MENTIONS(error.text, rsa_keys[_i].reason);
}

static const char *const keyless[] = { "{}", "{'keys':[]}", "{'keys':null}", "{'keys':{" POINT "}}" };

START_TEST(a_document_without_keys_is_no_set)
{
    OWNED_JSON document = document_of(keyless[_i]);
    OWNED_JWKS keys = { 0 };
    struct error error;
    ck_assert(!jwks_parse(document, &keys, NULL, &error));
    ASSERT_MENTIONS(error.text, "lists no");
}

START_TEST(a_set_has_a_greatest_size)
{
    OWNED_TEXT json = { 0 };
    text_add(&json, "{'keys':[");
    for (size_t i = 0; i < JWKS_MAX_KEYS; i++)
        text_add(&json, "{},");
    text_add(&json, "{" POINT "}]}");
    OWNED_JSON document = document_of(json.data);
    OWNED_JWKS keys = { 0 };
    struct error error;
    ck_assert(!jwks_parse(document, &keys, NULL, &error));
    ASSERT_MENTIONS(error.text, "more than 1000 keys");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_key_is_usable_as_providers_write_it, 0, COUNT_OF(usable));
    tcase_add_loop_test(tests, an_unusable_key_is_skipped_but_not_its_set, 0, COUNT_OF(unusable));
    tcase_add_loop_test(tests, rsa_keys_have_bounds, 0, COUNT_OF(rsa_keys));
    tcase_add_loop_test(tests, a_document_without_keys_is_no_set, 0, COUNT_OF(keyless));
    tcase_add_test(tests, a_set_has_a_greatest_size);
}
