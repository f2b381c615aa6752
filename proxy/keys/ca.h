/* The running CA, which the replicas make and share through a store. It is a dependency, and announces
 * CHANGE_TRUST when it is first read, replaced or given up. */
#pragma once

#include <openssl/x509.h>

#include "keys/key_store.h"

struct ca;

/* Borrowed until control returns to the loop. */
struct ca_keys {
    X509 *certificate; /* self-signed */
    EVP_PKEY *key;
    STACK_OF(X509) * links; /* what follows a leaf in its chain, newest first; NULL if there are none */
};

/* Takes over the store. */
struct ca *ca_new(struct loop *loop, struct key_store *store, struct backoff backoff);
void ca_free(struct ca *ca); /* takes NULL */

/* NULL while its dependency is not usable, and dependency_cause() then says why. */
const struct ca_keys *ca_current(const struct ca *ca);

/* To await it is to read the store early, at most once a second. */
struct dependency *ca_dependency(const struct ca *ca);

void ca_write_metrics(const struct ca *ca, struct text *out);
