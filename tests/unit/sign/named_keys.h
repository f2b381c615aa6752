/* The schedule tells keys apart by their ids alone, so its tests give one key many. */
#pragma once

#include <openssl/ec.h>
#include <stdlib.h>

#include "keys/key_ring.h"

static inline struct jwk numbered_key(int number)
{
    static EVP_PKEY *shared;
    if (!shared)
        shared = must_have(EVP_EC_gen("P-256"));
    EVP_PKEY_up_ref(shared);
    return (struct jwk){ .key = shared, .kid = string_format("%d", number) };
}

static inline int number_of(const struct jwk *jwk)
{
    return (int)strtol(jwk->kid, NULL, 10);
}

static inline bool has_key(const struct key_ring *ring, int number)
{
    OWNED_STRING kid = string_format("%d", number);
    return key_ring_has(ring, kid);
}

typedef void ring_change(struct key_ring *ring, struct jwk *fresh, int64_t period, int64_t now);

/* With the keys `first` and the one after it, as far as it takes them. */
static inline void change_ring(ring_change *change, struct key_ring *ring, int first, int64_t period,
                               int64_t now)
{
    struct jwk fresh[] = { numbered_key(first), numbered_key(first + 1) };
    change(ring, fresh, period, now);
    jwk_free(&fresh[0]);
    jwk_free(&fresh[1]);
}
