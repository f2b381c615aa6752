/* The claims of a token that the plugin made. It is not verified: it came straight from Vault. */
#pragma once

#include "base/json.h"
#include "jose/claims.h"

struct plugin_token {
    struct claims claims; /* points into the other two */
    json_object *payload;
    struct strings scopes;
};

/* Free `out`, which starts zeroed, whatever the result. */
MUST_CHECK bool plugin_token_read(const char *token, struct plugin_token *out, struct error *error);
void plugin_token_free(struct plugin_token *token);
