/* What Transit is asked and what it answers: the versions of a key, and batches of signatures. No I/O. */
#pragma once

#include "base/json.h"
#include "jose/claims.h"
#include "jose/jwks.h"

struct transit_version {
    int64_t number;
    int64_t created_at; /* by Vault's clock */
    int64_t seen_at;    /* these two by our monotonic clock: the first read that had it, */
    int64_t missed_at;  /* and the one before that; -1 if there was none */
    char *public_key;   /* as Vault wrote it */
    struct jwk jwk;
};

/* It starts zeroed. Times are in seconds. */
struct transit_key {
    struct transit_version *versions; /* oldest first */
    size_t count;
    int64_t read_at;             /* by our monotonic clock */
    int64_t oldest_allowed;      /* min_encryption_version */
    bool changed;                /* the last update that succeeded changed the public keys */
    struct transit_key *partial; /* the versions imported so far, of a key that needs another update */
    unsigned steps;
};

/* Reads the `data` of GET transit/keys/NAME over `key`, which is left alone on failure. So it is if too
 * many versions are new for one turn of the loop: then `partial` is set, and the next update goes on. */
MUST_CHECK bool transit_key_update(struct transit_key *key, json_object *data, int64_t monotonic,
                                   struct error *error);
void transit_key_free(struct transit_key *key);

/* Whether that `data` says for certain that the key has no public key. A damaged one does not. */
bool transit_lists_no_public_key(json_object *data);

void transit_key_public_set(const struct transit_key *key, struct jwks *out);

/* The newest version that is at least `settle_s` old, so that every replica and verifier has had time to
 * learn of it; failing that, the oldest that Vault still signs with. NULL if there is none. */
const struct transit_version *transit_key_signing_version(const struct transit_key *key, int64_t now,
                                                          int64_t monotonic, int64_t settle_s);

/* The request and the reply of transit/sign for several tokens at once. No I/O. */

enum { TRANSIT_BATCH_MAX = 128 };

struct transit_batch {
    int64_t version;
    struct jwk jwk;
    struct text header;
    struct text tokens[TRANSIT_BATCH_MAX]; /* unsigned, until transit_batch_complete() */
    size_t count;
    bool verified; /* one signature has been checked against `jwk` */
    struct text body;
};

void transit_batch_begin(struct transit_batch *batch, const struct transit_version *version, const char *typ);
void transit_batch_add(struct transit_batch *batch, const struct text *payload);
void transit_batch_add_trial(struct transit_batch *batch);   /* a text whose signature is of use to nobody */
const char *transit_batch_body(struct transit_batch *batch); /* once, after the last add */

/* Appends to token `index` its signature from Vault's `reply`. */
MUST_CHECK bool transit_batch_complete(struct transit_batch *batch, size_t index, json_object *reply,
                                       struct error *error);
void transit_batch_free(struct transit_batch *batch);
