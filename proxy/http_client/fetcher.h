/* How to reach one dependency: TLS, proxies, and handles that are set up once. */
#pragma once

#include "http_client/http_proxy.h"
#include "http_client/pool.h"
#include "loop/tls_files.h"

enum { MAX_IDLE_HANDLES = 32 };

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

struct fetcher {
    struct pool *pool;
    struct tls_files *tls;
    unsigned tls_generation;
    char *server_name;
    char *unix_socket;
    bool skip_verify;
    const char *ca_setting;
    struct http_proxies proxies;
    int64_t next_doubt;
    CURL *idle[MAX_IDLE_HANDLES];
    size_t idle_count;
};

struct fetcher *fetcher_new(struct loop *loop, const struct fetcher_options *options, struct error *error);
void fetcher_free(struct fetcher *fetcher); /* after its fetches have ended or been cancelled */

/* No later fetch uses a connection that is open now. They are closed once those under way have ended. */
void fetcher_drop_connections(struct fetcher *fetcher);

/* The same, for a failure that may have another cause: it spares them for 5 s after a drop. */
void fetcher_doubt_connections(struct fetcher *fetcher);

/* The handle has the fetcher's settings. It may have been used before, so a fetch sets all of its own. */
CURL *fetcher_take_handle(struct fetcher *fetcher);
void fetcher_return_handle(struct fetcher *fetcher, CURL *handle, bool reusable);

/* Sets a new connection up with the CAs and the client certificate. */
CURLcode fetcher_apply_tls(const struct fetcher *fetcher, SSL_CTX *context);
