/* The TLS side of a listener. New connections get the latest certificate; open ones keep theirs. */
#pragma once

#include <event2/bufferevent.h>

#include "net/tls_files.h"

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

/* Why the handshake step that has just ended failed; NULL if it is waiting, or the peer only hung up. */
const char *tls_handshake_failure(void);

/* A kept connection may outlast its client certificate, or our trust in the CA. True if none is required. */
bool tls_client_still_trusted(const SSL *tls);

/* The subject of the client's certificate, or else its first alternative name, as a new string; or NULL. */
char *tls_client_name(const SSL *tls);
