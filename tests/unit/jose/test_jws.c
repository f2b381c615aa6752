/* A key keeps its verifier from one token to the next, and nothing of one token may carry over. */
#include <openssl/rsa.h>

#include "jose/jws.h"
#include "runner.h"

enum { RSA_BITS = 2048 };

static const char *const names[] = { "RS256", "PS256", "RS512", "PS384" };

static void sign(EVP_PKEY *key, const struct algorithm *algorithm, const struct text *input,
                 struct text *signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *key_context = NULL;
    ck_assert_int_eq(EVP_DigestSignInit_ex(context, &key_context, algorithm->digest, NULL, NULL, key, NULL),
                     1);
    if (algorithm->pss) {
        ck_assert_int_eq(EVP_PKEY_CTX_set_rsa_padding(key_context, RSA_PKCS1_PSS_PADDING), 1);
        ck_assert_int_eq(EVP_PKEY_CTX_set_rsa_pss_saltlen(key_context, RSA_PSS_SALTLEN_DIGEST), 1);
    }
    size_t length = RSA_BITS / 8;
    unsigned char *bytes = (unsigned char *)text_extend(signature, length);
    ck_assert_int_eq(EVP_DigestSign(context, bytes, &length, (unsigned char *)input->data, input->length), 1);
    EVP_MD_CTX_free(context);
}

START_TEST(a_signature_holds_for_its_own_algorithm_and_input_whatever_came_before)
{
    struct jwk jwk = { .key = must_have(EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)RSA_BITS)),
                       .kind = KEY_RSA };
    OWNED_TEXT input = { 0 };
    OWNED_TEXT other_input = { 0 };
    text_add(&input, "header.claims");
    text_add(&other_input, "header.other");
    for (size_t made = 0; made < COUNT_OF(names); made++) {
        OWNED_TEXT signature = { 0 };
        sign(jwk.key, algorithm_named(names[made]), &input, &signature);
        for (size_t claimed = 0; claimed < COUNT_OF(names); claimed++) {
            const struct algorithm *algorithm = algorithm_named(names[claimed]);
            for (int round = 0; round < 2; round++) {
                ck_assert_int_eq(jws_verify(&jwk, algorithm, &input, &signature), claimed == made);
                ck_assert(!jws_verify(&jwk, algorithm, &other_input, &signature));
            }
        }
    }
    struct jwk copy = jwk_copy(&jwk);
    jwk_free(&jwk);
    OWNED_TEXT signature = { 0 };
    sign(copy.key, algorithm_named("PS384"), &input, &signature);
    ck_assert(jws_verify(&copy, algorithm_named("PS384"), &input, &signature));
    jwk_free(&copy);
}

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 60); /* the search for primes */
    tcase_add_test(tests, a_signature_holds_for_its_own_algorithm_and_input_whatever_came_before);
}
