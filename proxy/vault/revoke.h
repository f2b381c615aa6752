/* Ends the token of our own login, once nothing uses it. */
#pragma once

#include "vault/http.h"

/* Runs the loop until Vault has answered or `deadline` has come, and logs the result. */
void vault_revoke(struct loop *loop, const struct vault_http_options *options, const char *token,
                  int64_t deadline);
