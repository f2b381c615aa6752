/* The request and the reply of transit/sign for several tokens at once. No I/O. */
#pragma once

#include "jose/claims.h"
#include "sign/transit_key.h"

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

void transit_batch_begin(struct transit_batch *batch, const struct transit_version *version);
void transit_batch_add(struct transit_batch *batch, const struct claims *claims);
void transit_batch_add_trial(struct transit_batch *batch);   /* a text whose signature is of use to nobody */
const char *transit_batch_body(struct transit_batch *batch); /* once, after the last add */

/* Appends to token `index` its signature from Vault's `reply`. */
MUST_CHECK bool transit_batch_complete(struct transit_batch *batch, size_t index, json_object *reply,
                                       struct error *error);
void transit_batch_free(struct transit_batch *batch);
