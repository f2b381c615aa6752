/* What becomes of a message at a proxy (RFC 9110 section 7.6). Its head is written afresh, so the fields that
 * frame it are ours, and those about one connection go no further. */
#pragma once

#include "base/text.h"
#include "http/reader.h"

/* Why a request cannot be passed on, or NULL. */
const char *hop_request_fault(const struct http_head *request);
const char *hop_reply_fault(const struct http_head *reply, const struct http_head *request);

bool hop_is_websocket(const struct http_head *request);

/* Whether a server that leaves the body unread could take it for a request. `following` has come after the
 * head so far. */
bool hop_body_may_hide_request(const struct http_head *request, struct http_bytes following);

struct hop_edits {
    const char *host;
    const struct text *added; /* whole lines */
    bool (*drops)(const struct http_field *field, void *arg);
    void *arg;
    bool closes; /* the upstream is to read nothing after this request */
};

/* These take only heads without a fault. */
void hop_write_request(struct text *out, const struct http_head *request, const struct hop_edits *edits);
void hop_write_reply(struct text *out, const struct http_head *reply, const struct http_head *request,
                     bool keeps_alive);

/* How the reply's body goes to the client that sent `request`. */
enum http_framing hop_reply_framing(const struct http_head *reply, const struct http_head *request);

/* Ends a chunked body. `trailers` has the form of a head's `fields`. */
void hop_write_last_chunk(struct text *out, const char *trailers);
