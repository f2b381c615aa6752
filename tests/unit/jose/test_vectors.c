/* The examples of the RFCs, and key sets as real providers serve them. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "documents.h"
#include "jose/jwks.h"
#include "jose/jws.h"
#include "jose/jwt.h"

enum { MESON_SKIP = 77 };

static void read_vector(const char *name, struct text *out)
{
    OWNED_STRING path = string_format("%s/%s", getenv("VECTORS_DIR"), name);
    struct error error;
    ck_assert_msg(file_read(path, FILE_MAX_SIZE, out, &error), "%s", error.text);
    text_trim(out);
}

static json_object *read_document(const char *name)
{
    OWNED_TEXT text = { 0 };
    read_vector(name, &text);
    struct error error;
    json_object *document = json_parse_object(&text, NULL, &error);
    ck_assert_msg(document, "%s", error.text);
    return document;
}

static void assert_verifies_until_changed(json_object *key, const char *algorithm_name, const char *token)
{
    CLEANUP(jwk_free) struct jwk jwk = { 0 };
    OWNED_JWS jws = { 0 };
    struct error error;
    ck_assert_msg(jwk_parse(key, &jwk, &error) && jws_parse(token, &jws, &error), "%s", error.text);
    const struct algorithm *algorithm = algorithm_named(algorithm_name);
    ck_assert(jws_verify(&jwk, algorithm, &jws.signed_part, &jws.signature));

    struct text *parts[] = { &jws.signed_part, &jws.signature };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i]->data[parts[i]->length / 2] ^= 1;
        ck_assert(!jws_verify(&jwk, algorithm, &jws.signed_part, &jws.signature));
        parts[i]->data[parts[i]->length / 2] ^= 1;
    }
}

static const char *const rfc7515[][3] = {
    { "rfc/rfc7515/rfc7515_A.2.jwk", "RS256", "rfc/rfc7515/rfc7515_A.2.jwsc" },
    { "rfc/rfc7515/rfc7515_A.3.jwk", "ES256", "rfc/rfc7515/rfc7515_A.3.jwsc" },
    { "rfc/rfc7515/rfc7515_A.4.jwk", "ES512", "rfc/rfc7515/rfc7515_A.4.jwsc" },
};

START_TEST(rfc7515_signatures_verify)
{
    OWNED_JSON key = read_document(rfc7515[_i][0]);
    OWNED_TEXT token = { 0 };
    read_vector(rfc7515[_i][2], &token);
    assert_verifies_until_changed(key, rfc7515[_i][1], token.data);
}

static const char *const cookbook[] = {
    "rfc/rfc7520/jws/4_1.rsa_v15_signature.json",
    "rfc/rfc7520/jws/4_2.rsa-pss_signature.json",
    "rfc/rfc7520/jws/4_3.ecdsa_signature.json",
    "rfc/rfc8037/jws.json",
};

START_TEST(rfc7520_and_rfc8037_signatures_verify)
{
    OWNED_JSON example = read_document(cookbook[_i]);
    json_object *input = json_member(example, "input");
    assert_verifies_until_changed(json_member(input, "key"), json_string_member(input, "alg"),
                                  json_string_member(json_member(example, "output"), "compact"));
}

static const char *const forbidden[][2] = {
    { "rfc/rfc7515/rfc7515_A.1.jwsc", "\"HS256\" is not accepted" },
    { "rfc/rfc7515/rfc7515_A.5.jwsc", "\"none\" is not accepted" },
};

START_TEST(the_hmac_and_unsecured_examples_are_refused)
{
    OWNED_TEXT token = { 0 };
    read_vector(forbidden[_i][0], &token);
    OWNED_JWT jwt = { 0 };
    struct error error;
    ck_assert(!jwt_parse(token.data, &jwt, &error));
    ASSERT_MENTIONS(error.text, forbidden[_i][1]);
}

static void assert_thumbprint(json_object *key, const char *expected)
{
    CLEANUP(jwk_free) struct jwk parsed = { 0 };
    CLEANUP(jwk_free) struct jwk ours = { 0 };
    struct error error;
    ck_assert_msg(jwk_parse(key, &parsed, &error) && jwk_from_key(parsed.key, &ours, &error), "%s",
                  error.text);
    ck_assert_str_eq(ours.kid, expected);
}

START_TEST(thumbprints_are_those_of_rfc7638_and_rfc8037)
{
    OWNED_JSON rsa = read_document("rfc/rfc7638/rfc7638_3.1.jwk");
    OWNED_TEXT expected = { 0 };
    read_vector("rfc/rfc7638/rfc7638_3.1.thp", &expected);
    assert_thumbprint(rsa, expected.data);

    OWNED_JSON example = read_document("rfc/rfc8037/jws.json");
    assert_thumbprint(json_member(json_member(example, "input"), "key"),
                      "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"); /* appendix A.3 */
}

static const struct {
    const char *name;
    size_t usable;
} key_sets[] = {
    { "jwks/eks.json", 13 },
    { "jwks/entra.json", 7 },
    { "jwks/google-second.json", 2 },
    { "jwks/google.json", 3 },
    { "jwks/kubernetes.json", 2 },
    { "jwks/spire.json", 2 },
    { "jwks/yahoo.json", 1 },
    { "jwks/extracted/auth0.json", 2 },
    { "jwks/extracted/keycloak.json", 1 },
    { "jwks/assembled/github-actions.json", 4 },
    { "jwks/assembled/matrix.json", 3 },
    { "rfc/rfc7517/rfc7517_A.1.jwkset", 1 }, /* the other is for encryption */
    { "rfc/rfc7517/rfc7517_A.3.jwkset", 0 }, /* symmetric keys */
};

START_TEST(key_sets_give_their_usable_keys)
{
    OWNED_JSON document = read_document(key_sets[_i].name);
    OWNED_JWKS keys = { 0 };
    struct error error;
    ck_assert_int_eq(jwks_parse(document, &keys, NULL, &error), key_sets[_i].usable > 0);
    ck_assert_uint_eq(keys.count, key_sets[_i].usable);
}

void add_tests(TCase *tests)
{
    const char *directory = getenv("VECTORS_DIR");
    if (!directory || access(directory, R_OK) != 0) {
        puts("skipped: VECTORS_DIR names no directory");
        exit(MESON_SKIP);
    }
    tcase_add_loop_test(tests, rfc7515_signatures_verify, 0, COUNT_OF(rfc7515));
    tcase_add_loop_test(tests, rfc7520_and_rfc8037_signatures_verify, 0, COUNT_OF(cookbook));
    tcase_add_loop_test(tests, the_hmac_and_unsecured_examples_are_refused, 0, COUNT_OF(forbidden));
    tcase_add_test(tests, thumbprints_are_those_of_rfc7638_and_rfc8037);
    tcase_add_loop_test(tests, key_sets_give_their_usable_keys, 0, COUNT_OF(key_sets));
}
