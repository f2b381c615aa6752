/* GETs a JSON document, following up to three redirects and never from https to http. */
#pragma once

#include "http_client/fetch.h"

struct document_request {
    const char *url;
    const char *accept;
    const char *bearer_token; /* may be NULL; sent only over https, and never after a redirect */
    bool https_only;          /* but for loopback */
    int64_t deadline;         /* on the monotonic clock */
};

struct document {
    json_object *json; /* NULL on failure */
    struct attempt_result result;
    int64_t max_age_ms;
    long status; /* 0 if nothing answered */
};

/* The document is borrowed. After a redirect, the error and the job's URL may repeat a credential. */
typedef void document_done(const struct document *document, void *arg);

/* It starts zeroed, and serves one request at a time. */
struct document_fetch {
    struct fetcher *fetcher;
    struct fetch *fetch;
    struct document_request request;
    struct url url;
    unsigned redirects;
    document_done *done;
    void *arg;
};

/* `done` is called once, perhaps before this returns, and may start the next request. `accept` must last. */
void document_get(struct document_fetch *job, struct fetcher *fetcher, const struct document_request *request,
                  document_done *done, void *arg);
void document_cancel(struct document_fetch *job);

/* The same from a file. One that is missing, empty or cut short is a transient failure, since another
 * container may be writing it. */
json_object *document_read_file(const char *path, enum outcome *outcome, struct error *error);
