/* The TLS side of a listener. New connections get the latest certificate; open ones keep theirs. */
#pragma once

#include <event2/bufferevent.h>

#include "loop/tls_files.h"

enum { TLS_RECORD_COST = 17 * 1024 };

struct tls_server;

struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths,
                                  struct error *error);
void tls_server_free(struct tls_server *server);

/* Never NULL, which evhttp would take as leave to serve plain text. */
struct bufferevent *tls_server_new_stream(struct tls_server *server, struct event_base *base);

/* These take the SSL of such a stream. */

/* About what it holds in memory for a handshake, or a record, that is under way. */
size_t tls_memory_cost(const SSL *tls);

/* The same for the client's certificates, which it keeps decoded. Ask when the handshake ends. */
size_t tls_chain_cost(const SSL *tls);
/* Why the handshake step that has just ended failed; NULL if it is waiting, or the peer only hung up. */
const char *tls_handshake_failure(void);

/* Counts the reloads of its listener's files. */
unsigned tls_generation(const SSL *tls);

/* A kept connection may outlast its client certificate, or our trust in the CA. True if none is required.
 * `verified` is the generation under which it was last verified, and is kept up to date. */
bool tls_client_still_trusted(const SSL *tls, unsigned *verified);

/* Who a client certificate names. It starts zeroed. */
struct client_identity {
    char *name; /* for people: its subject and alternative names */
    char *id;   /* a digest of those and of its issuer, which a renewal keeps */
};

void tls_client_identity(const SSL *tls, struct client_identity *out);
void client_identity_free(struct client_identity *identity);
