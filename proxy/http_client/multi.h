/* libcurl's multi interface on a libevent loop, within the scheduler's slices. */
#pragma once

#include <curl/curl.h>

#include "loop/loop.h"
#include "loop/scheduler.h"

struct curl_loop;

/* Both are called from the loop, with the handle's CURLOPT_PRIVATE. */
typedef void curl_loop_done(void *transfer, CURLcode code);
typedef void curl_loop_received(void *transfer, size_t total);

struct curl_loop_options {
    enum lane lane;
    long max_connections; /* 0 for any number */
    curl_loop_done *done;
    curl_loop_received *received; /* told all that a new TCP connection has brought so far, TLS included */
};

struct curl_loop *curl_loop_new(struct supervisor *supervisor, const struct curl_loop_options *options);
void curl_loop_free(struct curl_loop *loop); /* after its handles were removed */
void curl_loop_add(struct curl_loop *loop, CURL *handle);
void curl_loop_remove(struct curl_loop *loop, CURL *handle);

/* Takes the first steps of what was added now, and not at the next turn. `done` is called later. */
void curl_loop_begin(struct curl_loop *loop);

/* These end connections in the pool: an idle one now, and a busy one after its reply. A connection is in the
 * pool from the `done` of its first transfer. With a newer libcurl, ending one ends them all. */
void curl_loop_drop_connections(struct curl_loop *loop);
void curl_loop_drop_connection(struct curl_loop *loop, CURL *handle);
