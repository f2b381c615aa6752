/* Checks JSON text against RFC 8259 and our limits, before anything is built from it. json-c's parser is not
 * used: even in strict mode it takes NaN, single-quoted keys and broken UTF-8, cuts keys at \u0000, hides
 * repeated keys, and reads lone surrogates and some proper pairs as U+FFFD. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { JSON_MAX_DEPTH = 32 };

struct json_scan {
    size_t max_values;
    bool refuse_repeated_keys;
    bool refuse_lone_surrogates;

    bool cut_short; /* out: more bytes could have made it valid */
};

/* Passes text that is one object. The error has the line and the cause. */
MUST_CHECK bool json_scan(struct json_scan *scan, const struct text *text, struct error *error);
