/* A set of keys (RFC 7517 section 5). It starts zeroed. */
#pragma once

#include "base/json.h"
#include "jose/jwk.h"

struct jwks {
    struct jwk *keys;
    size_t count;
    struct packed_keys *packed; /* NULL unless it is an issuer's; see below */
};

#define OWNED_JWKS CLEANUP(jwks_free) struct jwks

void jwks_free(struct jwks *set);

/* Takes over what `jwk` owns. */
void jwks_add(struct jwks *set, struct jwk jwk);

/* Frees `set`, moves `replacement` into it and leaves that empty. */
void jwks_replace(struct jwks *set, struct jwks *replacement);

const struct jwk *jwks_find(const struct jwks *set, const char *kid);
void jwks_write(const struct jwks *set, struct text *out);

/* An issuer's keys, kept as their bare numbers until a token needs one: OpenSSL takes 2 KiB to hold the 64
 * bytes of a P-256 key, and there may be 256,000 of them. */

/* Gives a key of any set its EVP_PKEY, and keeps that for the next use. */
MUST_CHECK bool jwks_unpack(const struct jwks *set, struct jwk *jwk);

/* These take a set that is packed or empty. */
size_t jwks_unpacked_count(const struct jwks *set);
void jwks_repack(struct jwks *set);       /* drops every EVP_PKEY */
size_t jwks_size(const struct jwks *set); /* in bytes, without those */
bool jwks_equal(const struct jwks *a, const struct jwks *b);

struct short_kid {
    char text[128 + 1];
};

/* A kid as a packed set has it: itself, or if it would fill `room`, its start and its SHA-256. Takes NULL. */
const char *kid_shorten(const char *kid, struct short_kid *room);

/* Reads an issuer's public keys. */

enum { JWKS_MAX_KEYS = 1000 };

/* Fails for a key that must not verify signatures: weak, broken, for encryption, or of an unknown kind. */
MUST_CHECK bool jwk_parse(json_object *entry, struct jwk *out, struct error *error);

/* Packs each usable key into the empty `out`, and fails if there is none. RFC 7517 section 5: an unusable key
 * is skipped, not its set. `skipped`, unless NULL, gets a line on each. */
MUST_CHECK bool jwks_parse(json_object *document, struct jwks *out, struct strings *skipped,
                           struct error *error);

/* Whether it is a whole key set, even if of no keys or of none that we can use, and not a damaged one. */
bool jwks_is_well_formed(json_object *document);
