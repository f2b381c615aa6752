/* Signs with keys that the replicas make, rotate and share through a store. */
#pragma once

#include "jose/jwks.h"
#include "keys/key_store.h"
#include "sign/signer.h"

extern const struct signer_type managed_signer_type;

/* Takes over the store, and the `imported` keys, with which an empty store is filled. */
struct signer *managed_signer_new(struct loop *loop, struct key_store *store, bool makes_rsa,
                                  struct jwks *imported, const struct signer_options *common);
