/* The forms in which a token is left in a file or printed. */
#pragma once

#include "base/text.h"

enum token_format { FORMAT_RAW, FORMAT_HEADER, FORMAT_JSON, FORMAT_EXEC_CREDENTIAL };

MUST_CHECK bool token_format_named(const char *name, enum token_format *out);

/* Each but FORMAT_RAW ends in a newline. */
void token_format_write(enum token_format format, const char *token, int64_t expires_at, struct text *out);
