/* Signs with the first key of a PEM file, and publishes them all. */
#pragma once

#include "sign/signer.h"

/* Without a `path`, which must outlast the signer, it makes a throwaway key. */
struct signer *key_signer_new(struct loop *loop, const char *path, const struct signer_options *common,
                              struct error *error);

extern const struct signer_type key_signer_type;

/* Reads such a file into the empty `keys`, of which the first can sign. Free them whatever the result. */
MUST_CHECK bool key_file_read(const char *path, struct jwks *keys, struct error *error);
