/* Talks to Vault by its clients' conventions: headers, one redirect, and patience with an election. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"
#include "vault/reply.h"

/* VAULT_HEADERS: what a gateway before Vault wants to see on each call. */

/* Adds a line for each member of the JSON object, or its name to `skipped` if that header is ours to write.
 * The error never repeats a value, which may be a secret. */
MUST_CHECK bool vault_headers_parse(const char *json, struct strings *lines, struct strings *skipped,
                                    struct error *error);

struct vault_http_options {
    const char *address; /* http, https or unix */
    const char *namespace;
    const char *headers; /* see vault_headers_parse(); may be NULL */
    bool refuses_redirects;
    struct fetcher_options connection;
};

/* The strings must last until the reply has been handed over. */
struct vault_request {
    const char *method; /* NULL for GET */
    const char *path;   /* below /v1/, and plain: see is_plain_path() */
    const char *body;
    int64_t deadline; /* on the monotonic clock */
};

struct vault_http;

struct vault_http *vault_http_new(struct loop *loop, const struct vault_http_options *options,
                                  struct error *error);

/* Fails what is under way, and from then on every request. */
void vault_http_close(struct vault_http *http);
void vault_http_free(struct vault_http *http);

/* `token` is copied, and may be NULL or empty. `done` is called once, perhaps before this returns. */
void vault_http_send(struct vault_http *http, const struct vault_request *request, const char *token,
                     vault_done *done, void *arg);

/* For a credential that goes in a body. No reply repeats it, until another takes its place. */
void vault_http_keep_secret(struct vault_http *http, const char *credential);

/* Ends the token of our own login, once nothing uses it. */

/* Runs the loop until Vault has answered or `deadline` has come, and logs the result. */
void vault_revoke(struct loop *loop, const struct vault_http_options *options, const char *token,
                  int64_t deadline);
