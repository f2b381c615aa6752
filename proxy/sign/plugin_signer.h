/* Has Vault's JWT secrets plugin mint the token. The role decides every claim. */
#pragma once

#include "sign/signer.h"
#include "sign/vault.h"

/* What is pointed to must outlast the signer. */
struct plugin_options {
    const char *sign_path;
    const char *anonymous_role;       /* NULL if anonymous callers are refused */
    const struct strings *rule_roles; /* read at each check; may be NULL */
    struct vault_options vault;
    struct signer_timing timing;
};

struct signer *plugin_signer_new(struct supervisor *supervisor, const struct plugin_options *options,
                                 struct error *error);

/* The claims of a token that the plugin made. It is not verified: it came straight from Vault. */
struct plugin_token {
    struct claims claims; /* points into the other two */
    json_object *payload;
    struct strings scopes;
};

/* Free `out`, which starts zeroed, whatever the result. */
MUST_CHECK bool plugin_token_read(const char *token, struct plugin_token *out, struct error *error);
void plugin_token_free(struct plugin_token *token);
