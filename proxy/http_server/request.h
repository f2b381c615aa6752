/* A request that a server has handed over. It must be answered exactly once, and is gone after that. */
#pragma once

#include <event2/buffer.h>

#include "base/text.h"
#include "http_server/connections.h"
#include "http_server/tls_server.h"

#define CONTENT_JSON "application/json"
#define CONTENT_TEXT "text/plain; charset=utf-8"

/* Only the server and this module touch the fields. */
struct request {
    struct evhttp_request *http;
    struct connection *connection;
    const bool *end_keep_alive; /* the server's, read when replying */
    unsigned *parked_count; /* the server's: its requests that have waited for a dependency, and are open */
    bool parked;
    unsigned max_connections;
    bool serves_any_method;
};

/* Why the request could mean two things to two parsers, or NULL. */
const char *request_framing_error(const struct request *request);

bool request_is_get(const struct request *request); /* or HEAD */
bool request_is_post(const struct request *request);

/* As sent, not decoded: a route has one spelling. */
bool request_path_is(const struct request *request, const char *start, const char *rest);
const char *request_path_after(const struct request *request,
                               const char *start);        /* with the query; or NULL */
const char *request_query(const struct request *request); /* "" if there is none */

/* Without the white space around it; NULL if absent. */
const char *request_header(const struct request *request, const char *name);
void request_body(const struct request *request, struct text *out);

/* The peer's IP address. */
const char *request_peer(const struct request *request);

/* Leaves the zeroed `out` alone unless the client showed a certificate. */
void request_client_identity(const struct request *request, struct client_identity *out);

/* Whether there is memory for it to wait. That is enough for a wait for the CPU or the log. */
bool request_may_wait(const struct request *request);

/* For a wait on a dependency; after true it counts as waiting until its reply. A connection whose request is
 * held cannot be evicted. So unauthenticated callers may take half of a listener, callers with a grant a
 * quarter more, and the rest stays free for probes. Those who only wait for the CPU do not count, or a flood
 * of forged tokens would keep every good caller from the signer. */
bool request_park_unauthenticated(struct request *request);
bool request_park_with_grant(struct request *request);

/* Its headers and body are no longer needed, and may not be read again. In their place the caller keeps
 * `cost` bytes for it. */
void request_replace_input(struct request *request, size_t cost);

/* Keeps the connection after a method other than GET, HEAD and POST too, if the request has no body. */
void request_accept_any_method(struct request *request);

void request_add_reply_header(struct request *request, const char *name, const char *value);
void request_reply(struct request *request, int status, const char *content_type, const char *body);

/* For one whose headers are the answer, and may be large. */
void request_reply_empty(struct request *request, int status);

/* For a large body that many may be slow to read. It is not copied, and lasts for as long as any needs it. */
void request_reply_shared(struct request *request, int status, const char *content_type,
                          struct evbuffer *body);

/* In the form of RFC 6749 section 5.2. */
void request_reply_error(struct request *request, int status, const char *error, const char *description);
