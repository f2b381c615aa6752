/* The TLS side of a listener. New connections get the latest certificate; open ones keep theirs. */
#pragma once

#include <event2/bufferevent.h>

#include "net/tls_files.h"

struct tls_server;

struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths,
                                  struct error *error);
void tls_server_free(struct tls_server *server);

/* Never NULL, which evhttp would take as leave to serve plain text. */
struct bufferevent *tls_server_new_stream(struct tls_server *server, struct event_base *base);
