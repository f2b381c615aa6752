/* Text in which each ${name} or ${/pointer} is filled from a caller's claims. A value is data: it is never
 * expanded again, and cannot leave the place that the template gives it. */
#pragma once

#include "base/json.h"

/* The most that one rule's templates may yield. It is more than a token holds, as a request may narrow it. */
enum { TEMPLATES_MAX_SIZE = 256 * 1024 };

enum template_use {
    TEMPLATE_NONE, /* a place that takes no template */
    TEMPLATE_SCOPE,
    TEMPLATE_NAME,  /* an audience or a subject */
    TEMPLATE_CLAIM, /* it is filled as JSON */
};

MUST_CHECK bool template_check(const char *template, enum template_use use, struct error *error);

/* Appends to `out`, for a template that has passed the check. The error never repeats a value. */
MUST_CHECK bool template_fill(const char *template, enum template_use use, json_object *claims,
                              struct text *out, struct error *error);

/* The name in the next reference from `*at` on, as a new string, or NULL. It moves `*at` past it. */
char *template_next_claim(const char **at);

#define SHAPE_VALUE "\xff" /* no UTF-8 has it */

/* A new string in which SHAPE_VALUE stands for each reference. */
char *template_shape(const char *template);
size_t shape_fixed_length(const char *shape);

/* Whether some claims would fill a scope, an audience or a subject of this shape to `text`. */
bool shape_yields(const char *shape, const char *text);
