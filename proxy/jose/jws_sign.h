/* Making a token in compact form (RFC 7515 section 5.1). */
#pragma once

#include "jose/jwk.h"

/* Appends the encoded header that names `jwk`, and the dot after it. */
void jws_write_header(const struct jwk *jwk, struct text *out);

/* A private key with all that stays the same from one token to the next. */
struct jws_signer;

struct jws_signer *jws_signer_new(const struct jwk *jwk, struct error *error);
void jws_signer_free(struct jws_signer *signer);

/* Writes the whole token for the JSON `claims` into the empty `token`. */
MUST_CHECK bool jws_sign(struct jws_signer *signer, const struct text *claims, struct text *token);
