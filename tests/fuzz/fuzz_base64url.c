#include "fuzz.h"
#include "jose/base64url.h"

static void check_as_bytes(const struct text *bytes)
{
    OWNED_TEXT encoded = { 0 };
    OWNED_TEXT decoded = { 0 };
    base64url_encode(bytes->data, bytes->length, &encoded);
    REQUIRE(!strpbrk(text_string(&encoded), "+/="));
    REQUIRE(base64url_decode(text_string(&encoded), encoded.length, &decoded) && same_text(&decoded, bytes));

    OWNED_STRING by_openssl = memory_new((bytes->length + 2) / 3 * 4 + 1, 1);
    EVP_EncodeBlock((unsigned char *)by_openssl, (unsigned char *)bytes->data, (int)bytes->length);
    OWNED_TEXT from_openssl = { 0 };
    REQUIRE(base64_decode_any(by_openssl, &from_openssl) && same_text(&from_openssl, bytes));
}

static void check_as_encoding(const struct text *encoded)
{
    OWNED_TEXT lenient = { 0 };
    bool lenient_accepts = base64_decode_any(encoded->data, &lenient);
    REQUIRE(lenient.length <= encoded->length * 3 / 4);

    OWNED_TEXT decoded = { 0 };
    text_add(&decoded, "x");
    if (!base64url_decode(encoded->data, encoded->length, &decoded)) {
        REQUIRE(decoded.length == 1 && same_string(decoded.data, "x"));
        return;
    }
    const struct text added = { .data = decoded.data + 1, .length = decoded.length - 1 };
    REQUIRE(lenient_accepts && same_text(&lenient, &added));

    /* A value has one spelling. */
    OWNED_TEXT again = { 0 };
    base64url_encode(added.data, added.length, &again);
    REQUIRE(same_text(&again, encoded));
}

void fuzz(const struct text *input)
{
    check_as_bytes(input);
    check_as_encoding(input);
}
