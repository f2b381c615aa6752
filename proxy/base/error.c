#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

void error_set(struct error *error, const char *format, ...)
{
    struct error made;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);

    size_t length = strlen(made.text);
    for (size_t at = 0; at < length;) {
        size_t width = utf8_width(made.text + at, length - at);
        if (width == 0 || is_control(made.text[at]))
            made.text[at] = ' ';
        at += width ? width : 1;
    }
    memcpy(error->text, made.text, length + 1);
}
