/* One HTTP exchange, without blocking. Redirects are for the caller to judge. */
#pragma once

#include "http_client/fetch_reply.h"
#include "loop/dependency.h"

enum { FETCH_MAX_HEADERS = 4 };
enum { ATTEMPT_TIMEOUT_MS = 30000 }; /* for a fetch that goes on when its callers have stopped waiting */

/* Takes the next bytes of a body, from the loop. It must not cancel its own fetch; false makes that fail. */
typedef bool fetch_stream(const char *bytes, size_t count, void *arg);

struct fetch_request {
    const struct url *url; /* this, the body and the method must outlive the fetch */
    const char *body;
    const char *method;                     /* NULL for GET */
    const char *headers[FETCH_MAX_HEADERS]; /* whole lines without control characters; any may be NULL */
    const struct strings *more_headers;     /* the same; may be NULL */
    int64_t timeout_ms;
    enum fetch_extent extent;
    size_t max_body; /* errors give it in whole MiB; 0 for FETCH_MAX_BODY */
    bool urgent;     /* it waits behind no others for one of the kept connections */

    fetch_stream *stream; /* if not NULL, the body of a 200 goes here, whatever its length */
};

/* Called once, from the loop. The result is borrowed, and the fetch is over. */
typedef void fetch_done(struct fetch_result *result, void *arg);

struct fetch;

struct fetch *fetch_start(struct fetcher *fetcher, const struct fetch_request *request, fetch_done *done,
                          void *arg);
void fetch_cancel(struct fetch *fetch); /* takes NULL; `done` is not called */
