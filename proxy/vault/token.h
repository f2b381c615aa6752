/* Where our Vault token comes from: an agent's file, the environment, or a login of our own. */
#pragma once

#include "vault/http.h"

/* The first member of each source's own struct. */
struct vault_token {
    /* The token, valid until control returns to the loop; or NULL, with the reason in `why`. */
    const char *(*get)(struct vault_token *source, struct vault_reply *why);

    /* Vault refused `token`, as dead or only by policy. True if there is a point in asking again. */
    bool (*refused)(struct vault_token *source, const char *token, bool dead);

    void (*free)(struct vault_token *source);

    struct dependency *dependency; /* to wait on for a token; NULL unless we log in */
};

/* `fallback`, unless NULL, is the token until the file exists, or for ever if `path` is NULL. If it is empty,
 * none is sent. Both must outlast the source. */
struct vault_token *vault_token_file_new(struct watcher *watcher, const char *path, const char *fallback);

/* The strings must outlast the source. */
struct vault_login_options {
    const char *role;
    const char *mount;
    const char *jwt_file;
    struct backoff backoff;
    struct text *last_token; /* is given the live token when the source is freed, to be revoked */
};

struct vault_token *vault_login_new(struct loop *loop, struct vault_http *http,
                                    const struct vault_login_options *options);

/* Refuses what is often put in the place of a token. The error lacks a subject, and never repeats `text`. */
MUST_CHECK bool vault_vet_credential(const char *text, struct error *error);

/* Reads a credential; if there is none, `why` says whether to wait or to fix something. */
MUST_CHECK bool vault_read_credential(const char *path, struct text *out, struct vault_reply *why);
