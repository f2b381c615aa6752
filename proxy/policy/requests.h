/* Which requests a pattern "[METHOD ]PATH" admits. Nothing is normalised, since the application gets the very
 * bytes that were judged. Instead, a request that servers read in different ways matches only a wildcard. */
#pragma once

#include <stddef.h>

#include "http/head.h"

/* All that a pattern looks at. The strings are borrowed. */
struct judged_request {
    const char *method;
    const char *path; /* the query may follow it */
    size_t path_length;
    bool is_ambiguous;  /* its path is */
    bool is_overridden; /* a header or the query asks for another method or path */
    bool is_websocket;
};

struct judged_request judged_request_of(const struct http_head *head);

/* What is wrong with the pattern and how to mend it, or NULL. */
const char *request_pattern_error(const char *pattern);

/* For a pattern without an error. */
bool request_pattern_matches(const char *pattern, const struct judged_request *request);
