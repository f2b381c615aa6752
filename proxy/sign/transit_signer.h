/* Signs with Vault's Transit engine, so that the private key never leaves Vault. */
#pragma once

#include "sign/signer.h"
#include "vault/client.h"

struct transit_options {
    const char *mount;
    const char *key;
    int64_t publish_ahead_s;
    struct vault_options vault;
    struct signer_options common;
};

struct signer *transit_signer_new(struct loop *loop, const struct transit_options *options,
                                  struct error *error);

extern const struct signer_type transit_signer_type;
