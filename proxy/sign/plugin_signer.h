/* Has Vault's JWT secrets plugin mint the token. The role decides every claim. */
#pragma once

#include "base/json.h"
#include "jose/claims.h"
#include "sign/signer.h"
#include "vault/client.h"

/* The claims of a token that the plugin made. It is not verified: it came straight from Vault. */

struct plugin_token {
    struct claims claims; /* points into the other two */
    json_object *payload;
    struct strings scopes;
};

/* Free `out`, which starts zeroed, whatever the result. */
MUST_CHECK bool plugin_token_read(const char *token, struct plugin_token *out, struct error *error);
void plugin_token_free(struct plugin_token *token);

/* What is pointed to must outlast the signer. */
struct plugin_options {
    const char *sign_path;
    const char *anonymous_role;       /* NULL if anonymous callers are refused */
    const struct strings *rule_roles; /* each once; may change, and may be NULL */
    struct vault_options vault;
    struct signer_options common;
};

struct signer *plugin_signer_new(struct loop *loop, const struct plugin_options *options,
                                 struct error *error);

extern const struct signer_type plugin_signer_type;
