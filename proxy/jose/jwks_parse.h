/* Reads an issuer's public keys. */
#pragma once

#include "base/json.h"
#include "jose/jwks_packed.h"

enum { JWKS_MAX_KEYS = 1000 };

/* Fails for a key that must not verify signatures: weak, broken, for encryption, or of an unknown kind. */
MUST_CHECK bool jwk_parse(json_object *entry, struct jwk *out, struct error *error);

/* Packs each usable key into the empty `out`, and fails if there is none. RFC 7517 section 5: an unusable key
 * is skipped, not its set. `skipped`, unless NULL, gets a line on each. */
MUST_CHECK bool jwks_parse(json_object *document, struct jwks *out, struct strings *skipped,
                           struct error *error);
