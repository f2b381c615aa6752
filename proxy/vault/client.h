/* Calls to Vault under our token. When Vault refuses the token, a call gets a new one and tries once more. */
#pragma once

#include "vault/token.h"

struct vault_options {
    struct vault_http_options http;
    struct vault_login_options login; /* if it has a role */
    const char *token_file;           /* else this; NULL for none */
    const char *token; /* until that file exists; NULL to wait for it, and empty to send none */
};

struct vault;

struct vault *vault_new(struct loop *loop, const struct vault_options *options, struct error *error);
void vault_free(struct vault *vault); /* fails the calls under way first */

/* `done` is called once, perhaps before this returns. */
void vault_call(struct vault *vault, const struct vault_request *request, vault_done *done, void *arg);

/* Asks Vault whether our token may write to some paths, without using them. */

/* `denied` is borrowed. If Vault will not say, it is NULL and the reply is VAULT_FINE. */
typedef void vault_capabilities_done(const struct vault_reply *reply, const struct strings *denied,
                                     void *arg);

struct vault_question {
    const struct strings *paths; /* copied */
    bool needs_update;           /* the engine does not take "create" as leave to write */
    int64_t deadline;
};

void vault_ask_capabilities(struct vault *vault, const struct vault_question *question,
                            vault_capabilities_done *done, void *arg);

/* The message for a path that was denied. */
void vault_explain_denial(const char *path, struct error *error);
