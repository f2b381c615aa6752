/* Unpadded base64url (RFC 7515 section 2). OpenSSL's decoder refuses it, and accepts what it should not. */
#pragma once

#include "base/text.h"

void base64url_encode(const void *bytes, size_t count, struct text *out);

/* Appends to `out`. Accepts only what base64url_encode() writes, so a value has one spelling. */
MUST_CHECK bool base64url_decode(const char *encoded, size_t length, struct text *out);

/* Padded, in the standard alphabet (RFC 4648 section 4), as HTTP Basic, Vault and Kubernetes want it. */
void base64_encode(const void *bytes, size_t count, struct text *out);

/* Also accepts padding and the standard alphabet, for public keys as providers and Vault write them. */
MUST_CHECK bool base64_decode_any(const char *encoded, struct text *out);
