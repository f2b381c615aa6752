/* Signs with keys that the replicas make, rotate and share through a store. */
#pragma once

#include "keys/key_store.h"
#include "sign/signer.h"

struct managed_options {
    struct key_store *store; /* taken over */
    int64_t period_s;
    bool makes_rsa;
    struct jwks *in_use; /* keys to fill an empty store with, or none; taken over */
    bool revokes;        /* its one attempt replaces every key, and lasts until the replicas have read that */
    void (*tell_progress)(const char *line); /* of that */
    bool keeps_period;                       /* these two: when it revokes, as the store had it */
    bool keeps_algorithm;
    struct signer_options common;
};

extern const struct signer_type managed_signer_type;

/* With `loop->single_attempt` it changes nothing in the store, unless it revokes. */
struct signer *managed_signer_new(struct loop *loop, const struct managed_options *options);
