#include "jose/base64url.h"

#include <openssl/evp.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/* Three bytes are four characters. A last group of one or two bytes is padded with zero bits. */
void base64url_encode(const void *bytes, size_t count, struct text *out)
{
    const unsigned char *in = bytes;
    char *at = text_extend(out, (count * 4 + 2) / 3);
    for (; count >= 3; count -= 3, in += 3) {
        *at++ = alphabet[in[0] >> 2];
        *at++ = alphabet[(in[0] << 4 | in[1] >> 4) & 63];
        *at++ = alphabet[(in[1] << 2 | in[2] >> 6) & 63];
        *at++ = alphabet[in[2] & 63];
    }
    if (count == 0)
        return;
    int second = count == 2 ? in[1] : 0;
    *at++ = alphabet[in[0] >> 2];
    *at++ = alphabet[(in[0] << 4 | second >> 4) & 63];
    if (count == 2)
        *at = alphabet[second << 2 & 63];
}

/* Outside the alphabet all bits are set, which no group of valid characters comes to. */
static uint32_t value_of(char c)
{
    /* clang-format off */
    static const uint8_t places[UINT8_MAX + 1] = { /* counted from 1 */
        ['A'] = 1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
        ['a'] = 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52,
        ['0'] = 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, ['-'] = 63, ['_'] = 64,
    };
    /* clang-format on */
    return places[(unsigned char)c] - 1U;
}

static bool decode_group(const char group[4], char bytes[3])
{
    uint32_t bits =
        value_of(group[0]) << 18 | value_of(group[1]) << 12 | value_of(group[2]) << 6 | value_of(group[3]);
    bytes[0] = (char)(bits >> 16);
    bytes[1] = (char)(bits >> 8);
    bytes[2] = (char)bits;
    return bits >> 24 == 0;
}

bool base64url_decode(const char *encoded, size_t length, struct text *out)
{
    size_t start = out->length;
    char *at = text_extend(out, length * 3 / 4);
    bool ok = length % 4 != 1;
    for (; ok && length >= 4; length -= 4, encoded += 4, at += 3)
        ok = decode_group(encoded, at);
    if (ok && length > 0) {
        char group[4] = { 'A', 'A', 'A', 'A' };
        char bytes[3];
        memcpy(group, encoded, length);
        ok = decode_group(group, bytes) && bytes[length - 1] == 0; /* the bits left over */
        memcpy(at, bytes, length - 1);
    }
    if (!ok)
        text_truncate(out, start);
    return ok;
}

bool base64_decode_any(const char *encoded, struct text *out)
{
    OWNED_STRING strict = string_copy(encoded);
    size_t length = strlen(strict);
    while (length > 0 && strict[length - 1] == '=')
        length--;
    for (size_t i = 0; i < length; i++)
        if (strict[i] == '+' || strict[i] == '/')
            strict[i] = strict[i] == '+' ? '-' : '_';
    return base64url_decode(strict, length, out);
}

void base64_encode(const void *bytes, size_t count, struct text *out)
{
    EVP_EncodeBlock((unsigned char *)text_extend(out, (count + 2) / 3 * 4), bytes, (int)count);
}
