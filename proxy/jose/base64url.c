#include "jose/base64url.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void base64url_encode(const void *bytes, size_t count, struct text *out)
{
    const unsigned char *in = bytes;
    char *at = text_extend(out, (count * 4 + 2) / 3);
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t i = 0; i < count; i++) {
        bits = bits << 8 | in[i];
        for (held += 8; held >= 6; held -= 6)
            *at++ = alphabet[bits >> (held - 6) & 63];
    }
    if (held > 0)
        *at = alphabet[bits << (6 - held) & 63];
}

/* -1 outside the alphabet. Without branches, which random text would mispredict. */
static int value_of(char c)
{
    return (c >= 'A' && c <= 'Z') * (c - 'A' + 1) + (c >= 'a' && c <= 'z') * (c - 'a' + 27) +
           (c >= '0' && c <= '9') * (c - '0' + 53) + (c == '-') * 63 + (c == '_') * 64 - 1;
}

bool base64url_decode(const char *encoded, size_t length, struct text *out)
{
    size_t start = out->length;
    char *at = text_extend(out, length * 3 / 4);
    uint32_t bits = 0;
    unsigned held = 0;
    bool ok = length % 4 != 1;
    for (size_t i = 0; ok && i < length; i++) {
        int value = value_of(encoded[i]);
        ok = value >= 0;
        bits = bits << 6 | ((uint32_t)value & 63);
        held += 6;
        if (held >= 8) {
            held -= 8;
            *at++ = (char)(bits >> held);
        }
    }
    if (ok && (bits & ((1U << held) - 1)) == 0)
        return true;
    text_truncate(out, start);
    return false;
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
