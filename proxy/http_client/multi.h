/* libcurl's multi interface on a libevent loop, within the scheduler's slices. */
#pragma once

#include <curl/curl.h>

#include "loop/loop.h"
#include "loop/scheduler.h"

struct multi;

/* Both are called from the loop, with the handle's CURLOPT_PRIVATE. */
typedef void multi_done(void *transfer, CURLcode code);
typedef void multi_received(void *transfer, size_t total);

struct multi_options {
    enum lane lane;
    long max_connections; /* 0 for any number */
    multi_done *done;
    multi_received *received; /* told all that a new TCP connection has brought so far, TLS included */
};

struct multi *multi_new(struct loop *loop, const struct multi_options *options);
void multi_free(struct multi *multi); /* after its handles were removed */
void multi_add(struct multi *multi, CURL *handle);
void multi_remove(struct multi *multi, CURL *handle);

/* Takes the first steps of what was added now, and not at the next turn. Call it only from the loop:
 * it may call `done`. */
void multi_begin(struct multi *multi);

/* These end connections in the pool: an idle one now, and a busy one after its reply. A connection is in the
 * pool from the `done` of its first transfer. With a newer libcurl, ending one ends them all. */
void multi_drop_connections(struct multi *multi);
void multi_drop_connection(struct multi *multi, CURL *handle);
