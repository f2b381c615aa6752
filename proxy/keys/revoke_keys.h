/* The revocation of the managed keys. */
#pragma once

#include "keys/key_ring.h"
#include "keys/revocation.h"

struct key_revocation {
    struct revocation revocation;
    bool makes_rsa;
    bool keeps_period; /* these two: as the store has it, for the command may lack the server's settings */
    bool keeps_algorithm;
    struct key_ring found;
    struct key_ring planned;
    struct key_ring written; /* empty until the new keys are stored */
};

extern const struct revocation_type key_revocation_type;

void key_revocation_free(struct key_revocation *self);
