/* Keeps a replica's key ring in step with its store. Each attempt reads the store, and writes it if a step is
 * due or something was undone. There is no leader: a write that loses a race reads again. No key is handed to
 * the user before it has been stored. */
#pragma once

#include "keys/stored_ring.h"
#include "loop/worker.h"

/* Its user zeroes it, fills in the first five, and may read the next three. */
struct ring_keeper {
    struct stored_ring stored;
    struct jwks imported;          /* keys in use, to fill an empty store with */
    struct dependency *dependency; /* whose attempt is ring_keeper_attempt() */
    /* Use `ring` until that monotonic time; or no key, if it is empty. False if its keys are of no use. */
    bool (*use)(void *arg, const struct key_ring *ring, int64_t trusted_until, struct error *error);
    void *arg;

    struct key_ring held;
    int64_t trusted_until;
    int64_t read_at_unix;

    int64_t watched_ms;   /* for how long the store has been known to work */
    int64_t read_started; /* of the last read */
    bool read_succeeded;
    bool lost_race; /* in this attempt */
    struct key_plan plan;
    struct key_ring planned;
    struct worker worker;
    atomic_bool stopping;
    struct jwk fresh[RING_MOST_NEW_KEYS]; /* the worker's while it runs, like the next */
    bool made;
};

/* With `loop->single_attempt` it changes nothing in the store. */
void ring_keeper_attempt(struct ring_keeper *self);
void ring_keeper_destroy(struct ring_keeper *self); /* and its store */
