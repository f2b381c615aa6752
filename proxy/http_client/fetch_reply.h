/* Takes a reply in, and says what became of a fetch. */
#pragma once

#include "base/json.h"
#include "http_client/failure.h"
#include "http_client/fetcher.h"

enum { FETCH_MAX_BODY = 1024 * 1024 };
#define LAST_DATE 253402300799 /* the end of the year 9999, in Unix seconds */

enum fetch_extent {
    FETCH_WHOLE_REPLY,
    FETCH_HEAD_ONLY,  /* the body is not waited for */
    FETCH_CONNECTION, /* nothing is sent, and no HTTP proxy is used */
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
    int64_t date;       /* the server's time in Unix seconds; 0 if it gave none, and from Vault */
    int64_t max_age_ms; /* from Cache-Control; -1 if it says nothing */
    int64_t age_ms;     /* from Age; 0 if there is none */
    char etag[128];     /* empty unless there is one that is safe to send back */
    const struct url *url;
};

/* Parses the body. If it is not a JSON object, returns NULL and makes the result a failure. */
json_object *fetch_result_json(struct fetch_result *result);

/* Its fetch fills in the first five, and the result's URL. */
struct fetch_reply {
    struct fetcher *fetcher;
    enum fetch_extent extent;
    size_t max_body;
    const struct http_proxy *proxy; /* NULL if it goes direct */
    struct event *arrival; /* for a stream: made active when the result's body has bytes to take away */
    CURL *handle;          /* NULL until fetch_reply_attach() */
    struct tls_trace tls;
    size_t stored; /* bytes, here and in libcurl */
    size_t header_bytes;
    bool headers_ended;
    bool crowded_out;
    char detail[CURL_ERROR_SIZE];
    struct fetch_result result;
};

void fetch_reply_attach(struct fetch_reply *reply, CURL *handle);
bool fetch_reply_streams(const struct fetch_reply *reply);
void fetch_reply_end(struct fetch_reply *reply, CURLcode code); /* completes the result */
void fetch_reply_free(struct fetch_reply *reply);
