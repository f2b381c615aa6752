/* Bounds what connections can cost, which evhttp does not: their number, their time, their memory, and the
 * CPU of their handshakes. The connections of all listeners share one budget of memory.
 * It relies on what evhttp does but does not promise, so meson.build checks libevent's version. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <openssl/types.h>
#include <stdint.h>

#include "loop/loop.h"

enum drop_reason { DROP_TIMEOUT, DROP_CONNECTION_LIMIT, DROP_MEMORY_LIMIT, DROP_TLS, DROP_REASON_COUNT };

/* Its owner fills in the first two and may read the rest. */
struct listener {
    struct evconnlistener *socket; /* NULL once draining */
    unsigned max_connections;
    unsigned open;
    unsigned arriving;
    uint64_t dropped[DROP_REASON_COUNT];
    struct connections *connections;
    LIST_ENTRY(listener) link;
};

struct connection;

struct connections *connections_new(struct loop *loop);
void connections_free(struct connections *connections); /* after each listener's evhttp_free() */

void connections_add_listener(struct connections *connections, struct listener *listener);

/* Call before the socket is freed. Connections with no request under way are closed soon. */
void connections_drain(struct listener *listener);
void connections_drop_expired(struct connections *connections); /* now, and not at the next tick */
void connections_remove_listener(struct listener *listener);    /* after its evhttp_free() */

/* Takes a new connection under watch. */
void connections_admit(struct listener *listener, struct bufferevent *stream, bool tls);

/* A request has arrived whole: the connection is not dropped until connection_reply(). Returns NULL if it is
 * about to be closed; the request must then be left alone, and is freed with it. */
struct connection *connections_hold(struct connections *connections, struct evhttp_request *request);

/* The rest take a connection that is held. */

/* True if the request had a NUL outside its body, where evhttp takes it for the end of a line. */
bool connection_had_stray_nul(const struct connection *connection);

bool connection_speaks_http_1_1(const struct connection *connection); /* in this request */

SSL *connection_tls(const struct connection *connection); /* NULL for plain HTTP, or once it is closed */

/* What its request takes in memory, and a way to correct that when it has shrunk or grown. */
size_t connection_request_cost(const struct connection *connection);
void connection_set_request_cost(struct connection *connection, size_t cost);

/* False when held requests take so much memory that no more of them may wait. */
bool connection_may_wait(const struct connection *connection);

/* Sends the reply that `request` has been given, and ends the hold. Both pointers are gone after it.
 * `cost` is the memory that the reply takes until it is read. */
void connection_reply(struct connection *connection, struct evhttp_request *request, int status,
                      const char *reason, size_t cost);
