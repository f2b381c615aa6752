/* Bounds what connections can cost, which evhttp does not: their number, their time and their memory. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdbool.h>
#include <stdint.h>

enum guard_drop { DROP_TIMEOUT, DROP_CONNECTION_LIMIT, DROP_MEMORY_LIMIT, DROP_TLS, DROP_REASON_COUNT };

struct guard_counts {
    unsigned open;
    unsigned held; /* whose request is being worked on */
    uint64_t dropped[DROP_REASON_COUNT];
};

struct guard;
struct connection;

struct guard *guard_new(struct event_base *base, struct evconnlistener *listener, unsigned max_connections);
void guard_free(struct guard *guard); /* after evhttp_free() */

/* Takes a new connection under watch. */
void guard_admit(struct guard *guard, struct bufferevent *stream);

/* A request has arrived whole: the connection is not dropped until guard_reply(). Returns NULL if it is
 * condemned, or its client certificate no longer holds; the request must then be left alone, and is freed
 * with it. */
struct connection *guard_hold(struct guard *guard, struct evhttp_request *request);

/* Sends the reply that `request` has been given, and ends the hold. Both pointers are gone after it. */
void guard_reply(struct connection *connection, struct evhttp_request *request, int status,
                 const char *reason);

/* Call before the listener is freed. Connections with no request under way are closed soon. */
void guard_drain(struct guard *guard);

const struct guard_counts *guard_counts(const struct guard *guard);
