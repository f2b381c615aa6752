/* application/x-www-form-urlencoded, as in a request body or a query. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"

enum { FORM_MAX_FIELDS = 128 };

/* It starts zeroed. */
struct form {
    struct strings names;
    struct strings values;
};

#define OWNED_FORM CLEANUP(form_free) struct form

void form_free(struct form *form);

/* A field without "=" has an empty value. Free `out` whatever the result. */
MUST_CHECK bool form_parse(const char *encoded, struct form *out, struct error *error);

/* To both, an empty value counts as none (RFC 6749 section 3.1). */
const char *form_value(const struct form *form, const char *name); /* the first, or NULL */
void form_values(const struct form *form, const char *name, struct strings *out);
