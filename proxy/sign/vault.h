/* Calls to Vault under our token. When Vault refuses the token, a call gets a new one and tries once more. */
#pragma once

#include "sign/vault_token.h"

struct vault_options {
    struct vault_http_options http;
    const char *token_file;           /* unless we log in */
    struct vault_login_options login; /* if it has a role */
    bool needs_update;                /* the engine does not take "create" as leave to write */
};

struct vault;

struct vault *vault_new(struct supervisor *supervisor, const struct vault_options *options,
                        struct error *error);
void vault_free(struct vault *vault); /* fails the calls under way first */

/* `done` is called once, perhaps before this returns. */
void vault_call(struct vault *vault, const struct vault_request *request, vault_done *done, void *arg);

/* Asks, without using them, whether our token may write to `paths`, and names in `denied` (borrowed) those
 * that it may not. If Vault will not say, none is denied. The request is copied. */
typedef void vault_capabilities_done(const struct vault_reply *reply, const struct strings *denied,
                                     void *arg);
void vault_ask_capabilities(struct vault *vault, const struct strings *paths, int64_t deadline,
                            vault_capabilities_done *done, void *arg);

/* The message for a path that vault_ask_capabilities() found denied. */
void vault_explain_denial(const char *path, struct error *error);
