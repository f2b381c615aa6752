#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

void error_set_list(struct error *error, const char *format, va_list arguments)
{
    struct error made;
    (void)vsnprintf(made.text, sizeof made.text, format, arguments);

    size_t length = strlen(made.text);
    for (size_t at = 0; at < length;) {
        size_t width = utf8_width(made.text + at, length - at);
        if (width == 0 || is_control(made.text[at]))
            made.text[at] = ' ';
        at += width ? width : 1;
    }
    memcpy(error->text, made.text, length + 1);
}

void error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
}
