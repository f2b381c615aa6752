/* Text in which each ${name} or ${/pointer} is filled from a caller's claims. A value is data: it is never
 * expanded again, and cannot leave the place that the template gives it. */
#pragma once

#include "base/json.h"

/* The most that one rule's templates may yield. It is more than a token holds, as a request may narrow it. */
enum { TEMPLATES_MAX_SIZE = 256 * 1024 };

enum template_use {
    TEMPLATE_SCOPE,
    TEMPLATE_NAME,  /* an audience or a subject */
    TEMPLATE_CLAIM, /* it is filled as JSON */
};

MUST_CHECK bool template_check(const char *template, enum template_use use, struct error *error);

/* Appends to `out`, for a template that has passed the check. The error never repeats a value. */
MUST_CHECK bool template_fill(const char *template, enum template_use use, json_object *claims,
                              struct text *out, struct error *error);
