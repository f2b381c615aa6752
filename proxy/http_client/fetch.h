/* One HTTP exchange, without blocking. Redirects are for the caller to judge. */
#pragma once

#include "base/json.h"
#include "loop/dependency.h"
#include "loop/tls_files.h"
#include "net/url.h"

enum { FETCH_MAX_BODY = 1024 * 1024, FETCH_MAX_HEADERS = 4 };
enum { ATTEMPT_TIMEOUT_MS = 30000 }; /* for a fetch that goes on when its callers have stopped waiting */
#define LAST_DATE 253402300799       /* the end of the year 9999, in Unix seconds */

struct fetcher_options {
    struct tls_paths tls;      /* without a CA, the system's roots */
    const char *server_name;   /* verify this name instead of the URL's host */
    const char *unix_socket;   /* connect here instead of to the URL's host */
    const char *proxy;         /* use this HTTP proxy, whatever the environment says */
    const char *proxy_setting; /* a literal, for errors: what names `proxy` */
    bool skip_verify;
    bool keeps_connections; /* in a pool of its own; else each fetch has a connection to itself */
    const char *ca_setting; /* a literal, for errors: where the operator names a CA; NULL for "ca_file" */
};

/* How to reach one dependency. */
struct fetcher;

struct fetcher *fetcher_new(struct loop *loop, const struct fetcher_options *options, struct error *error);
void fetcher_free(struct fetcher *fetcher); /* after its fetches have ended or been cancelled */

/* Ends the connections that are open now, each after the reply that it waits for. */
void fetcher_drop_connections(struct fetcher *fetcher);

/* The same, for a failure that may have another cause: it does nothing for 5 s after a drop. */
void fetcher_doubt_connections(struct fetcher *fetcher);

enum fetch_extent {
    FETCH_WHOLE_REPLY,
    FETCH_HEAD_ONLY,  /* the body is not waited for */
    FETCH_CONNECTION, /* nothing is sent, and no HTTP proxy is used */
};

struct fetch_request {
    const struct url *url; /* this, the body and the method must outlive the fetch */
    const char *body;
    const char *method;                     /* NULL for GET */
    const char *headers[FETCH_MAX_HEADERS]; /* whole lines without control characters; any may be NULL */
    const struct strings *more_headers;     /* the same; may be NULL */
    int64_t timeout_ms;
    enum fetch_extent extent;
    bool urgent; /* it waits behind no others for one of the kept connections */
};

struct fetch_result {
    enum outcome outcome; /* OUTCOME_OK only for status 200 */
    struct error error;   /* names the URL */
    long status;          /* 0 if no whole reply came */
    struct text body;
    bool unsent; /* no connection was made, so asking again repeats nothing */
    bool too_large;
    bool length_known;    /* else the body ended with the connection, and may be cut short */
    const char *location; /* of a redirect, made absolute */
    char encoding[32];    /* of the body, which we do not decode; empty for none */
    char challenge[512];  /* WWW-Authenticate, which may repeat a credential; empty for none */
    char route[48];       /* for errors: " through the proxy in X", or empty */
    int64_t retry_after_ms;
    int64_t date;       /* the server's time in Unix seconds; 0 if it gave none */
    int64_t max_age_ms; /* from Cache-Control; -1 if it says nothing */
    const struct url *url;
};

/* Called once, from the loop. The result is borrowed, and the fetch is over. */
typedef void fetch_done(struct fetch_result *result, void *arg);

struct fetch;

struct fetch *fetch_start(struct fetcher *fetcher, const struct fetch_request *request, fetch_done *done,
                          void *arg);
void fetch_cancel(struct fetch *fetch); /* takes NULL; `done` is not called */

/* Parses the body. If it is not a JSON object, returns NULL and makes the result a failure. */
json_object *fetch_result_json(struct fetch_result *result);
