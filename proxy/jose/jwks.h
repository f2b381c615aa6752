/* A set of keys (RFC 7517 section 5). It starts zeroed. */
#pragma once

#include "base/json.h"
#include "jose/jwk.h"

struct jwks {
    struct jwk *keys;
    size_t count;
};

#define OWNED_JWKS CLEANUP(jwks_free) struct jwks

void jwks_free(struct jwks *set);

/* Takes over what `jwk` owns. */
void jwks_add(struct jwks *set, struct jwk jwk);

/* Frees `set`, moves `replacement` into it and leaves that empty. */
void jwks_replace(struct jwks *set, struct jwks *replacement);

const struct jwk *jwks_find(const struct jwks *set, const char *kid);
void jwks_write(const struct jwks *set, struct text *out);
bool jwks_equal(const struct jwks *a, const struct jwks *b);

/* Reads an issuer's public keys. */

enum { JWKS_MAX_KEYS = 1000 };

/* Fails for a key that must not verify signatures: weak, broken, for encryption, or of an unknown kind.
 * `jwk` starts zeroed; free it whatever the result. */
MUST_CHECK bool jwk_parse(json_object *entry, struct jwk *jwk, struct error *error);

/* Adds each usable key to the empty `out`, and fails if there is none. RFC 7517 section 5: an unusable key
 * is skipped, not its set. `skipped`, unless NULL, gets a line on each. */
MUST_CHECK bool jwks_parse(json_object *document, struct jwks *out, struct strings *skipped,
                           struct error *error);

/* Whether it is a whole key set, even if of no keys or of none that we can use, and not a damaged one. */
bool jwks_is_well_formed(json_object *document);
