/* Replaces every key in a store, and watches the store until the replicas have had time to read that. It is a
 * dependency: each attempt is one read, and one write if the new keys are not there. It is resolved once they
 * have lasted. */
#pragma once

#include "keys/stored_ring.h"

/* Its user zeroes it, fills in the first four, and may read the next two. */
struct revocation {
    struct stored_ring stored;
    bool keeps_period; /* these two: as the store has it, for the command may lack the server's settings */
    bool keeps_algorithm;
    void (*tell_progress)(const char *line);

    struct dependency *dependency;
    struct key_ring written; /* empty until the new keys are stored */

    struct key_ring planned;
    unsigned writes;
    int64_t watch_ms; /* for how long the new keys must last */
    int64_t left_ms;  /* of that, at `counted_until` */
    int64_t lost_ms;  /* to reads that failed */
    int64_t counted_until;
};

void revocation_start(struct revocation *self, struct loop *loop);
void revocation_destroy(struct revocation *self); /* and its store, if it has one */
