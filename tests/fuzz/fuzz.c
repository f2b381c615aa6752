#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "jose/base64url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A growing text has spare room, in which ASan would miss a read past the end. */
    OWNED_TEXT input = { .data = memory_new(size + 1, 1), .length = size, .capacity = size + 1 };
    memcpy(input.data, data, size);
    fuzz(&input);
    return 0;
}

void property_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

bool same_text(const struct text *a, const struct text *b)
{
    return a->length == b->length && memcmp(text_string(a), text_string(b), a->length) == 0;
}

void require_reason(const char *reason)
{
    REQUIRE(*reason && utf8_is_inert(reason));
}

const struct jwk *fixed_key(void)
{
    static struct jwk jwk;
    if (!jwk.key) {
        static const unsigned char zeroes[32];
        EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, zeroes, sizeof zeroes);
        struct error error;
        REQUIRE(jwk_from_key(key, &jwk, &error));
        EVP_PKEY_free(key);
    }
    return &jwk;
}

void add_fixed_signature(struct text *token)
{
    unsigned char signature[64];
    size_t size = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    REQUIRE(EVP_DigestSignInit(context, NULL, NULL, NULL, fixed_key()->key) == 1);
    REQUIRE(EVP_DigestSign(context, signature, &size, (unsigned char *)token->data, token->length) == 1);
    EVP_MD_CTX_free(context);
    text_add(token, ".");
    base64url_encode(signature, size, token);
}
