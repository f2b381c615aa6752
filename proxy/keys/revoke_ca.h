/* The replacement of the CA. Running pods reach the new one only through links, so it must be signed by the
 * CA that the replicas use, and no more CAs are made than need be. */
#pragma once

#include "keys/revocation.h"
#include "keys/stored_ca.h"

struct ca_revocation {
    struct revocation revocation;
    struct stored_ca found;
    struct stored_ca planned;
    struct stored_ca written; /* empty until the new CA is stored */
    bool resumed;             /* an earlier run stored it, and did not finish */
};

extern const struct revocation_type ca_revocation_type;

void ca_revocation_free(struct ca_revocation *self);
