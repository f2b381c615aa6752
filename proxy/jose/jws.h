/* Tokens in compact form (RFC 7515): reading, signing and verifying. */
#pragma once

#include "base/json.h"
#include "jose/jwk.h"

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

/* Making a token in compact form (RFC 7515 section 5.1). */

/* Appends the encoded header that names `jwk`, and the dot after it. */
void jws_write_header(const struct jwk *jwk, const char *typ, struct text *out);

/* A private key with all that stays the same from one token to the next. */
struct jws_signer;

struct jws_signer *jws_signer_new(const struct jwk *jwk, const char *typ, struct error *error);
void jws_signer_free(struct jws_signer *signer);

/* Writes the whole token for the JSON `claims` into the empty `token`. */
MUST_CHECK bool jws_sign(struct jws_signer *signer, const struct text *claims, struct text *token);

/* True only if `jwk` fits `algorithm` and the signature is its own (RFC 7515 section 5.2). */
MUST_CHECK bool jws_verify(struct jwk *jwk, const struct algorithm *algorithm, const struct text *signed_part,
                           const struct text *signature);
