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
