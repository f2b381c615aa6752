/* The managed keys, and their schedule. All of it is pure: the time and any new keys are passed in. Times are
 * Unix seconds, and `period` is KEY_ROTATION in seconds. */
#pragma once

#include "jose/jwks.h"
#include "keys/key_store.h"

enum { RING_MAX_PREVIOUS = 32, RING_MOST_NEW_KEYS = 2 };

struct ring_key {
    struct jwk jwk;
    int64_t published_until; /* at least; no token of it expires later */
};

/* What a store holds. It starts zeroed, which is the ring of an empty store. */
struct key_ring {
    int64_t generation; /* raised by every change */
    int64_t created_at; /* no key is older; 0 if that is not known */
    int64_t revoked_at; /* 0 for never */
    int64_t signs_until;
    struct ring_key current;
    struct jwk next;
    struct ring_key previous[RING_MAX_PREVIOUS]; /* as a rule, one */
    size_t previous_count;
};

#define OWNED_KEY_RING CLEANUP(key_ring_free) struct key_ring

void key_ring_free(struct key_ring *ring);
void key_ring_copy(const struct key_ring *ring, struct key_ring *out); /* `out` is freed first */
bool key_ring_has(const struct key_ring *ring, const char *kid);
void key_ring_list(const struct key_ring *ring, struct jwks *out); /* all of them, the current one first */

/* How often a replica reads the store, and for how long it may then use what it read. */
int64_t ring_read_interval_ms(int64_t period);
int64_t ring_trusted_ms(int64_t period);

/* The period under which the current key became so. */
int64_t key_ring_period(const struct key_ring *ring);

/* The latest `exp` that the current key may sign. */
int64_t key_ring_last_expiry(const struct key_ring *ring, int64_t period);

/* What the store should hold, given what a replica has `held` and has now `found` there. Returns true if that
 * differs from `found`, and so must be written before it is used. */
MUST_CHECK bool key_ring_reconcile(const struct key_ring *held, const struct key_ring *found, int64_t period,
                                   int64_t now, struct key_ring *out);

/* Whether a store in which a revocation has `written` its keys is still free of all earlier ones. */
bool key_ring_upholds(const struct key_ring *found, const struct key_ring *written, int64_t now);

/* What a replica does after a read. */
struct key_plan {
    bool uses_found; /* at once, and whether or not a write succeeds */
    bool repairs;
    bool redates; /* the store has dates from a clock that disagrees with ours */
    bool writes;  /* the planned ring, once key_ring_advance() has had its new keys, if any */
    size_t new_keys;
    bool waits; /* because of a risk that the store was emptied or restored */
};

struct key_plan key_ring_plan(const struct key_ring *held, const struct key_ring *found,
                              enum restore_risk risk, int64_t period, int64_t now, struct key_ring *planned);

/* How many new keys key_ring_advance() needs: two for an empty ring, one for a step, and else none. */
size_t key_ring_keys_due(const struct key_ring *ring, int64_t now);

/* These three take over the `fresh` keys. */
void key_ring_advance(struct key_ring *ring, struct jwk *fresh, int64_t period, int64_t now);
void key_ring_revoke(struct key_ring *ring, struct jwk *fresh, int64_t period, int64_t now); /* takes two */

/* Fills an empty ring with keys that are in use, of which the first signs. It takes one. */
void key_ring_import(struct key_ring *ring, const struct jwks *in_use, struct jwk *fresh, int64_t period,
                     int64_t now);
