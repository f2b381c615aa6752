#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

void error_set_list(struct error *error, const char *format, va_list arguments)
{
    struct error made;
    (void)vsnprintf(made.text, sizeof made.text, format, arguments);
    utf8_make_inert(made.text);
    memcpy(error->text, made.text, strlen(made.text) + 1);
}

void error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
}
