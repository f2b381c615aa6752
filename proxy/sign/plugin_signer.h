/* Has Vault's JWT secrets plugin mint the token. The role decides every claim. */
#pragma once

#include "sign/signer.h"
#include "vault/client.h"

/* What is pointed to must outlast the signer. */
struct plugin_options {
    const char *sign_path;
    const char *anonymous_role;       /* NULL if anonymous callers are refused */
    const struct strings *rule_roles; /* each once; may change, and may be NULL */
    struct vault_options vault;
    struct signer_timing timing;
};

struct signer *plugin_signer_new(struct loop *loop, const struct plugin_options *options,
                                 struct error *error);
