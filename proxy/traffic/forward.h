/* Forwards: each listens on loopback, adds a token to every request, and sends it to one place. */
#pragma once

#include "http_server/server.h"
#include "issuance/issuance.h"
#include "net/url.h"

enum { MAX_FORWARDS = 32 };

/* One entry of FORWARDS, whose reader has checked it. It starts zeroed. */
struct forward_options {
    struct address listen;
    struct url url;
    char *service;                /* NAMESPACE/NAME, or NULL for any other API */
    struct token_request request; /* scopes and audiences; empty with a service */
    char *ca_file;                /* NULL for the system's CAs, and with a service */
    bool allow_browsers;
};

void forward_options_free(struct forward_options *options);

struct forwards;

/* `service_ca_file` is OAUTH_CA_FILE. It may be NULL, and is borrowed. */
struct forwards *forwards_new(struct issuance *issuance, struct backoff backoff, const char *service_ca_file);

/* Takes over `options`, and keeps its token from now on. Fails for a CA file that cannot be used, and for a
 * token that can never be granted. `known_audiences` are as for token_files_add(). */
MUST_CHECK bool forwards_add(struct forwards *forwards, struct forward_options *options,
                             const struct strings *known_audiences, struct error *error);

/* Opens a listener for each, which joins `connections->servers`. Free those before forwards_free(). */
MUST_CHECK bool forwards_listen(struct forwards *forwards, struct connections *connections,
                                unsigned max_connections, struct error *error);

/* These three take NULL. */
void forwards_write_metrics(const struct forwards *forwards, struct text *out);
void forwards_stop(struct forwards *forwards); /* before the signer is freed; answers those who wait */
void forwards_free(struct forwards *forwards); /* after it */
