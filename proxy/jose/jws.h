/* Reading a token in compact form (RFC 7515 section 7.1). Nothing here says that it is genuine. */
#pragma once

#include "base/json.h"

enum { JWS_MAX_SIZE = 24 * 1024 };

/* It starts zeroed. */
struct jws {
    struct text signed_part;
    struct text header;
    struct text payload;
    struct text signature;
};

#define OWNED_JWS CLEANUP(jws_free) struct jws

void jws_free(struct jws *jws);

/* Splits and decodes. Free `out` whatever the result. */
MUST_CHECK bool jws_parse(const char *token, struct jws *out, struct error *error);
