/* The TLS side of a listener. New connections get the latest certificate; open ones keep theirs. */
#pragma once

#include "http_server/kept_certificate.h"
#include "loop/tls_files.h"

struct tls_server;

/* `kept` is borrowed, and NULL if `paths` names a certificate. */
struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths,
                                  const struct kept_certificate *kept, struct error *error);
void tls_server_free(struct tls_server *server);

/* For a new connection. `generation` is set to a count of the reloads of the listener's files. */
SSL *tls_server_accept(struct tls_server *server, unsigned *generation);

/* A kept connection may outlast its client certificate, or our trust in the CA. True if none is required.
 * `verified` is the generation under which it was last verified, and is kept up to date. */
bool tls_client_still_trusted(const struct tls_server *server, const SSL *tls, unsigned *verified);

/* Who a client certificate names. It starts zeroed. */
struct client_identity {
    char *name; /* for people: its subject and alternative names */
    char *id;   /* a digest of those and of its issuer, which a renewal keeps */
};

void tls_client_identity(const SSL *tls, struct client_identity *out);
void client_identity_free(struct client_identity *identity);
