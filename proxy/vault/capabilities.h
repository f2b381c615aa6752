/* Asks Vault whether our token may write to some paths, without using them. */
#pragma once

#include "vault/client.h"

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
