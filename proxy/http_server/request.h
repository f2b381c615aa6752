/* The protocol of our own routes: a whole request is read and handed over. It must be answered exactly once,
 * and is gone after that. */
#pragma once

#include "base/text.h"
#include "http_server/server.h"

#define CONTENT_JSON "application/json"
#define CONTENT_TEXT "text/plain; charset=utf-8"

struct request;

/* A server with this protocol has one of these as its `arg`. */
extern const struct protocol request_protocol;

struct request_handler {
    void (*handle)(struct request *request, const struct server *server, void *arg);
    void *arg;
    /* Asked once the head is read: how large a body it takes, or 0 for the usual 64 KiB. It must answer such
     * a request before it returns. */
    size_t (*large_body_limit)(const struct request *request, const struct server *server, void *arg);
};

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
const struct text *request_body_in_place(const struct request *request); /* until the reply */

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

/* Its head and body are no longer needed, and may not be read again. In their place the caller keeps `cost`
 * bytes for it. */
void request_replace_input(struct request *request, size_t cost);

void request_add_reply_header(struct request *request, const char *name, const char *value);
/* `content_type` may be NULL. */
void request_reply(struct request *request, int status, const char *content_type, const char *body);

/* For a large body that many may be slow to read. It is not copied, and lasts for as long as any needs it. */
void request_reply_shared(struct request *request, int status, const char *content_type,
                          struct evbuffer *body);

/* In the form of RFC 6749 section 5.2. */
void request_reply_error(struct request *request, int status, const char *error, const char *description);
