/* The running CA, which the replicas make and share through a store. It is a dependency, and announces
 * CHANGE_TRUST when it is first read, replaced or given up. */
#pragma once

#include "keys/key_store.h"
#include "keys/stored_ca.h"

struct ca;

/* Takes over the store. */
struct ca *ca_new(struct loop *loop, struct key_store *store, struct backoff backoff);
void ca_free(struct ca *ca); /* takes NULL */

/* Borrowed until control returns to the loop. NULL while there is none; dependency_cause() says why. */
const struct ca_keys *ca_current(const struct ca *ca);

/* To await it is to read the store early, at most once a second. */
struct dependency *ca_dependency(const struct ca *ca);

void ca_write_metrics(const struct ca *ca, struct text *out);
