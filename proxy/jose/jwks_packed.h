/* An issuer's keys, kept as their bare numbers until a token needs one: OpenSSL takes 2 KiB to hold the 64
 * bytes of a P-256 key, and there may be 256,000 of them. */
#pragma once

#include "jose/jwks.h"

/* A public key's numbers, big-endian: n and e, or x and y, or Ed25519's x and nothing. */
struct key_numbers {
    const unsigned char *bytes[2];
    uint16_t length[2];
};

/* NULL if they are no key of that kind. */
EVP_PKEY *key_import(enum key_kind kind, const struct key_numbers *numbers);

/* Adds a key, without its EVP_PKEY, to a set that is being packed. `pending` starts empty. */
void jwks_pack_key(struct jwks *set, struct text *pending, const struct jwk *jwk,
                   const struct key_numbers *numbers);
void jwks_pack_end(struct jwks *set, const struct text *pending);

/* Gives a key of any set its EVP_PKEY, and keeps that for the next use. */
MUST_CHECK bool jwks_unpack(const struct jwks *set, struct jwk *jwk);

/* These take a set that is packed or empty. */
size_t jwks_unpacked_count(const struct jwks *set);
void jwks_repack(struct jwks *set);       /* drops every EVP_PKEY */
size_t jwks_size(const struct jwks *set); /* in bytes, without those */

struct short_kid {
    char text[128 + 1];
};

/* A kid as a packed set has it: itself, or if it would fill `room`, its start and its SHA-256. Takes NULL. */
const char *kid_shorten(const char *kid, struct short_kid *room);
