/* What fetcher.c, fetch.c and fetch_reply.c share. */
#pragma once

#include "http_client/failure.h"
#include "http_client/fetch.h"
#include "http_client/http_proxy.h"
#include "http_client/pool.h"

enum { MAX_IDLE_HANDLES = 32 };

struct fetcher {
    struct loop *loop;
    struct pool *pool;
    struct tls_files *tls;
    unsigned tls_generation;
    char *server_name;
    char *unix_socket;
    bool skip_verify;
    const char *ca_setting;
    struct http_proxies proxies;
    unsigned drops;
    int64_t next_doubt;
    CURL *idle[MAX_IDLE_HANDLES];
    size_t idle_count;
};

/* In their order. A fetch that finds a kept connection ends in the second. */
enum fetch_stage {
    FETCH_WAITING,    /* for room in the pool */
    FETCH_REUSING,    /* libcurl may use a connection that it has, but not make one */
    FETCH_LOOKING_UP, /* the host or its proxy */
    FETCH_CONNECTING, /* from when the scheduler has time */
};

struct fetch {
    struct fetcher *fetcher;
    enum fetch_stage stage;
    struct place place;
    struct event *deadline; /* ours, since curl's covers only some of the stages */
    int64_t timeout_ms;
    bool last_deadline; /* else the timer may be that of the lookup alone */
    fetch_done *done;
    void *arg;

    const char *body;
    const char *method;
    enum fetch_extent extent;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    CURL *handle; /* NULL while it waits */

    bool wants_connection;
    unsigned drops;                 /* the fetcher's, when it went to libcurl */
    const struct http_proxy *proxy; /* NULL if it goes direct */
    struct tls_trace tls;
    struct question question;
    struct curl_slist *addresses;
    CURLSH *address_book;

    size_t stored; /* bytes of the reply, here and in libcurl */
    size_t header_bytes;
    bool headers_ended;
    char detail[CURL_ERROR_SIZE];
    struct fetch_result result;
};

/* The handle has the fetcher's settings. It may have been used before, so a fetch sets all of its own. */
CURL *fetcher_take_handle(struct fetcher *fetcher);
void fetcher_return_handle(struct fetcher *fetcher, CURL *handle, bool reusable);

multi_done fetch_transfer_ended;
multi_received fetch_received;

size_t fetch_on_header(char *line, size_t size, size_t count, void *arg);
size_t fetch_on_body(char *data, size_t size, size_t count, void *arg);
void fetch_read_result(struct fetch *fetch, CURLcode code);
