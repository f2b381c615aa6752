#include <ctype.h>

#include "jose/base64url.h"
#include "runner.h"

/* RFC 4648 section 10, and the two characters in which the alphabets differ. */
static const struct {
    const char *bytes;
    const char *encoded;
} examples[] = {
    { "", "" },           { "f", "Zg" },          { "fo", "Zm8" },          { "foo", "Zm9v" },
    { "foob", "Zm9vYg" }, { "fooba", "Zm9vYmE" }, { "foobar", "Zm9vYmFy" }, { "\xfb\xff", "-_8" },
};

START_TEST(examples_encode_and_decode)
{
    OWNED_TEXT encoded = { 0 };
    OWNED_TEXT decoded = { 0 };
    base64url_encode(examples[_i].bytes, strlen(examples[_i].bytes), &encoded);
    ck_assert_str_eq(encoded.data, examples[_i].encoded);
    ck_assert(base64url_decode(encoded.data, encoded.length, &decoded));
    ck_assert_str_eq(decoded.data, examples[_i].bytes);
}

START_TEST(every_byte_and_length_comes_back)
{
    unsigned char bytes[259];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i * 7);
    for (size_t length = 1; length <= sizeof bytes; length++) {
        OWNED_TEXT encoded = { 0 };
        OWNED_TEXT decoded = { 0 };
        base64url_encode(bytes, length, &encoded);
        ck_assert(base64url_decode(encoded.data, encoded.length, &decoded));
        ck_assert_uint_eq(decoded.length, length);
        ck_assert_mem_eq(decoded.data, bytes, length);
    }
}

static const char *const misspelt[] = { "Z",   "Zm9vY", "Zg==",  "Zm8=",  "Zh",        "Zm9",
                                        "+_8", "-/8",   "Zm 9v", "Zm8\n", "Zm\xc3\xa9" };

START_TEST(other_spellings_are_refused_and_add_nothing)
{
    OWNED_TEXT out = { 0 };
    text_add(&out, "before");
    ck_assert(!base64url_decode(misspelt[_i], strlen(misspelt[_i]), &out));
    ck_assert_str_eq(out.data, "before");
}

START_TEST(each_place_takes_the_alphabet_and_no_other_byte)
{
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        char encoded[] = "AAAAAAA";
        encoded[_i] = (char)byte;
        OWNED_TEXT decoded = { 0 };
        OWNED_TEXT again = { 0 };
        bool accepted = base64url_decode(encoded, sizeof encoded - 1, &decoded);
        ck_assert_int_eq(accepted, isalnum(byte) || byte == '-' || byte == '_');
        base64url_encode(decoded.data, decoded.length, &again);
        ck_assert_str_eq(again.data, accepted ? encoded : "");
    }
}

START_TEST(keys_may_use_padding_and_the_standard_alphabet)
{
    OWNED_TEXT out = { 0 };
    ck_assert(base64_decode_any("+/8=", &out));
    ck_assert_str_eq(out.data, "\xfb\xff");
    ck_assert(!base64_decode_any("Zg==Zg==", &out));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, examples_encode_and_decode, 0, COUNT_OF(examples));
    tcase_add_test(tests, every_byte_and_length_comes_back);
    tcase_add_loop_test(tests, other_spellings_are_refused_and_add_nothing, 0, COUNT_OF(misspelt));
    tcase_add_loop_test(tests, each_place_takes_the_alphabet_and_no_other_byte, 0, 6);
    tcase_add_test(tests, keys_may_use_padding_and_the_standard_alphabet);
}
