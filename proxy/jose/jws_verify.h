#pragma once

#include "jose/jwk.h"

/* True only if `jwk` fits `algorithm` and the signature is its own (RFC 7515 section 5.2). */
MUST_CHECK bool jws_verify(const struct jwk *jwk, const struct algorithm *algorithm,
                           const struct text *signed_part, const struct text *signature);
