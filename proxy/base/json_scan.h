/* A pass over JSON text before json-c sees it. Even in strict mode json-c takes NaN, single-quoted keys and
 * broken UTF-8, cuts keys at \u0000, hides repeated keys, and spends 270 MB on 1 MiB of "{},". This checks
 * each token against RFC 8259 and counts; the grammar between tokens is left to json-c. */
#pragma once

#include "base/error.h"

enum { JSON_MAX_DEPTH = 32 };

struct json_scan {
    size_t max_values;
    bool find_repeated_keys; /* slow: for saying where, once the counts show that there is one */

    size_t members; /* out */
    size_t depth;   /* out: the greatest */
    size_t offset;  /* out: where it stopped */
    bool cut_short; /* out: the text ends inside a token */
};

/* `text[length]` must be NUL. */
MUST_CHECK bool json_scan(struct json_scan *scan, const char *text, size_t length, struct error *error);
