#include "base/utf8.h"

#include <string.h>

size_t utf8_width(const char *bytes, size_t available)
{
    const unsigned char *at = (const unsigned char *)bytes;
    if (at[0] < 0x80)
        return 1;
    size_t width = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    if (at[0] < 0xc2 || at[0] > 0xf4 || available < width)
        return 0;
    for (size_t i = 1; i < width; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    bool overlong = (at[0] == 0xe0 && at[1] < 0xa0) || (at[0] == 0xf0 && at[1] < 0x90);
    bool surrogate = at[0] == 0xed && at[1] > 0x9f;
    bool too_high = at[0] == 0xf4 && at[1] > 0x8f;
    return overlong || surrogate || too_high ? 0 : width;
}

bool utf8_is_printable(const char *string)
{
    for (size_t left = strlen(string); left > 0;) {
        size_t width = utf8_width(string, left);
        if (width == 0 || is_control(*string))
            return false;
        string += width;
        left -= width;
    }
    return true;
}

size_t utf8_encode(unsigned code_point, char *out)
{
    static const unsigned char first_bits[] = { [1] = 0x00, [2] = 0xc0, [3] = 0xe0, [4] = 0xf0 };
    size_t width = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = width - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(first_bits[width] | code_point);
    return width;
}

unsigned utf8_control(const char *at)
{
    const unsigned char *bytes = (const unsigned char *)at;
    if (is_control(*at))
        return bytes[0];
    if (bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] <= 0x9f)
        return bytes[1];
    if (bytes[0] == 0xe2 && bytes[1] == 0x80 && (bytes[2] == 0xa8 || bytes[2] == 0xa9))
        return bytes[2] == 0xa8 ? 0x2028 : 0x2029;
    return 0;
}

bool utf8_is_inert(const char *string)
{
    for (size_t left = strlen(string); left > 0;) {
        size_t width = utf8_width(string, left);
        if (width == 0 || utf8_control(string))
            return false;
        string += width;
        left -= width;
    }
    return true;
}

void utf8_make_inert(char *string)
{
    char *to = string;
    for (const char *end = string + strlen(string); string < end;) {
        size_t width = utf8_width(string, (size_t)(end - string));
        if (width == 0 || utf8_control(string)) {
            string += width ? width : 1;
            *to++ = ' ';
        } else {
            while (width-- > 0)
                *to++ = *string++;
        }
    }
    *to = '\0';
}
