/* Signs with the first key of a PEM file, and publishes them all. */
#pragma once

#include "jose/jws.h"
#include "sign/signer.h"

/* What the signers that hold a private key share: their first member. */
struct local_signer {
    struct signer signer;
    const char *typ;
    struct jws_signer *current;
};

/* Signs with the first of `keys` from now on. `signs_until` is for the log, and may be NULL. */
MUST_CHECK bool local_signer_load(struct local_signer *self, const struct jwks *keys, const char *signs_until,
                                  struct error *error);
void local_signer_mint(struct signer *signer, const struct mint *mint);

/* Without a `path`, which must outlast the signer, it makes a throwaway key. */
struct signer *key_signer_new(struct loop *loop, const char *path, const struct signer_options *common,
                              struct error *error);

extern const struct signer_type key_signer_type;

/* Reads such a file into the empty `keys`, of which the first can sign. Free them whatever the result. */
MUST_CHECK bool key_file_read(const char *path, struct jwks *keys, struct error *error);
