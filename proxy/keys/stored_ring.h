/* A key ring in a store: reading it, making its keys and writing it. */
#pragma once

#include <stdatomic.h>

#include "keys/key_store.h"

struct stored_ring {
    struct key_store *store;
    int64_t period_s;
    bool makes_rsa;
};

/* Parses what a read found into the zeroed `found`. The error of a failure may point into `error`. */
struct attempt_result stored_ring_parse(const struct stored_ring *stored, const struct store_result *result,
                                        struct key_ring *found, struct error *error);

/* An RSA key takes many seconds with little CPU, so this suits a thread. It fails soon once `stop` is set. */
MUST_CHECK bool stored_ring_make_keys(const struct stored_ring *stored, struct jwk *fresh, size_t count,
                                      atomic_bool *stop);

void stored_ring_read(const struct stored_ring *stored, store_done *done);
void stored_ring_write(const struct stored_ring *stored, const struct key_ring *ring, store_done *done);
