/* What fetcher.c and fetch.c share. */
#pragma once

#include "net/curl_loop.h"
#include "net/fetch.h"

enum { MAX_IDLE_HANDLES = 32 };

struct fetcher {
    struct event_base *base;
    struct curl_loop *loop;
    struct tls_files *tls;
    unsigned tls_generation;
    char *server_name;
    char *unix_socket;
    bool skip_verify;
    const char *ca_setting;
    const char *http_proxy;
    const char *https_proxy;
    int64_t dropped_at; /* 0 if never */
    CURL *idle[MAX_IDLE_HANDLES];
    size_t idle_count;
};

/* The handle has the fetcher's settings. It may have been used before, so a fetch sets all of its own. */
CURL *fetcher_take_handle(struct fetcher *fetcher);
void fetcher_return_handle(struct fetcher *fetcher, CURL *handle, bool succeeded);

curl_loop_done fetch_transfer_ended;
