/* Why something failed, as one line for a person: the cause, and the fix where we know it. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/memory.h"

enum { ERROR_SIZE = 768 };

struct error {
    char text[ERROR_SIZE];
};

/* Control characters and broken UTF-8 become spaces, so the result is safe on any line of output.
 * An argument may be the error's own text. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);
void error_set_list(struct error *error, const char *format, va_list arguments);

/* For `return fail(error, ...)`. A macro, so that static analysis sees the false. */
#define fail(...) (error_set(__VA_ARGS__), false)
